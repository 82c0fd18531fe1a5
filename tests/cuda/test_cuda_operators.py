"""Every node test of ONNX, and every random case of an operator, that the backend takes."""

import ferrule
import numpy as np
import pytest
from on_gpu import load, names, plain_session, session

# As in tests/operators.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2**-9, "bfloat16": 2**-6}


def assert_close(found, expected, rtol, atol, note=""):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), note
    if "float" not in expected.dtype.name:
        return np.testing.assert_array_equal(found, expected, note)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found.astype(np.float64), expected.astype(np.float64), rtol, atol, err_msg=note)


def test_the_backend_takes_many():
    assert len(names("node")) > 900 and len(names("operator")) > 100


def test_floats_become_the_same_bytes_as_on_the_cpu():
    model, feed = load("model", "bytes"), {"x": np.array([-1.5, 200, 300, 1e20, -1e20, np.nan], np.float32)}
    for pair in zip(session(model, alone=True).run(None, feed), plain_session(model).run(None, feed), strict=True):
        np.testing.assert_array_equal(*pair)


@pytest.mark.parametrize("name", names("node"))
def test_node(name):
    forms, expected, rtol, atol = load("node", name)
    for model, feed in forms:
        for found, wanted in zip(session(model, use_tf32=0).run(None, feed), expected, strict=True):
            # As in onnx's runner.
            assert_close(found, wanted, max(rtol, 2**-6) if wanted.dtype.name == "bfloat16" else rtol, atol)


@pytest.mark.parametrize("name", names("operator"))
def test_operator(name):
    for seed, model, feed, tolerance in load("operator", name):
        on_gpu = session(model, use_tf32=0)
        try:
            expected = plain_session(model).run(None, feed)
        except ferrule.errors.Error:
            with pytest.raises(ferrule.errors.Error):
                on_gpu.run(None, feed)
            continue
        for found, wanted in zip(on_gpu.run(None, feed), expected, strict=True):
            allowed = TOLERANCES.get(wanted.dtype.name, 0) if tolerance is None else tolerance
            # Both sides round, so terms that cancel leave an error of their own size.
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1) if wanted.dtype == np.float32 else 1
            assert_close(found, wanted, allowed, allowed * largest, f"seed {seed}")
