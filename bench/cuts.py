"""Cutting a model where it magnifies rounding errors, so that each part can be compared from the same values."""

from collections.abc import Callable
from pathlib import Path

import onnx
from bench.agreement import reference_session
from bench.rows import Feed

# Gives the names of the float32 values to cut at.
Cuts = Callable[[onnx.GraphProto], list[str]]


def _with_outputs(path: Path, cuts: Cuts) -> tuple[onnx.ModelProto, list[str]]:
    model = onnx.load(path)
    names = cuts(model.graph)
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return model, names


def values_at(path: Path, cuts: Cuts, feed: Feed) -> Feed:
    """ONNX Runtime's, as the further inputs of the cut model."""
    model, names = _with_outputs(path, cuts)
    values = reference_session(model.SerializeToString()).run(names, feed)
    return {f"given{index}": value for index, value in enumerate(values)}


def cut_model(path: Path, cuts: Cuts) -> bytes:
    """Each of those values becomes an output, and its users read a new input."""
    model, names = _with_outputs(path, cuts)
    given = {name: f"given{index}" for index, name in enumerate(names)}
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in given.values()
    )
    for node in model.graph.node:
        node.input[:] = [given.get(name, name) for name in node.input]
    return bytes(model.SerializeToString())
