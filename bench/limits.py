"""The error of a row's result, and the most that it may be."""

import dataclasses
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import onnx
from bench import agreement, cuts, driver, models
from bench.rows import Array, Feed, Row
from onnx import helper, numpy_helper

# How many of a product's first inputs are multiplied.
OPERANDS = {
    **dict.fromkeys(["Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"], 2),
    **dict.fromkeys(["Attention", "FusedConv", "FusedGemm", "FusedMatMul"], 2),
    **dict.fromkeys(["GRU", "LSTM", "MultiHeadAttention"], 3),
    **dict.fromkeys(["GroupQueryAttention", "MatMulNBits"], 1),
}
# Two ways of rounding to bfloat16 give errors of one size, but not the same errors.
CHANCE = 1.5
BFLOAT16_ROUNDING = 2**-8


def _round_operands(graph: onnx.GraphProto) -> None:
    """With s = x * (2^16 + 1), s - (s - x) is x with 8 significant bits, in operators that every opset has."""
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _round_operands(attribute.g)
        for position, name in enumerate(node.input[: OPERANDS.get(node.op_type, 0)]):
            scaled, low, rounded = (f"{part} {position} of {','.join(node.output)}" for part in ("s", "low", "rounded"))
            nodes.append(helper.make_node("Mul", [name, "2^16 + 1"], [scaled]))
            nodes.append(helper.make_node("Sub", [scaled, name], [low]))
            nodes.append(helper.make_node("Sub", [scaled, low], [rounded]))
            node.input[position] = rounded
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)


def with_bfloat16_operands(content: bytes) -> bytes:
    model = onnx.load_from_string(content)
    _round_operands(model.graph)
    model.graph.initializer.append(numpy_helper.from_array(np.array(2**16 + 1, np.float32), "2^16 + 1"))
    return bytes(model.SerializeToString())


class Judge:
    """Compares results with ONNX Runtime's for the same inputs."""

    def __init__(self, row: Row, feed: Feed, known: Sequence[Array] | None) -> None:
        """`known` is the result of the row's own model in float32, if there is one already."""
        self._row, self._feed = row, feed
        if row.cuts:
            self._feed = feed | cuts.values_at(models.fetch(row.model), row.cuts, feed)
        is_expected = not (row.quantized_from or row.cuts)
        self._expected = row.summary(known) if known and is_expected else self._run(row.model)

    def _content(self, name: str) -> bytes:
        path = models.fetch(name)
        return cuts.cut_model(path, self._row.cuts) if self._row.cuts else path.read_bytes()

    def outputs_of_cut_model(self, library: Path, job: driver.Job) -> list[Array]:
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            Path(file.name).write_bytes(self._content(self._row.model))
            with driver.start(library, dataclasses.replace(job, model=Path(file.name))) as side:
                side.load(self._feed)
                return side.outputs()

    def _run(self, model: str | bytes) -> list[Array]:
        session = agreement.reference_session(self._content(model) if isinstance(model, str) else model)
        return self._row.summary(session.run(None, self._feed))

    @functools.cached_property
    def _unquantized(self) -> list[Array]:
        return self._run(self._row.quantized_from) if self._row.quantized_from else self._expected

    @functools.cached_property
    def _bfloat16_error(self) -> float:
        """What ONNX Runtime's result moves by when each product's operands are rounded to bfloat16."""
        if any(array.dtype == np.float16 for array in self._feed.values()):
            return BFLOAT16_ROUNDING
        row = self._row
        rounded = with_bfloat16_operands(self._content(row.quantized_from or row.model))
        error = agreement.mean_error(self._run(rounded), self._unquantized)
        # Such as where a detector finds another number of things.
        return error if np.isfinite(error) else BFLOAT16_ROUNDING

    def error_and_limit(self, outputs: Sequence[Array], precision: str) -> tuple[float, float]:
        """With the fast precision, a result that is past the usual limit may have bfloat16's error besides."""
        found = self._row.summary(outputs)
        if self._row.quantized_from:
            error = agreement.mean_error(found, self._expected)
            limit = agreement.mean_error(self._expected, self._unquantized)
        else:
            error, limit = agreement.relative_error(found, self._expected), self._row.tolerance
        if precision != "fast" or error <= limit:
            return error, limit
        return agreement.mean_error(found, self._expected), limit + CHANCE * self._bfloat16_error
