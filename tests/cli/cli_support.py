"""Small models and checks for the tests of the command."""

import numpy as np

import onnx
from onnx import TensorProto, helper

FLOAT = TensorProto.FLOAT
tensor = helper.make_tensor_value_info


def save_model(path, nodes, inputs, outputs, initializers=(), opsets=None, metadata=None, **fields):
    graph = helper.make_graph(nodes, "main", inputs, outputs, list(initializers))
    imports = [helper.make_opsetid(*opset) for opset in (opsets or {"": 21}).items()]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10, **fields)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def identity(path="m.onnx", dtype=FLOAT, shape=None, outputs=("y",)):
    if not isinstance(dtype, int):
        dtype = TensorProto.STRING if np.dtype(dtype).kind in "US" else helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [helper.make_node("Identity", ["x"], [name]) for name in outputs]
    return save_model(path, nodes, [tensor("x", dtype, shape)], [tensor(name, dtype, shape) for name in outputs])


def subtraction(path="m.onnx"):
    """difference = a - b, all float32[batch, 3]"""
    a, b, difference = (tensor(name, FLOAT, ["batch", 3]) for name in ("a", "b", "difference"))
    return save_model(path, [helper.make_node("Sub", ["a", "b"], ["difference"], "subtract")], [a, b], [difference])


def assert_mentions(text, *parts):
    for part in parts:
        assert part in text, f"{part!r} is not in {text!r}"


def assert_plain_text(text):
    assert all(line.isprintable() for line in text.split("\n")), repr(text)
