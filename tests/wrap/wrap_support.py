"""Small models, and wrapping them with the checks that every result must pass."""

import ferrule
import numpy as np
import onnxruntime

import onnx
from onnx import helper, numpy_helper

RUNTIMES = [ferrule, onnxruntime]


def value(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def constant(name, values, dtype=None):
    return numpy_helper.from_array(np.array(values, dtype), name)


def make_model(nodes, inputs, outputs, initializers=(), opset=13, **fields):
    graph = helper.make_graph(nodes, "main", inputs, outputs, list(initializers))
    return helper.make_model(graph, **{"opset_imports": [helper.make_opsetid("", opset)], "ir_version": 8, **fields})


def identity(dtype, shape, opset=13):
    nodes = [helper.make_node("Identity", ["x"], ["y"])]
    return make_model(nodes, [value("x", dtype, shape)], [value("y", dtype, shape)], opset=opset)


def wrap(model, pre=(), post=(), **names):
    """Writes wrapped.onnx in the working folder, and gives what is in it."""
    onnx.save(model, "model.onnx")
    ferrule.wrap("model.onnx", "wrapped.onnx", pre=pre, post=post, **names)
    onnx.checker.check_model("wrapped.onnx", full_check=True)
    return onnx.load("wrapped.onnx")


def run(runtime, *arrays, path="wrapped.onnx"):
    """Gives the outputs by name."""
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = runtime.InferenceSession(str(path), options)
    results = session.run(None, {arg.name: array for arg, array in zip(session.get_inputs(), arrays, strict=True)})
    return {arg.name: result for arg, result in zip(session.get_outputs(), results, strict=True)}


def expect(expected, *arrays, atol=0.0):
    """Checks wrapped.onnx's only output on each runtime."""
    expected = np.asarray(expected)
    for runtime in RUNTIMES:
        (found,) = run(runtime, *arrays).values()
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), runtime.__name__
        np.testing.assert_allclose(found.astype(float), expected.astype(float), 0, atol, err_msg=runtime.__name__)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def signature(values):
    """{name: shape}"""
    return {each.name: [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in values}
