"""Every test that comes with the onnx package, with optimisation on and off, at the test's own tolerance."""

from pathlib import Path

import ferrule
import numpy as np
import onnx_tests
import pytest
import tomllib

REFUSALS = tomllib.loads(Path(__file__).with_name("refusals.toml").read_text())["refusal"]
REFUSED = {name: refusal for refusal in REFUSALS for name in refusal["tests"]}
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


@pytest.mark.parametrize("name", TESTS)
def test_onnx(name, options):
    test = onnx_tests.load(TESTS[name])
    if name in REFUSED:
        with pytest.raises(ferrule.errors.Error, match=REFUSED[name]["message"]):
            list(run(test, options))
        pytest.xfail(REFUSED[name]["reason"])
    for found, expected in run(test, options):
        assert_same(found, expected, test.rtol, test.atol)


def test_refusals_name_real_tests_and_stay_below_a_hundredth():
    assert set(REFUSED) <= set(TESTS)
    refused, total = (sum(name.startswith("node-") for name in names) for names in (REFUSED, TESTS))
    assert refused <= total / 100
