"""What a runtime must do with each test that comes with the onnx package, given exceptions.toml."""

from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest
import tomllib

EXCEPTIONS = tomllib.loads(Path(__file__).with_name("exceptions.toml").read_text())["exception"]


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


def exception_for(name, is_plain):
    for exception in EXCEPTIONS:
        applies = is_plain or not exception.get("plain_only")
        if applies and any(fnmatchcase(name, pattern) for pattern in exception["tests"]):
            return exception
    return None


def check(test, results, exception, refusal_type):
    """`results` runs the test as it is iterated, and gives the outputs for each data set with the expected ones."""
    if exception is None or "off_by" in exception:
        for found, expected in results:
            assert_same(found, expected, test.rtol, exception["off_by"] if exception else test.atol)
    elif "refusal" in exception:
        with pytest.raises(refusal_type, match=exception["refusal"]):
            list(results)
