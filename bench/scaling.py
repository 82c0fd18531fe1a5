"""Shows how the time to the first result, and memory, grow with a graph: `python -m bench.scaling`."""

import tempfile
from pathlib import Path

import numpy as np

import onnx
from bench import driver, measure
from onnx import helper, numpy_helper

NODE_COUNTS = (50, 5_000, 50_000)
WIDTH = 16


def layers(node_count: int) -> onnx.ModelProto:
    """Residual layers of ten nodes, each with weights, shape arithmetic and a chain for the rewrites to work on."""
    random, nodes, weights = np.random.default_rng(0), [], []
    for layer in range(node_count // 10):
        steps = [
            ("MatMul", "x w", "a"),
            ("Add", "a b", "c"),
            ("Sigmoid", "c", "d"),
            ("Mul", "c d", "e"),
            ("Shape", "x", "s"),
            ("Reshape", "e s", "f"),
            ("Transpose", "f", "g"),
            ("Transpose", "g", "h"),
            ("Add", "h x", "i"),
        ]
        nodes += [
            helper.make_node(op, [f"{name}{layer}" for name in inputs.split()], [f"{output}{layer}"])
            for op, inputs, output in steps
        ]
        nodes.append(helper.make_node("Softmax", [f"i{layer}"], [f"x{layer + 1}"]))
        for name, shape in (("w", (WIDTH, WIDTH)), ("b", (WIDTH,))):
            weights.append(numpy_helper.from_array(random.standard_normal(shape, np.float32), f"{name}{layer}"))
    ends = [
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["rows", WIDTH]) for i in (0, node_count // 10)
    ]
    graph = helper.make_graph(nodes, "layers", ends[:1], ends[1:], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    build = driver.default_build()
    measure.pin_to_cores(1)
    print(f"{'nodes':>8}{'first result':>15}{'peak memory':>14}")
    for count in NODE_COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "layers.onnx"
            onnx.save(layers(count), path)
            job = driver.Job(build / "bin" / "bench_driver", path, {"x0": np.ones((2, WIDTH), np.float32)}, threads=1)
            starts = [measure.start_once(driver.library_in(build), job) for _ in range(measure.STARTUP_ROUNDS)]
        seconds, size = np.median(starts, axis=0)
        print(f"{count:>8}{seconds * 1e3:>12.1f} ms{size / 1e6:>11.1f} MB")


if __name__ == "__main__":
    main()
