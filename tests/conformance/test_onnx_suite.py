"""Every test that comes with the onnx package, with optimisation on and off, at the test's own tolerance."""

from fnmatch import fnmatchcase
from pathlib import Path

import ferrule
import numpy as np
import onnx_tests
import pytest
import tomllib

EXCEPTIONS = tomllib.loads(Path(__file__).with_name("exceptions.toml").read_text())["exception"]
TESTS = {f"{kind}-{name}": path for kind in onnx_tests.KINDS for name, path in onnx_tests.suite(kind).items()}


def assert_same(found, expected, rtol, atol):
    if expected is None:
        assert found is None
    elif isinstance(expected, list):
        assert isinstance(found, list) and len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, rtol, atol)
    elif isinstance(expected, dict):
        assert found == pytest.approx(expected, rel=rtol, abs=atol)
    elif expected.dtype.kind in "OUS":
        assert (found.dtype, found.shape, found.tolist()) == (object, expected.shape, expected.tolist())
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if "int" in expected.dtype.name or expected.dtype == bool:
            np.testing.assert_array_equal(found, expected)
            return
        if expected.dtype.name == "bfloat16":
            rtol = max(rtol, 2**-6)  # as in onnx's runner
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(found.astype(wide), expected.astype(wide), rtol=rtol, atol=atol)


def run(test, options):
    session = ferrule.InferenceSession(test.model, options)
    for inputs, expected in test.data_sets:
        feed = {arg.name: value for arg, value in zip(session.get_inputs(), inputs, strict=True)}
        yield session.run(None, feed), expected


def exception_for(name, is_plain):
    for exception in EXCEPTIONS:
        applies = is_plain or not exception.get("plain_only")
        if applies and any(fnmatchcase(name, pattern) for pattern in exception["tests"]):
            return exception
    return None


@pytest.mark.parametrize("name", TESTS)
def test_onnx(name, options):
    test = onnx_tests.load(TESTS[name])
    exception = exception_for(name, options.graph_optimization_level == ferrule.GraphOptimizationLevel.ORT_DISABLE_ALL)
    if exception is None:
        for found, expected in run(test, options):
            assert_same(found, expected, test.rtol, test.atol)
        return
    if "refusal" in exception:
        with pytest.raises(ferrule.errors.Error, match=exception["refusal"]):
            list(run(test, options))
    elif "off_by" in exception:
        for found, expected in run(test, options):
            assert_same(found, expected, test.rtol, exception["off_by"])
    pytest.xfail(exception["reason"])


def test_exceptions_name_real_tests():
    for exception in EXCEPTIONS:
        for pattern in exception["tests"]:
            assert any(fnmatchcase(name, pattern) for name in TESTS), pattern


def test_an_optimised_session_passes_99_percent_of_the_node_tests():
    names = [name for name in TESTS if name.startswith("node-")]
    assert sum(exception_for(name, is_plain=False) is None for name in names) >= 0.99 * len(names)
