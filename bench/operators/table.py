"""The rows of each operator that ferrule has.

The operators are those of docs/operators.md, which is generated from the table and tested against it. One without a
written case gets its inputs from its schema.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnxruntime.capi import _pybind_state as onnxruntime_state

import onnx
from bench.models import ROOT
from bench.operators import classical, decoders, elementwise, layers, rare, tensors
from bench.operators.case import COMMON_TYPES, TOKENS, Case, case, fed
from onnx import TensorProto, helper, numpy_helper

OLDEST_OPSET = 7
NO_WORK = "it has no work to time"
UNRUNNABLE = "ONNX Runtime lacks a kernel for a part of its function"
LEFT_OUT = {
    "Constant": NO_WORK,
    "SequenceEmpty": NO_WORK,
    "Bernoulli": UNRUNNABLE,
    "SwiGLU": UNRUNNABLE,
    "com.microsoft.SparseAttention": "ONNX Runtime runs it only with its past bound to its present",
    "com.microsoft.SparseToDenseMatMul": "ONNX Runtime takes only a sparse value, which a row cannot feed",
    "MemcpyFromHost": "it is for other devices",
    "MemcpyToHost": "it is for other devices",
}


@dataclass(frozen=True)
class Operator:
    domain: str
    op_type: str

    @property
    def name(self) -> str:
        return self.op_type if self.domain in ("", "ai.onnx.ml") else f"{self.domain}.{self.op_type}"


@dataclass(frozen=True)
class Row:
    operator: Operator
    case: Case
    dtype: str

    @property
    def name(self) -> str:
        return f"{self.operator.name} {self.case.variant}".strip()


def operators() -> list[Operator]:
    found = []
    for section in (ROOT / "docs" / "operators.md").read_text().split("\n## ")[1:]:
        domain = section.split()[0]
        names = re.findall(r"^\| (\w+) \| \d", section, re.MULTILINE)
        found += [Operator("" if domain == "ai.onnx" else domain, name) for name in names]
    return found


@functools.cache
def _schemas() -> dict[Operator, Any]:
    """The newest schema for which ONNX Runtime has a kernel, or else a function that it can inline."""
    kernels: dict[Operator, int] = {}
    for kernel in onnxruntime_state.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            operator = Operator(kernel.domain, kernel.op_name)
            kernels[operator] = max(kernels.get(operator, 0), kernel.version_range[0])
    newest, found = max(kernels.values()), {}
    for schema in sorted(onnxruntime_state.get_all_operator_schema(), key=lambda schema: schema.since_version):
        operator = Operator(schema.domain, schema.name)
        if schema.since_version <= kernels.get(operator, newest) and (operator in kernels or _is_function(schema)):
            found[operator] = schema
    return found


def _is_function(schema: Any) -> bool:
    if schema.domain or not onnx.defs.has(schema.name):
        return False
    standard: Any = onnx.defs.get_schema(schema.name)
    return bool(standard.has_function or standard.has_context_dependent_function)


@functools.cache
def _written_cases() -> dict[str, list[Case]]:
    found: dict[str, list[Case]] = {}
    for family in elementwise, layers, tensors, classical, decoders, rare:
        for written in family.cases():
            found.setdefault(written.operator, []).append(written)
    return found


def reason_for_no_row(operator: Operator) -> str | None:
    if operator.domain == "com.microsoft.nchwc":
        return "it comes only in whole networks, which are read as their plain form"
    return LEFT_OUT.get(operator.name) or (None if operator in _schemas() else "ONNX Runtime does not have it")


def _common_types(schema: Any, of: Case) -> list[str]:
    for position, operand in enumerate(of.inputs):
        if operand and operand.has_row_type:
            allowed = schema.inputs[min(position, len(schema.inputs) - 1)].types
            names = {dtype: TensorProto.DataType.Name(_code(np.dtype(dtype))).lower() for dtype in COMMON_TYPES}
            return [dtype for dtype, name in names.items() if f"tensor({name})" in allowed]
    return [""]


def rows_of(operator: Operator) -> Iterator[Row]:
    """Some have a type that the schema allows and that ONNX Runtime has no kernel for."""
    schema = _schemas()[operator]
    from_schema = case(operator.name, "", *[fed(*TOKENS)] * schema.min_input, outputs=schema.min_output)
    for index, each in enumerate(_written_cases().get(operator.name, [from_schema])):
        for dtype in each.types or _common_types(schema, each)[: 1 if index else None]:
            yield Row(operator, each, dtype)


def _code(dtype: np.dtype[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list):
        return helper.make_sequence_type_proto(_type_of(value[0]))
    if isinstance(value, dict):
        key = TensorProto.STRING if isinstance(next(iter(value)), str) else TensorProto.INT64
        return helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    return helper.make_tensor_type_proto(_code(value.dtype), value.shape)


def model_and_feed(row: Row) -> tuple[bytes, dict[str, Any]]:
    names, feed, constants = [], {}, []
    for position, operand in enumerate(row.case.inputs):
        names.append(f"x{position}" if operand else "")
        if operand and operand.is_constant:
            constants.append(numpy_helper.from_array(operand.make(row.dtype, position), names[-1]))
        elif operand:
            feed[names[-1]] = operand.make(row.dtype, position)
    outputs, domain = [f"y{position}" for position in range(row.case.outputs)], row.operator.domain
    graph = helper.make_graph(
        [helper.make_node(row.operator.op_type, names, outputs, domain=domain, **row.case.attributes)],
        "row",
        [helper.make_value_info(name, _type_of(value)) for name, value in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        constants,
    )
    version = _schemas()[row.operator].since_version
    opsets = {"": 21, domain: version} if domain else {"": max(version, OLDEST_OPSET)}
    imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString(), feed
