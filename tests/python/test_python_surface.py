"""ONNX Runtime's names, and the rarer things behind them."""

import inspect
import subprocess
import sys

import ferrule
import numpy as np
import onnxruntime
import pytest
from ferrule.capi import _pybind_state as ours
from onnxruntime.capi import _pybind_state as theirs

import onnx

# docs/switching.md lists these.
ABSENT = {
    *("ModelPackage", "ModelPackageComponentContext", "ModelPackageContext", "ModelPackageOptions"),
    *("ModelPackageWriteMode", "SessionObjectInitializer", "get_session_initializer", "get_all_operator_schema"),
    *("get_all_opkernel_def", "get_registered_ep_kernel_defs", "pack_fp4_weights_for_cuda_moe_gemm"),
    *("import_capi_exception", "quantize_qdq_matmul_2bits"),
}


def public(owner):
    return {name for name in dir(owner) if not name.startswith("_") and not inspect.ismodule(getattr(owner, name))}


def test_every_name_is_there():
    assert {name for name in public(onnxruntime) if not hasattr(ferrule, name)} <= ABSENT
    assert {name for name in public(theirs) if not hasattr(ours, name)} <= ABSENT


@pytest.mark.parametrize("name", sorted(public(onnxruntime) - ABSENT))
def test_every_member_is_there(name):
    if not inspect.isclass(their_class := getattr(onnxruntime, name)):
        return
    source = "".join(inspect.getsource(base) for base in getattr(ferrule, name).__mro__ if "ferrule" in base.__module__)
    missing = {
        member for member in public(their_class) - {"name", "value"} if not hasattr(getattr(ferrule, name), member)
    }
    # Fields belong to instances.
    assert not {member for member in missing if f"self.{member}" not in source and f"    {member}: " not in source}


def model(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}').SerializeToString()


def test_set_seed():
    # In a process of its own, for which the seed lasts.
    program = """
import ferrule, sys
def draw(seed):
    ferrule.set_seed(seed)
    return ferrule.InferenceSession(bytes.fromhex(sys.argv[1])).run(None, {"x": [0] * 9})[0].tolist()
assert draw(1) == draw(1) != draw(2)
"""
    graph = "g (float[9] x) => (float[9] y) { y = RandomUniformLike(x) }"
    subprocess.run([sys.executable, "-c", program, model(graph).hex()], check=True)


def test_sparse_tensors_are_fed():
    session = ferrule.InferenceSession(model("g (float[2, 3] x) => (float[2, 3] y) { y = Neg(x) }"))
    cpu, values, make = ferrule.OrtDevice.make("cpu", 0), np.array([1, 2], "f"), ferrule.SparseTensor
    for sparse in (
        make.sparse_coo_from_numpy([2, 3], values, np.array([1, 5]), cpu),
        make.sparse_coo_from_numpy([2, 3], values, np.array([[0, 1], [1, 2]]), cpu),
        make.sparse_csr_from_numpy([2, 3], values, np.array([1, 2]), np.array([0, 1, 2]), cpu),
    ):
        value = ferrule.OrtValue.ort_value_from_sparse_tensor(sparse)
        assert (value.is_sparse_tensor(), value.data_type(), value.shape()) == (True, "sparse_tensor(float)", [2, 3])
        (y,) = session.run_with_ort_values(None, {"x": value})
        assert y.numpy().tolist() == [[0, -1, 0], [0, 0, -2]]
        assert y.as_sparse_tensor().as_coo_view().indices().tolist() == [1, 5]
    with pytest.raises(ferrule.errors.InvalidArgument, match="input 'x'"):
        session.run(None, {"x": make.sparse_coo_from_numpy([2, 3], values, np.array([1, 6]), cpu)})


def test_weights_from_memory(tmp_path):
    proto = onnx.load_from_string(model("g (float[2] x) => (float[2] y) { y = Add(x, w) }"))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, 2], "f"), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    options = ferrule.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["data"], [np.array([5, 6], "f")], [8])
    session = ferrule.InferenceSession((tmp_path / "m.onnx").read_bytes(), options)
    assert session._sess.run(None, {session._sess.inputs_meta[0].name: [1, 1]}, None)[0].tolist() == [6, 7]


def test_the_log_goes_to_a_callback():
    lines = []
    ferrule.set_default_logger_callback(lambda *fields: lines.append(fields), 1)
    try:
        ferrule.InferenceSession(model("g (float[2] x) => (float[2] y) { y = Neg(x) }"))
    finally:
        ferrule.set_default_logger_callback(None)
        ferrule.set_default_logger_severity(2)
    assert [(fields[0], "successfully initialized" in fields[4]) for fields in lines] == [(1, True)]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize("name", [name for name in dir(ours) if name.startswith("quantize_")])
def test_the_quantisers_give_onnx_runtimes_bytes(name, is_symmetric, dtype):
    rows, columns, block = 72, 12, 32
    weights = np.random.default_rng(0).normal(size=(96, columns)).astype(dtype)
    weights[rows:], weights[:block, 0] = 0, 0

    def fill(module):
        if "bnb4" in name:
            arrays = np.zeros(rows * columns // 2, "B"), np.zeros(-(-rows * columns // block), dtype)
            module.quantize_matmul_bnb4(arrays[0], weights, arrays[1], block, is_symmetric, columns, rows)
            return arrays
        bits = int(name[-5])
        if "qdq" in name:
            shapes = [rows * columns * bits // 8], (3, columns), [3 * columns * bits // 8]
        else:
            shapes = (columns, 3, block * bits // 8), (columns, 3), (columns, -(-3 * bits // 8))
        arrays = [np.zeros(shape, kind) for shape, kind in zip(shapes, ("B", dtype, "B"), strict=True)]
        getattr(module, name)(arrays[0], weights, *arrays[1:], block, columns, rows, is_symmetric)
        return arrays

    for found, expected in zip(fill(ours), fill(theirs), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_onnx_runtimes_quantiser_runs_on_ferrule():
    program = """
import ferrule, numpy as np, onnx, sys
ferrule.replace_onnxruntime()
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
graph = "g (float[1, 64] x) => (y) { y = MatMul(x, w) }"
model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> ' + graph)
w = np.random.default_rng(0).normal(size=(64, 8)).astype("f")
model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
quantizer = MatMulNBitsQuantizer(model, block_size=32)
quantizer.process()
assert [node.op_type for node in quantizer.model.model.graph.node] == ["MatMulNBits"]
y = ferrule.InferenceSession(quantizer.model.model.SerializeToString()).run(None, {"x": np.eye(1, 64, dtype="f")})[0]
assert 0 < abs(y - w[0]).max() < 0.25
assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
