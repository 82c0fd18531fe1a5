"""Attributes and counts of inputs and outputs, for every version of every operator, against the schemas.

Each model is one node on untyped values. It may well be refused for another reason, but these checks come first.
"""

import collections
import re
from pathlib import Path

import ferrule
import numpy as np
import pytest
from onnxruntime.capi._pybind_state import get_all_operator_schema

import onnx
from onnx import helper

OTHER_VERSION = "belongs to another version"
MANY = 1000  # a schema that allows as many takes any number
TYPES = {"flag": "int", "dtype": "int", "type": "type_proto"}


def documented_operators():
    """{(domain, name): [attribute]} from docs/operators.md, which another test compares with the registry."""
    operators = {}
    for section in (Path(__file__).parents[2] / "docs/operators.md").read_text().split("\n## ")[1:]:
        domain = section.partition("\n")[0]
        for name, words in re.findall(r"^\| (\w+) \| \d+ \|(.*)\|$", section, re.MULTILINE):
            operators["" if domain == "ai.onnx" else domain, name] = re.findall("`(.*?)`", words.replace("\\", ""))
    return operators


OPERATORS = documented_operators()
SCHEMAS = collections.defaultdict(list)
for each in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
    if (each.domain, each.name) in OPERATORS and each.name != "Constant":
        SCHEMAS[each.domain, each.name].append(each)
every_operator = pytest.mark.parametrize("key", sorted(SCHEMAS), ids=lambda key: key[1])


def opsets_of(key):
    """Each schema, with the first and with the last opset in which it holds."""
    schemas = SCHEMAS[key]
    for schema, later in zip(schemas, [*schemas[1:], None], strict=True):
        for opset in {schema.since_version, later.since_version - 1 if later else schema.since_version}:
            yield schema, opset


def refusal(key, opset, inputs=1, outputs=1, **attributes):
    domain, name = key
    node = helper.make_node(name, ["x"] * inputs, [f"y{i}" for i in range(outputs)], domain=domain, **attributes)
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph([node], "g", [x], [helper.make_empty_tensor_value_info("y0")])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid(domain, opset)])
    options = ferrule.SessionOptions(intra_op_num_threads=1, log_severity_level=2)
    try:
        ferrule.InferenceSession(model.SerializeToString(), options)
    except ferrule.errors.Error as error:
        return str(error)
    return ""


def declared(key, opset):
    """{name: (type, is required, default)}"""
    found = {}
    for word in OPERATORS[key]:
        pattern = r"(\w+):([\w|]+)(!?)(?:=([^@]*))?(?:@(\d+)(\+|-\d+)?)?"
        name, kind, required, default, first, last = re.fullmatch(pattern, word).groups()
        if first and not int(first) <= opset <= (opset if last == "+" else int(last[1:] if last else first)):
            continue
        if "|" in kind:
            kind, default = "string", None if required else kind.partition("|")[0]
        found[name] = (TYPES.get(kind, kind), bool(required), default)
    return found


@every_operator
def test_attributes_of_other_versions_are_refused(key, capfd):
    names = {name for schema in SCHEMAS[key] for name, a in schema.attributes.items() if a.type.name != "GRAPH"}
    for schema, opset in opsets_of(key):
        # That hint about memory is dropped up to opset 5, though Reshape lost it one opset sooner.
        for name in names - ({"consumed_inputs"} if opset == 5 else set()):
            message = refusal(key, opset, **{name: 1})
            assert (OTHER_VERSION in message) == (name not in schema.attributes), (opset, name, message)
    assert "is unknown" not in capfd.readouterr().err


@pytest.mark.parametrize("key", sorted(SCHEMAS.keys() - {("", "If")}), ids=lambda key: key[1])  # If needs its graphs
def test_counts_of_other_versions_are_refused(key):
    for schema, opset in opsets_of(key):
        if opset < 7 and not key[0]:
            continue  # restated before they are counted
        for what, most in ("inputs", schema.max_input), ("outputs", schema.max_output):
            if most >= MANY:
                continue
            counts = {
                "inputs": schema.max_input if schema.max_input < MANY else 6,
                "outputs": max(schema.min_output, 1),
            }
            complaint = rf"expected [\w ]+ {what}( in opset \d+)?, found"
            assert not re.search(complaint, refusal(key, opset, **counts | {what: most})), (opset, what)
            assert re.search(complaint, refusal(key, opset, **counts | {what: most + 1})), (opset, what)


@every_operator
def test_types_and_defaults_are_the_schemas(key):
    for schema, opset in opsets_of(key):
        ours = declared(key, opset)
        assert ours.keys() == schema.attributes.keys() - {"consumed_inputs"}, opset
        for name, (kind, required, default) in ours.items() if key[0] or opset >= 7 else ():
            theirs = schema.attributes[name]
            assert (kind, required) == (theirs.type.name.lower(), theirs.required), (opset, name)
            # RNN's default has an activation for each of two directions, and so fits only some nodes.
            if theirs.default_value.type and name != "activations":
                parse = {
                    "int": int,
                    "float": np.float32,
                    "string": str.encode,
                    "ints": lambda text: list(map(int, text.split(","))),
                }
                assert parse[kind](default) == helper.get_attribute_value(theirs.default_value), (opset, name)


def test_onnx_runtimes_own_operators_have_its_attributes():
    schemas = [s for s in get_all_operator_schema() if (s.domain, s.name) in OPERATORS.keys() - SCHEMAS.keys()]
    assert len(schemas) > 40
    for schema in schemas:
        if schema.name != "Constant":
            assert declared((schema.domain, schema.name), 1).keys() == schema.attributes.keys(), schema.name


@pytest.mark.parametrize(
    ("name", "opset", "arguments", "message"),
    [
        ("Clip", 11, {"min": 0.0}, "'min' belongs to another version of the operator: it ended with opset 10"),
        ("Reshape", 13, {"inputs": 2, "allowzero": 1}, "it came with opset 14, and the model has opset 13"),
        ("Clip", 9, {"inputs": 3}, "expected 1 inputs in opset 9, found 3"),
        ("Unsqueeze", 13, {}, "expected 2 inputs, found 1"),
        ("Slice", 10, {}, "expected 3 to 5 inputs, found 1"),
    ],
)
def test_the_error_names_the_versions(name, opset, arguments, message):
    assert message in refusal(("", name), opset, **arguments)


def test_an_unknown_attribute_warns_once_and_changes_nothing(load, capfd):
    # Conv shares its window with the pools, which do have a ceil_mode.
    session = load("""g (float[1, 1, 3] x) => (y, z) <float[1, 1, 2] w = {1, 1}> {
        y = Conv <strides = [2], ceil_mode = 1, __note = 1> (x, w)
        z = Conv <strides = [2], ceil_mode = 1> (x, w)
    }""")
    assert session.run(["y"], {"x": np.float32([[[1, 2, 4]]])})[0].tolist() == [[[3]]]
    (line,) = capfd.readouterr().err.splitlines()
    assert "Conv node with output 'y': the attribute 'ceil_mode' is unknown" in line
