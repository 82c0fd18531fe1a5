import gc
import tracemalloc

import ferrule as ort
import ml_dtypes
import numpy as np
import pytest
from ferrule import OrtValue
from ferrule.errors import Error, InvalidArgument
from tiny_models import AFFINE, identity, model, python

import onnx
from onnx import TensorProto

NUMBERS = [number for number in TensorProto.DataType.values() if number not in (0, TensorProto.STRING)]


def through(element_type, value):
    return ort.InferenceSession(identity(element_type)).run(None, {"x": value})[0]


def assert_equal(found, expected):
    assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize("number", NUMBERS, ids=TensorProto.DataType.Name)
def test_every_element_type(number):
    x = np.array([[1, 0.5, -1], [-2, 1, 4]]).astype(np.int8).astype(onnx.helper.tensor_dtype_to_np_dtype(number))
    for array in x, x.T, x[:0], x[0, 0, ...]:
        assert_equal(through(number, array), array)


BASE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
LAYOUTS = {
    "strided": BASE[:, ::2, 1:],
    "reversed": BASE[::-1],
    "column-major": np.asfortranarray(BASE),
    "broadcast": np.broadcast_to(BASE[0, 0], (5, 4)),
    "read-only": np.frombuffer(BASE.tobytes(), np.float32),
    "big-endian": BASE.astype(">f4"),
    "unaligned": np.frombuffer(b"." + BASE.tobytes(), np.float32, offset=1),
    "scalar": np.float32(3),
    "number": 3,
    "lists": BASE.astype(int).tolist(),
    "arrays in a tuple": tuple(BASE),
    "OrtValue": OrtValue.ortvalue_from_numpy(BASE.T),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_right_answer(layout):
    assert_equal(through(TensorProto.FLOAT, LAYOUTS[layout]), np.asarray(LAYOUTS[layout]).astype(np.float32))


def test_lists_of_wide_integers_are_exact():
    assert through(TensorProto.INT64, [2**63 - 1, -(2**53) - 1]).tolist() == [2**63 - 1, -(2**53) - 1]
    assert through(TensorProto.UINT64, [1, 2**64 - 1]).tolist() == [1, 2**64 - 1]
    assert through(TensorProto.INT64, np.array([5], np.longlong)).tolist() == [5]


@pytest.mark.parametrize(
    "value", [[[1], [1, 2]], [1.5], [300], [None], ["1"], {"a": 1}, object(), np.array([1], "datetime64[s]")], ids=repr
)
def test_what_does_not_fit_is_refused_by_name(value):
    with pytest.raises(InvalidArgument, match="input 'x'"):
        through(TensorProto.UINT8, value)


def test_too_many_axes():
    with pytest.raises(Error, match="16"):
        through(TensorProto.FLOAT, np.zeros((1,) * 20, np.float32))


def test_contiguous_arrays_are_not_copied():
    session, x = ort.InferenceSession(AFFINE), np.ones((1 << 18, 3), np.float32)

    def bytes_allocated(array):
        tracemalloc.start()  # it sees NumPy's memory, and not the engine's
        session.run(None, {"x": array})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert bytes_allocated(x) < x.nbytes / 100 < x.nbytes <= bytes_allocated(x[::-1])


def test_outputs_are_the_callers_own():
    x = np.ones(4, np.float32)
    session = ort.InferenceSession(identity(TensorProto.FLOAT))
    first = session.run(None, {"x": x})[0]
    first += 1
    second = session.run(None, {"x": x})[0]
    del session
    gc.collect()
    assert (x.tolist(), first.tolist(), second.tolist()) == ([1] * 4, [2] * 4, [1] * 4)


def test_strings():
    words = [["", "naïve", "a\0b"], ["日本", "🙂", "x" * 1000]]
    for dtype in object, str, ">U1000", np.dtypes.StringDType():
        result = through(TensorProto.STRING, np.array(words, dtype).T)
        assert result.dtype == object and result.T.tolist() == words
    assert through(TensorProto.STRING, words).tolist() == words
    assert through(TensorProto.STRING, "one").tolist() == "one"
    assert through(TensorProto.STRING, np.array(["é".encode(), b"\xff"])).tolist() == ["é", "\udcff"]


def test_sequences_and_optionals():
    session = ort.InferenceSession(
        model("""g (seq(float[n]) s, optional(float[1]) o) => (seq(float[n]) t, optional(float[1]) p) {
            t = Identity(s)  p = Identity(o) }""")
    )
    t, p = session.run(None, {"s": [np.float32([1]), [2, 3]], "o": [4]})
    assert ([item.tolist() for item in t], p.tolist()) == ([[1], [2, 3]], [4])
    assert session.run(None, {"s": [], "o": None}) == session.run(None, {"s": ()}) == [[], None]


def test_maps():
    session = ort.InferenceSession(
        model("""g (map(string, float) m) => (seq(map(int64, float)) z) {
            v = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(m)
            z = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(v) }""")
    )
    assert session.run(None, {"m": {"b": 2}}) == session.run(None, {"m": [{"b": 2.0}]}) == [[{7: 0, 9: 2}]]
    assert session.run(None, {"m": {}}) == [[{7: 0, 9: 0}]]
    with pytest.raises(InvalidArgument, match="input: m: expected map"):
        session.run(None, {"m": np.ones(2)})


def test_only_numpy_is_needed():
    printed = python(
        code=f"""
        import sys
        sys.modules.update(ml_dtypes=None, onnx=None, onnxruntime=None, pyspark=None)
        import ferrule
        ferrule.replace_onnxruntime()
        session = ferrule.InferenceSession({model("g (float x) => (bfloat16 y) { y = Cast<to = 16>(x) }")})
        try:
            session.run(None, dict(x=1))
        except ferrule.errors.NotImplemented as error:
            print(error)
        """
    )
    assert "pip install -U ml_dtypes" in printed


class Foreign:
    """A tensor of another library: it has DLPack and nothing else."""

    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bool, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_dlpack_shares_memory(dtype):
    x = np.array([0, 1, 2]).astype(dtype)
    foreign = Foreign(OrtValue.ortvalue_from_numpy(x))
    assert OrtValue.from_dlpack(foreign).data_ptr() == x.ctypes.data
    assert OrtValue.from_dlpack(foreign.__dlpack__()).data_ptr() == x.ctypes.data
    assert_equal(through(onnx.helper.np_dtype_to_tensor_dtype(x.dtype), foreign), x)


def test_dlpack_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    for name in ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]:
        tensor = torch.tensor([0.5, 4.0]).to(getattr(torch, name))
        value = OrtValue.from_dlpack(tensor)
        assert (value.numpy().dtype.name, value.numpy().astype(float).tolist()) == (name, [0.5, 4])
        back = torch.from_dlpack(value)
        assert (back.dtype, back.data_ptr()) == (tensor.dtype, tensor.data_ptr())


def test_ort_value():
    value = OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", 1)
    value.update_inplace(np.ones((2, 3), np.float32))
    (total,) = ort.InferenceSession(AFFINE).run_with_ort_values(["total"], {"x": value})
    assert total.is_tensor() and total.numpy().tolist() == [6, 6]
    bits = np.array([0x3F80], np.uint16)
    assert OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16).numpy().astype(float) == [1]
    with pytest.raises(InvalidArgument, match="float64"):
        value.update_inplace(np.ones((2, 3)))
    with pytest.raises(Error, match="cuda"):
        OrtValue.ortvalue_from_numpy(bits, "cuda")


def test_io_binding_reads_and_writes_in_place():
    session, x = ort.InferenceSession(AFFINE), np.ones((1, 3), np.float32)
    binding = ort.IOBinding(session)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("total")
    binding.bind_output("y", "cpu", 0, TensorProto.FLOAT, x.shape, x.ctypes.data)
    for _ in range(2):
        session.run_with_iobinding(binding)
    assert x.tolist() == [[1, 4, 9]]
    assert binding.get_outputs()[1].data_ptr() == x.ctypes.data
    total, y = binding.copy_outputs_to_cpu()
    assert total.tolist() == [14] and y.tolist() == x.tolist() and not np.shares_memory(y, x)


def test_types_named_by_number_are_packed_as_in_onnx_runtime():
    session = ort.InferenceSession(identity(TensorProto.UINT4))
    x, y = np.uint8([0x21, 0x43, 0, 0]), np.zeros(3, np.uint8)
    value = OrtValue.ortvalue_from_numpy_with_onnx_type(x, TensorProto.UINT4)
    assert (value.shape(), value.data_type(), value.tensor_size_in_bytes()) == ([4], "tensor(uint4)", 2)
    assert session.run(None, {"x": value})[0].tolist() == value.numpy().tolist() == [1, 2, 3, 4]

    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, TensorProto.UINT4, [4], value.data_ptr())
    binding.bind_output("y", "cpu", 0, TensorProto.UINT4, [4], y.ctypes.data)
    value.update_inplace(np.array([5, 6, 7, 8], ml_dtypes.uint4))
    session.run_with_iobinding(binding)
    assert y.tolist() == [0x65, 0x87, 0] and binding.copy_outputs_to_cpu()[0].tolist() == [5, 6, 7, 8]

    unpacked = np.zeros(4, ml_dtypes.uint4)
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(unpacked))
    session.run_with_iobinding(binding)
    assert unpacked.tolist() == [5, 6, 7, 8]


def test_io_binding_of_strings():
    session, result = ort.InferenceSession(identity(TensorProto.STRING)), OrtValue.ortvalue_from_shape_and_type([2], 8)
    binding = session.io_binding()
    binding.bind_cpu_input("x", np.array(["a", "b"]))
    binding.bind_ortvalue_output("y", result)
    session.run_with_iobinding(binding)
    assert result.numpy().tolist() == ["a", "b"]


def test_io_binding_refuses_what_it_cannot_write():
    session = ort.InferenceSession(AFFINE)
    binding = session.io_binding()
    binding.bind_cpu_input("x", np.ones((1, 3), np.float32))
    for array, message in (np.zeros(2, np.float32), "does not fit"), (np.frombuffer(bytes(4), np.float32), "read-only"):
        binding.bind_ortvalue_output("total", OrtValue.ortvalue_from_numpy(array))
        with pytest.raises(Error, match=message):
            session.run_with_iobinding(binding)
        assert not array.any()
    with pytest.raises(InvalidArgument, match="address"):
        binding.bind_input("x", "cpu", 0, np.float32, [1, 3], 0)
    with pytest.raises(InvalidArgument, match="Invalid output name"):
        binding.bind_output("q")
