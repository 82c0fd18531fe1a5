"""`ferrule check` on models that quantise, where a last bit can become a whole step."""

import re

import numpy as np
import pytest
from cli_support import FLOAT, assert_mentions, save_model, tensor

from onnx import TensorProto, helper, numpy_helper

node = helper.make_node
CODES = 100


def save(nodes, **constants):
    """Each element of `tie` is k + 0.5 in exact arithmetic, and the paths round Exp and Log differently."""
    np.save("x.npy", np.arange(CODES, dtype=np.float32)[None] + 0.5)
    nodes = [node("Log", ["x"], ["log"]), node("Exp", ["log"], ["tie"]), *nodes]
    constants = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    save_model("m.onnx", nodes, [tensor("x", FLOAT, [1, CODES])], [tensor("y", FLOAT, None)], constants)


def steps(source, result):
    return [
        node("QuantizeLinear", [source, "one", "zero"], [f"{result} codes"]),
        node("DequantizeLinear", [f"{result} codes", "one", "zero"], [result]),
    ]


def assert_excused(result):
    assert_mentions(result.stdout, "agree", "quantisation step")
    assert float(re.search(r"differ by (\S+)", result.stdout)[1]) > 1e-3


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_one_step_is_no_fault(ferrule, dtype):
    save(steps("tie", "y"), one=np.float32(1), zero=dtype(0))
    assert_excused(ferrule("check", "m.onnx", "x.npy"))


def test_later_layers_may_magnify_a_step(ferrule):
    nodes = [*steps("tie", "first"), node("Sin", ["first"], ["wave"]), node("Mul", ["wave", "gain"], ["large"])]
    save([*nodes, *steps("large", "y")], one=np.float32(1), zero=np.int8(0), gain=np.float32(100))
    assert_excused(ferrule("check", "m.onnx", "x.npy"))


@pytest.mark.parametrize(
    "rounding",
    [node("Cast", ["whole"], ["code"], to=TensorProto.UINT8), node("Round", ["tie"], ["code"])],
    ids=["Cast", "Round"],
)
def test_other_ways_to_round(ferrule, rounding):
    nodes = [node("Add", ["tie", "half"], ["whole"]), rounding, node("Cast", ["code"], ["y"], to=FLOAT)]
    save(nodes, half=np.float32(0.5))
    assert_excused(ferrule("check", "m.onnx", "x.npy"))


def test_a_difference_after_a_step_is_still_found(ferrule):
    # The subtraction leaves nothing but the rounding errors of Exp and Log, which differ.
    nodes = [node("Add", ["first", "one"], ["a"]), node("Log", ["a"], ["b"]), node("Exp", ["b"], ["c"])]
    nodes += [node("Sub", ["c", "a"], ["y"], "the culprit")]
    save([*steps("tie", "first"), *nodes], one=np.float32(1), zero=np.uint8(0))
    assert_mentions(ferrule("check", "m.onnx", "x.npy", code=8).stdout, "Sub node 'the culprit'")


def test_a_difference_before_a_step_is_still_found(ferrule):
    nodes = [node("Sub", ["tie", "x"], ["error"]), node("Add", ["error", "x"], ["again"])]
    nodes += [node("QuantizeLinear", ["error", "tiny", "zero"], ["codes"])]
    nodes += [node("DequantizeLinear", ["codes", "one", "zero"], ["real"]), node("Add", ["real", "again"], ["y"])]
    save(nodes, one=np.float32(1), tiny=np.float32(1e-7), zero=np.int8(0))
    assert_mentions(ferrule("check", "m.onnx", "x.npy", code=8).stdout, "part", "Sub node")
