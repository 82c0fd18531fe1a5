"""Parts of larger models, built node by node."""

from pathlib import Path

import numpy as np

import onnx
from onnx import TensorProto, helper, numpy_helper


def feed_forward(target: Path, width: int = 192) -> None:
    """A transformer's feed-forward block. Its products are small, so the nodes around them show in its time."""
    random = np.random.default_rng(0)
    constants = {
        "gain": random.uniform(-1, 1, width),
        "up": random.uniform(-1, 1, (width, 4 * width)) / 8,
        "down": random.uniform(-1, 1, (4 * width, width)) / 16,
        "root": 2**0.5,
        "one": 1,
        "half": 0.5,
    }
    steps = [
        ("LayerNormalization", ["x", "gain"], "normed"),
        ("MatMul", ["normed", "up"], "wide"),
        ("Div", ["wide", "root"], "scaled"),
        ("Erf", ["scaled"], "curve"),
        ("Add", ["curve", "one"], "gate"),
        ("Mul", ["wide", "gate"], "gated"),
        ("Mul", ["gated", "half"], "active"),
        ("MatMul", ["active", "down"], "change"),
        ("Add", ["change", "x"], "y"),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", "tokens", width]) for name in "xy")
    nodes = [helper.make_node(op, inputs, [output], output) for op, inputs, output in steps]
    weights = [numpy_helper.from_array(np.asarray(values, np.float32), name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "feed_forward", [x], [y], weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), target)
