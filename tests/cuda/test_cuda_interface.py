"""ONNX Runtime's CUDA interface, in Python."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import ferrule
import numpy as np
import pytest
from on_gpu import CPU, CUDA, DRIVER, load, providers_of, relative_error, session

X = np.random.default_rng(0).standard_normal((9, 64)).astype(np.float32)
LAYER = load("model", "layer")
(Y,) = ferrule.InferenceSession(LAYER).run(None, {"x": X})


def test_a_program_gets_the_best_provider_that_there_is():
    assert ferrule.get_available_providers() == [CUDA, CPU] and ferrule.get_device() == "GPU"
    with pytest.warns(UserWarning, match="Tensorrt"):
        made = ferrule.InferenceSession(LAYER, providers=["TensorrtExecutionProvider", CUDA, CPU])
    assert made.get_providers() == [CUDA, CPU]
    assert ferrule.InferenceSession(LAYER).get_providers() == [CPU]


def test_the_cpu_does_what_is_left():
    model, x = load("model", "mixed"), X[:, :8]
    assert providers_of(session(model)) == [CUDA, CPU, CUDA]
    np.testing.assert_allclose(session(model).run(None, {"x": x})[0], np.log(np.exp(x).cumsum(1)), atol=1e-5)
    with pytest.raises(ferrule.errors.Error, match="no device takes CumSum"):
        session(model, alone=True)


def test_tf32_can_be_turned_off():
    exact = ferrule.SessionOptions()
    exact.add_session_config_entry("ferrule.precision", "exact")
    for made in session(LAYER, use_tf32=False), ferrule.InferenceSession(LAYER, exact, [CUDA]):
        assert relative_error(made.run(None, {"x": X})[0], Y) < 1e-5
    assert relative_error(session(LAYER).run(None, {"x": X})[0], Y) < 5e-3


def test_options():
    made = session(LAYER, device_id=0, cudnn_conv_algo_search="HEURISTIC", enable_cuda_graph=True)
    assert made.get_provider_options()[CUDA]["device_id"] == "0"
    with pytest.raises(ferrule.errors.Error, match="Unknown provider option: 'devise_id'"):
        session(LAYER, devise_id=0)
    with pytest.raises(ferrule.errors.Error, match="gpu_mem_limit must be a whole number, found '2GB'"):
        session(LAYER, gpu_mem_limit="2GB")
    with pytest.warns(UserWarning, match="device_id 99 is none of"):
        assert ferrule.InferenceSession(LAYER, providers=[(CUDA, {"device_id": 99}), CPU]).get_providers() == [CPU]


def test_the_programs_own_stream():
    context, stream = ctypes.c_void_p(), ctypes.c_void_p()
    assert DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0 and DRIVER.cuCtxPushCurrent_v2(context) == 0
    assert DRIVER.cuStreamCreate(ctypes.byref(stream), 1) == 0
    x = ferrule.OrtValue.ortvalue_from_numpy(0 * X, "cuda")
    made = session(LAYER, user_compute_stream=stream.value, use_tf32=0)
    # The run comes after this copy only if it uses the stream.
    assert (
        DRIVER.cuMemcpyHtoDAsync_v2(
            ctypes.c_uint64(x.data_ptr()), ctypes.c_void_p(X.ctypes.data), ctypes.c_size_t(X.nbytes), stream
        )
        == 0
    )
    assert relative_error(made.run_with_ort_values(None, {"x": x})[0].numpy(), Y) < 1e-5
    del made
    assert DRIVER.cuStreamDestroy_v2(stream) == 0 and DRIVER.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0


def test_bindings_keep_tensors_on_the_gpu():
    first, second = session(LAYER, use_tf32=0), session(LAYER, use_tf32=0)
    x, y = (
        ferrule.OrtValue.ortvalue_from_numpy(X, "cuda"),
        ferrule.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, "cuda"),
    )
    binding = first.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, x.data_ptr())
    binding.bind_ortvalue_output("y", y)
    for sign in (1, -1, 1, -1):
        x.update_inplace(sign * X)
        first.run_with_iobinding(binding)
        assert relative_error(y.numpy(), sign * Y) < 1e-5
    binding = second.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y", "cuda")
    second.run_with_iobinding(binding)
    (result,) = binding.get_outputs()
    del first, second, binding
    gc.collect()
    assert result.device_name() == "cuda" and relative_error(result.numpy(), -Y) < 1e-5


@pytest.mark.parametrize("as_capsule", [False, True])
def test_dlpack_shares_the_gpus_memory(as_capsule):
    value = ferrule.OrtValue.ortvalue_from_numpy(X, "cuda")
    assert value.__dlpack_device__() == (2, 0)
    address, shared = value.data_ptr(), ferrule.OrtValue.from_dlpack(value.to_dlpack() if as_capsule else value)
    with pytest.raises((BufferError, RuntimeError)):
        np.from_dlpack(value)
    del value
    gc.collect()
    # This would get the same block, had it been freed.
    assert ferrule.OrtValue.ortvalue_from_numpy(0 * X, "cuda").data_ptr() != address
    assert (shared.device_name(), shared.data_ptr()) == ("cuda", address)
    np.testing.assert_array_equal(shared.numpy(), X)


def test_threads_share_a_session():
    made = session(LAYER, use_tf32=0)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: made.run(None, {"x": X[:rows]})[0], [*range(1, 10)] * 4))
    assert all(relative_error(y, Y[: len(y)]) < 1e-5 for y in results)
