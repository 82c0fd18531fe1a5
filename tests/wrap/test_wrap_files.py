"""What wrapping leaves as it was, and how it writes."""

import os
import shutil
from pathlib import Path

import ferrule
import numpy as np
import pytest
from wrap_support import RUNTIMES, constant, identity, make_model, noise, pixels, run, value, wrap

import onnx
from onnx import helper

STEPS = {"pre": ["center-crop=8,8", "to-float"], "post": ["to-bytes=-9,9"]}
UNKNOWN_FIELD = b"\xfa\x3e\x06future"  # number 1007
PICTURE = pixels(9, 9, 3)


def with_weights():
    """Some are in an attribute, and some in a subgraph."""
    shape = [8, 8, 3]
    inner = helper.make_graph(
        [helper.make_node("Sub", ["b", "v"], ["r"])],
        "inner",
        [],
        [value("r", "f4", shape)],
        [constant("v", noise(8, 1, 3))],
    )
    nodes = [
        helper.make_node("Mul", ["x", "w"], ["a"], "scale", "Scales it"),
        helper.make_node("Constant", [], ["c"], value=constant("c", noise(8, 3))),
        helper.make_node("Add", ["a", "c"], ["b"]),
        helper.make_node("Constant", [], ["always"], value_int=1),
        helper.make_node("Cast", ["always"], ["true"], to=onnx.TensorProto.BOOL),
        helper.make_node("If", ["true"], ["y"], then_branch=inner, else_branch=inner),
    ]
    return make_model(nodes, [value("x", "f4", shape)], [value("y", "f4", shape)], [constant("w", noise(*shape))])


def test_everything_else_survives():
    model = with_weights()
    model.producer_name, model.producer_version, model.domain, model.model_version = "maker", "2", "org.example", 7
    model.doc_string, model.graph.doc_string = "The model", "The graph"
    model.graph.input[0].doc_string, model.graph.output[0].doc_string = "In", "Out"
    helper.set_model_props(model, {"author": "Zoë", "names": "{0: 'cat'}"})
    model.graph.node[0].metadata_props.add(key="source", value="net.py")
    model.graph.value_info.append(value("a", "f4", [8, 8, 3]))
    for part in (model, model.graph, model.graph.node[0], model.graph.initializer[0]):
        part.MergeFromString(UNKNOWN_FIELD)

    wrapped = wrap(model, **STEPS)
    assert Path("wrapped.onnx").read_bytes().count(UNKNOWN_FIELD) == 4
    assert (wrapped.graph.input[0].doc_string, wrapped.graph.output[0].doc_string) == ("In", "Out")
    (scale,) = (node for node in wrapped.graph.node if node.name == "scale")
    scale.input[0] = "x"
    assert scale == model.graph.node[0]
    for each in (model, wrapped):
        each.ClearField("opset_import")
        for field in ("node", "input", "output"):
            each.graph.ClearField(field)
    assert wrapped == model


def test_operators_that_ferrule_lacks():
    opsets = [helper.make_opsetid("", 11), helper.make_opsetid("org.example", 1)]
    nodes = [helper.make_node("Secret", ["x"], ["t"], domain="org.example"), helper.make_node("Softmax", ["t"], ["y"])]
    model = make_model(nodes, [value("x", "f4", [8, 8, 3])], [value("y", "f4", [8, 8, 3])], opset_imports=opsets)
    assert [(each.domain, each.version) for each in wrap(model, **STEPS).opset_import] == [("", 18), ("org.example", 1)]


def test_a_model_with_no_standard_operator():
    nodes = [helper.make_node("Scaler", ["x"], ["y"], domain="ai.onnx.ml", offset=[0.0], scale=[2.0])]
    opsets = [helper.make_opsetid("ai.onnx.ml", 1)]
    wrap(
        make_model(nodes, [value("x", "f4", [1, 3])], [value("y", "f4", [1, 3])], opset_imports=opsets), post="top-k=1"
    )
    assert run(ferrule, np.float32([[1, 3, 2]]))["scores"] == 6


def test_wrapping_twice():
    wrap(wrap(identity("f4", [4, 4, 3]), ["center-crop=4,4", "to-float"]), "center-crop=6,6", "to-bytes=0,1")
    np.testing.assert_array_equal(run(ferrule, PICTURE)["y"], PICTURE[2:6, 2:6])


def save_with_external_data(path, **options):
    os.makedirs("from", exist_ok=True)
    onnx.save(with_weights(), path, save_as_external_data=True, size_threshold=0, convert_attribute=True, **options)


@pytest.mark.parametrize(
    "options", [{"location": "weights.bin"}, {"location": "out.onnx.data"}, {"all_tensors_to_one_file": False}]
)
@pytest.mark.parametrize("destination", ["to/out.onnx", "from/out.onnx", "from/in.onnx"])
def test_external_data(options, destination):
    wrap(with_weights(), **STEPS)
    expected = run(ferrule, PICTURE)["y"]
    save_with_external_data("from/in.onnx", **options)
    os.mkdir("to")
    Path("to/weights.bin").write_text("another model's")
    before = {path: path.read_bytes() for path in Path().glob("*/*") if path != Path(destination)}

    ferrule.wrap("from/in.onnx", destination, **STEPS)
    assert {path: path.read_bytes() for path in before} == before
    if destination.startswith("to"):
        shutil.rmtree("from")
    onnx.checker.check_model(destination, full_check=True)
    assert onnx.load(destination, load_external_data=False).graph.initializer[0].external_data
    for runtime in RUNTIMES:
        np.testing.assert_allclose(run(runtime, PICTURE, path=destination)["y"], expected, atol=1)


def test_a_failure_leaves_everything_as_it_was():
    save_with_external_data("from/in.onnx", location="weights.bin")
    Path("out.onnx").write_text("the last result")
    with pytest.raises(ferrule.errors.InvalidArgument, match="holds the model's external data"):
        ferrule.wrap("from/in.onnx", "from/weights.bin", **STEPS)
    with pytest.raises(ferrule.errors.NoSuchFile, match="folder doesn't exist"):
        ferrule.wrap("from/in.onnx", "absent/out.onnx", **STEPS)
    os.truncate("from/weights.bin", 800)
    with pytest.raises(ferrule.errors.Error, match="'weights.bin'.*truncated"):
        ferrule.wrap("from/in.onnx", "out.onnx", **STEPS)
    assert sorted(os.listdir()) == ["from", "out.onnx"]
    assert Path("out.onnx").read_text() == "the last result"


def test_damaged_files_give_errors():
    whole = with_weights().SerializeToString()
    random = np.random.default_rng(0)
    failures = 0
    for _ in range(300):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(len(whole), size=3)] = random.integers(256, size=3)
        damaged.tofile("model.onnx")
        try:
            ferrule.wrap("model.onnx", "wrapped.onnx", **STEPS)
        except ferrule.errors.Error:
            failures += 1
    assert failures > 0
