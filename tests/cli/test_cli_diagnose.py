"""`ferrule check`, and `ferrule inspect` with `--dot` and `--declined`."""

import json
import re

import numpy as np
import pytest
from cli_support import FLOAT, assert_mentions, assert_plain_text, save_model, tensor

from onnx import TensorProto, helper, numpy_helper

node = helper.make_node
SHAPE = [1, 16, 16, 16]


def convolution(before=3, after=3):
    """A convolution with Relu, amid other nodes and beside a shortcut."""
    nodes = [node("Neg", [f"t{i}"], [f"t{i + 1}"], f"before{i}") for i in range(before)]
    nodes += [node("Conv", [f"t{before}", "w"], ["c"], "the conv", pads=[1] * 4), node("Relu", ["c"], ["u0"], "relu")]
    nodes += [node("Add", [f"u{i}", "t0"], [f"u{i + 1}"], f"after{i}") for i in range(after)]
    weights = numpy_helper.from_array(np.random.default_rng(0).normal(size=(16, 16, 3, 3)).astype(np.float32), "w")
    return save_model("m.onnx", nodes, [tensor("t0", FLOAT, SHAPE)], [tensor(f"u{after}", FLOAT, SHAPE)], [weights])


def test_check_agrees_on_made_up_inputs(ferrule):
    assert_mentions(ferrule("check", convolution()).stdout, "agree", "t0: float32[1, 16, 16, 16], random")


@pytest.mark.parametrize("before, after", [(0, 0), (4, 9), (10, 1)])
def test_check_names_the_first_node(ferrule, before, after):
    convolution(before, after)
    # Winograd's method rounds differently.
    assert_mentions(ferrule("check", "m.onnx", "--tolerance", "1e-12", code=8).stdout, "Conv node 'the conv'", "in 'c'")


def test_check_reports_an_infinity_on_one_path(ferrule):
    # The optimised path scales the weights, and so avoids the overflow of the sums.
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Mul", ["p", "factor"], ["y"], "the scaling")]
    constants = [
        numpy_helper.from_array(np.ones((8, 4), np.float32), "w"),
        numpy_helper.from_array(np.array(0.01, np.float32), "factor"),
    ]
    save_model("m.onnx", nodes, [tensor("x", FLOAT, [1, 8])], [tensor("y", FLOAT, [1, 4])], constants)
    np.save("x.npy", np.full((1, 8), 1e38, np.float32))
    assert_mentions(ferrule("check", "m.onnx", "x.npy", code=8).stdout, "'the scaling'", "on the plain path", "x.npy")


def branching(name="choice"):
    def branch(op_type):
        return helper.make_graph([node(op_type, ["noisy"], ["r"])], op_type, [], [tensor("r", FLOAT, [4])])

    nodes = [
        node("RandomNormalLike", ["x"], ["noisy"]),
        node("If", ["flag"], ["y"], name, then_branch=branch("Sin"), else_branch=branch("Cos")),
        node("SequenceConstruct", ["y", "x"], ["both"]),
    ]
    inputs = [tensor("x", FLOAT, [4]), tensor("flag", TensorProto.BOOL, [])]
    return save_model("m.onnx", nodes, inputs, [helper.make_tensor_sequence_value_info("both", FLOAT, [4])])


def test_check_with_chance_subgraphs_and_sequences(ferrule):
    assert_mentions(ferrule("check", branching()).stdout, "agree")


def test_check_reports_a_run_that_fails_on_both_paths(ferrule):
    nodes = [node("Gather", ["x", "i"], ["y"])]
    save_model("m.onnx", nodes, [tensor("x", FLOAT, [4]), tensor("i", TensorProto.INT64, [])], [tensor("y", FLOAT, [])])
    assert_mentions(ferrule("check", "m.onnx", "i=9", code=6).stderr, "out of bounds")


def arrows(drawing):
    """Checks the syntax of each line, and gives the first words of each arrow's two ends."""
    text = r'"((?:[^"\\]|\\.)*)"'
    labels, found = {}, set()
    for line in drawing.splitlines()[3:]:
        if shape := re.fullmatch(rf"  (n\d+) \[label={text}[\w=, ]*\];", line):
            labels[shape[1]] = re.match(r"\w+", shape[2])[0]
        elif arrow := re.fullmatch(rf"  (n\d+) -> (n\d+) \[label={text}\];", line):
            found.add((labels[arrow[1]], labels[arrow[2]]))
        else:
            assert re.fullmatch(rf"  subgraph cluster_\d+ {{|  label={text};| *}}", line), line
    return found


def test_dot_before_and_after_optimisation(ferrule):
    drawing = ferrule("inspect", convolution(0, 0), "--dot").stdout
    assert arrows(drawing) == {("t0", "Conv"), ("Conv", "Relu"), ("Relu", "u0")}
    assert_mentions(drawing, "digraph", "the conv", "float32[16, 16, 3, 3]")
    optimized = ferrule("inspect", "m.onnx", "--dot", "--optimized").stdout
    chain = ["t0", "Transpose", "NhwcConv", "Transpose", "u0"]
    assert arrows(optimized) == set(zip(chain, chain[1:], strict=False))
    assert_mentions(optimized, "method = winograd", "activation = relu", "weights: float32[16, 16, 3, 3]", "input: ")


def test_declined_rewrites_say_why(ferrule):
    assert "No rewrite declined" in ferrule("inspect", convolution(0, 0), "--declined").stdout
    nodes = [
        node("Conv", ["x", "w"], ["c"], "fed \x1b"),
        node("MatMul", ["c", "v"], ["p"]),
        node("Relu", ["p"], ["y"], "shared"),
    ]
    inputs = [tensor("x", FLOAT, [1, 2, 4, 4]), tensor("w", FLOAT, [2, 2, 1, 1])]
    outputs = [tensor(name, FLOAT, [1, 2, 4, 4]) for name in "py"]
    save_model("m.onnx", nodes, inputs, outputs, [numpy_helper.from_array(np.ones((4, 4), np.float32), "v")])
    listed = json.loads(ferrule("inspect", "m.onnx", "--declined", "--json").stdout)
    assert [(entry["rewrite"], entry["reason"]) for entry in listed] == [
        ("NHWC convolution", "its weights or its bias are not constants"),
        ("fused activation", "a value inside it has other users"),
    ]
    text = ferrule("inspect", "m.onnx", "--declined").stdout
    assert_mentions(text, "Relu node 'shared'", "fused activation: a value inside it has other users")
    assert_plain_text(text)
    ferrule("inspect", "m.onnx", "--declined", "--dot", code=2)


def test_dot_with_subgraphs_and_odd_names(ferrule):
    drawing = ferrule("inspect", branching('a"];\n\x1b\\'), "--dot").stdout
    assert {("RandomNormalLike", "Sin"), ("Cos", "If"), ("flag", "If")} < arrows(drawing)
    assert_plain_text(drawing)


def test_dot_of_an_unsupported_model(ferrule):
    nodes = [node("Relu", ["t"], ["y"]), node("Secret", ["x"], ["t"], domain="org.example")]
    save_model("m.onnx", nodes, [tensor("x", FLOAT, [4])], [tensor("y", FLOAT, [4])], opsets={"": 21, "org.example": 1})
    assert arrows(ferrule("inspect", "m.onnx", "--dot").stdout) == {("x", "Secret"), ("Secret", "Relu"), ("Relu", "y")}
    ferrule("inspect", "m.onnx", "--dot", "--optimized", code=5)


def test_check_shows_what_fast_costs_and_calls_it_no_fault(ferrule):
    text = ferrule("check", convolution(0, 0), "--precision", "fast").stdout
    assert_mentions(text, "agree", "What fast costs", "What it gains", "default")
    error, cosine = map(float, re.search(r"u0 +relative error (\S+), largest \S+, cosine (\S+)", text).groups())
    assert 0 < error < 2**-8 and cosine > 0.9999
    assert "What fast costs" not in ferrule("check", "m.onnx", "--precision", "exact").stdout


def test_the_cost_of_fast_covers_other_values_than_floats(ferrule):
    nodes = [node("ArgMax", ["x"], ["best"]), node("SplitToSequence", ["x"], ["parts"])]
    outputs = [tensor("best", TensorProto.INT64, [1]), helper.make_tensor_sequence_value_info("parts", FLOAT, [1])]
    save_model("m.onnx", nodes, [tensor("x", FLOAT, [4])], outputs)
    text = ferrule("check", "m.onnx", "--precision", "fast").stdout
    assert_mentions(text, "0 of 1 elements differ", "relative error 0, largest 0, cosine 1.0000000")


def test_precision_chooses_kernels(ferrule):
    def kernels(*options):
        report = json.loads(ferrule("bench", convolution(0, 0), "--runs", "1", "--json", *options).stdout)
        return report["precision"], " ".join(step["kernel"] for step in report["steps"])

    precision, names = kernels("--precision", "exact")
    assert precision == "exact" and "winograd" not in names
    assert kernels()[0] == "default"
    assert_mentions(ferrule("run", "m.onnx", "t0=1", "--precision", "quick", code=2).stderr, "exact, default or fast")


def test_inspect_names_the_nodes_on_plain_kernels(ferrule):
    assert "No node runs on a plain kernel" in ferrule("inspect", convolution(), "--plain").stdout
    nodes = [
        node("Shape", ["x"], ["sizes"]),
        node("Abs", ["sizes"], ["same"], "of shapes"),
        node("Reshape", ["x", "same"], ["viewed"]),
        node("StringConcat", ["viewed", "x"], ["y"], "joining"),
    ]
    save_model("m.onnx", nodes, [tensor("x", TensorProto.STRING, ["n"])], [tensor("y", TensorProto.STRING, ["n"])])
    listed = json.loads(ferrule("inspect", "m.onnx", "--plain", "--json").stdout)
    assert listed == [{"node": "joining", "op": "StringConcat"}]
    assert re.search(r"Nodes on plain kernels\n +StringConcat +1 +joining\n", ferrule("inspect", "m.onnx").stdout)
    ferrule("inspect", "m.onnx", "--plain", "--dot", code=2)
