"""Counts the floating-point operations in a model's matrix products and convolutions, as the model is written."""

import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnxruntime

from bench.rows import Feed

Shapes = list[list[int]]


def _product(inputs: Shapes, outputs: Shapes) -> int:
    return math.prod(outputs[0]) * inputs[0][-1]


def _convolution(inputs: Shapes, outputs: Shapes) -> int:
    return math.prod(outputs[0]) * math.prod(inputs[1][1:])


def _recurrence(inputs: Shapes, _outputs: Shapes) -> int:
    return math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))


MULTIPLY_ADDS: dict[str, Callable[[Shapes, Shapes], int]] = {
    "Conv": _convolution,
    "ConvInteger": _convolution,
    "ConvTranspose": lambda inputs, _outputs: math.prod(inputs[0]) * math.prod(inputs[1][1:]),
    "Gemm": lambda inputs, outputs: math.prod(inputs[0]) * outputs[0][1],
    "GRU": _recurrence,
    "LSTM": _recurrence,
    "MatMul": _product,
    "MatMulInteger": _product,
    "MatMulNBits": _product,
}


def count_operations(model: Path, feed: Feed) -> int:
    """The shapes come from a profile of one unoptimised run, so only the branches that are taken count."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    # A profile leaves out the shapes of packed weights.
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.enable_profiling = True
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(model, options)
        session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_text())

    def shapes(typed_shapes: list[dict[str, list[int]]]) -> Shapes:
        return [shape for typed in typed_shapes for shape in typed.values()]

    return 2 * sum(
        MULTIPLY_ADDS[node["op_name"]](shapes(node["input_type_shape"]), shapes(node["output_type_shape"]))
        for node in (event["args"] for event in events if event["cat"] == "Node")
        if node.get("op_name") in MULTIPLY_ADDS
    )
