"""Times work that a session should avoid beside the same run without it: `python -m bench.avoided_work`.

Exits with 1 if either takes more than four times its yardstick.
"""

import sys
import time
import timeit
from collections.abc import Callable

import ferrule
import numpy as np

import onnx
from bench.rows import Array, normal
from onnx import helper, numpy_helper

LIMIT = 4
Run = Callable[[], object]


def runner(nodes: list[onnx.NodeProto], x: Array, weights: Array, outputs: list[str], flushes: bool = False) -> Run:
    """Asks for the first of the outputs."""
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)]
    declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "graph", inputs, declared, [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = ferrule.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.set_denormal_as_zero", str(int(flushes)))
    session = ferrule.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(outputs[:1], {"x": x})


def subnormal_weights(random: np.random.Generator) -> tuple[Run, Run]:
    """A convolution whose weights have mostly decayed to subnormal numbers, and one with ordinary weights."""
    x, weights = normal(random, 1, 64, 14, 14), normal(random, 64, 64, 3, 3)
    decayed = np.where(random.random(weights.shape) < 0.25, weights, weights * np.float32(1e-39))
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"])]
    return runner(nodes, x, decayed, ["y"], flushes=True), runner(nodes, x, weights, ["y"], flushes=True)


def early_output(random: np.random.Generator) -> tuple[Run, Run]:
    """The first of 21 products, from a model that has them all and from one that has no other."""
    x, weights = normal(random, 256, 256), normal(random, 256, 256) / 16
    names = ["x", *(f"y{layer}" for layer in range(21))]
    nodes = [helper.make_node("MatMul", [names[layer], "w"], [names[layer + 1]]) for layer in range(21)]
    return runner(nodes, x, weights, ["y0", "y20"]), runner(nodes[:1], x, weights, ["y0"])


def least_seconds(run: Run) -> float:
    return min(timeit.repeat(run, timer=time.process_time, number=10, repeat=7)) / 10


def main() -> int:
    ratios = []
    for case in (subnormal_weights, early_output):
        seconds, yardstick = map(least_seconds, case(np.random.default_rng(0)))
        ratios.append(seconds / yardstick)
        print(f"{case.__name__:<20}{seconds * 1e3:>7.2f} ms, {ratios[-1]:.2f} times its yardstick")
    return int(max(ratios) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
