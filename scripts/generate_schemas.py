"""Writes src/ort/providers/schemas.inc: the signature of each version of each operator that a provider may know.

The facts come from the installed onnx and onnxruntime packages. Run it after upgrading either.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onnxruntime.capi import _pybind_state

import onnx

OUTPUT = Path(__file__).resolve().parent.parent / "src/ort/providers/schemas.inc"
DOMAINS = ("", "ai.onnx.ml", "com.microsoft")
OLDEST_OPSET = 7
TYPES = {"FLOAT": "float", "INT": "int", "STRING": "string", "TENSOR": "tensor", "GRAPH": "graph", "FLOATS": "floats"}
TYPES |= {"INTS": "ints", "STRINGS": "strings", "SPARSE_TENSOR": "tensor", "TYPE_PROTO": "type"}


def default_of(attribute: Any) -> str:
    """In the notation of graph/attribute_specs.h, which has none for lists of floats or strings."""
    proto = onnx.AttributeProto.FromString(attribute._default_value)
    if proto.type == proto.STRING:
        return "=" + proto.s.decode() if re.fullmatch(rb"[\w.]*", proto.s) else ""
    texts = {proto.INT: f"={proto.i}", proto.FLOAT: f"={proto.f:.9g}", proto.INTS: "=" + ",".join(map(str, proto.ints))}
    return texts.get(proto.type, "")


def operands(formals: Iterable[Any]) -> str:
    def type_of(formal: Any) -> str:
        return str(formal.type_str if hasattr(formal, "type_str") else formal.typeStr)

    return " ".join(f"{formal.name.replace(' ', '_')}:{type_of(formal).replace(' ', '')}" for formal in formals)


def schemas() -> list[Any]:
    found = {
        (schema.domain, schema.name, schema.since_version): schema
        for schema in [*onnx.defs.get_all_schemas_with_history(), *_pybind_state.get_all_operator_schema()]
        if schema.domain in DOMAINS
    }

    def is_outdated(domain: str, name: str, since: int) -> bool:
        return not domain and any((domain, name, later) in found for later in range(since + 1, OLDEST_OPSET + 1))

    return [found[key] for key in sorted(found) if not is_outdated(*key)]


def text() -> str:
    type_sets: dict[str, int] = {}
    lines = []
    for schema in schemas():
        constraints = []
        for constraint in schema.type_constraints:
            allowed = " ".join(sorted(name.replace(" ", "") for name in constraint.allowed_type_strs))
            constraints.append(f"{constraint.type_param_str}:{type_sets.setdefault(allowed, len(type_sets))}")
        attributes = [
            f"{name}:{TYPES[attribute.type.name]}{default_of(attribute)}"
            for name, attribute in sorted(schema.attributes.items())
            if attribute.type.name in TYPES
        ]
        fields = [schema.domain, schema.name, str(schema.since_version), operands(schema.inputs)]
        lines.append(";".join([*fields, operands(schema.outputs), " ".join(constraints), " ".join(attributes)]))
    header = (
        "// Written by scripts/generate_schemas.py, from the signatures in ONNX and ONNX Runtime. See schemas.cpp.\n"
    )
    return header + "".join(f'"{line}\\n"\n' for line in [*type_sets, *lines])


if __name__ == "__main__":
    OUTPUT.write_text(text(), encoding="utf-8")
