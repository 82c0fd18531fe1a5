import os

import numpy as np
import pytest
from cli_support import FLOAT, assert_mentions, identity, save_model, tensor
from PIL import Image

from onnx import helper


def test_from_a_picture_to_probabilities(ferrule):
    nodes = [helper.make_node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)]
    save_model("in.onnx", nodes, [tensor("x", FLOAT, [1, 3, 224, 224])], [tensor("y", FLOAT, [1, 3])], opsets={"": 12})
    command = """wrap in.onnx -o out.onnx --pre center-crop=224,224 --pre to-float --pre channels-first
        --pre normalize=0.5,0.5 --pre unsqueeze=0 --post softmax"""
    assert_mentions(ferrule(*command.split()).stdout, "uint8[height, width, 3]", "float32[1, 3]")
    Image.new("RGB", (300, 240), (255, 0, 51)).save("a.png")
    ferrule("run", "out.onnx", "a.png", "-o", "y.npy")
    powers = np.exp([[1, -1, -0.6]])
    np.testing.assert_allclose(np.load("y.npy"), powers / powers.sum(), rtol=1e-4)


@pytest.mark.parametrize("flags", ["-o out.onnx --output z", "--output out.onnx --output-name z"])
def test_flags_pick_the_input_and_the_output(ferrule, flags):
    identity(shape=[4], outputs=["y", "z"])
    result = ferrule("wrap", "m.onnx", *flags.split(), "--input", "x", "--pre", "to-float", "--post", "top-k=2")
    printed = " ".join(result.stdout.split())
    assert printed == "Inputs x uint8[4] Outputs y float32[4] scores float32[2] indices int64[2]"


def test_refusals_write_nothing(ferrule):
    identity(shape=[1, 3, 8, 8])
    steps = ["--pre", "resize=9,9", "--pre", "to-float"]
    assert_mentions(ferrule("wrap", "m.onnx", "-o", "out.onnx", *steps, code=2).stderr, "[9, 9, 3]", "[1, 3, 8, 8]")
    assert_mentions(ferrule("wrap", "m.onnx", *steps, code=2).stderr, "-o FILE")
    assert_mentions(ferrule("wrap", "absent.onnx", "-o", "out.onnx", *steps, code=3).stderr, "absent.onnx")
    assert os.listdir() == ["m.onnx"]
