import json
from pathlib import Path

import numpy as np
import pytest
from cli_support import FLOAT, assert_mentions, assert_plain_text, save_model, tensor

from onnx import helper, numpy_helper


def described_model(name="x", dimension="batch", metadata="cat, dog"):
    nodes = [
        helper.make_node("Add", [name, "bias"], ["a"], name),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Relu", ["b"], ["y"]),
    ]
    inputs = [tensor(name, FLOAT, [dimension, None, 3]), tensor("bias", FLOAT, [3])]
    bias = numpy_helper.from_array(np.ones(3, np.float32), "bias")
    fields = {"producer_name": "maker", "producer_version": "1.2", "metadata": {"labels": metadata}}
    return save_model("m.onnx", nodes, inputs, [tensor("y", FLOAT, None)], [bias], **fields)


def test_text(ferrule):
    lines = [" ".join(line.split()) for line in ferrule("inspect", described_model(), "--check").stdout.splitlines()]
    expected = ["opsets ai.onnx 21", "producer maker 1.2", "x float32[batch, ?, 3]", "bias float32[3]"]
    assert_mentions(lines, *expected, "y float32[...]", "labels cat, dog", "Operators (3 in all)", "Relu 2", "Add 1")
    assert "Unsupported" not in lines


def test_json(ferrule):
    model = json.loads(ferrule("inspect", described_model(), "--json").stdout)
    assert model["inputs"] == [
        {"name": "x", "type": "float32[batch, ?, 3]", "dtype": "float32", "shape": ["batch", None, 3]}
    ]
    assert [value["name"] for value in model["optional_inputs"]] == ["bias"]
    assert model["outputs"][0]["shape"] is None
    assert model["opsets"] == {"ai.onnx": 21}
    assert model["metadata"] == {"labels": "cat, dog"}
    assert [(op["name"], op["count"]) for op in model["operators"]] == [("Relu", 2), ("Add", 1)]
    assert model["unsupported"] == []


@pytest.mark.parametrize(
    "text",
    [b"\x1b]0;title\x07\r\n", b"\xff\xfe\xc3", b'say "\\', "\u202e\u009b".encode(), b"a\0b", b"\xe2\x82", b"{0}%s\xf0"],
)
def test_names_and_metadata_stay_text(ferrule, text):
    # Python's protobuf refuses invalid UTF-8, so the text replaces a stand-in of the same length.
    stand_in = "Q" * len(text)
    path = Path(described_model(stand_in, stand_in, stand_in))
    path.write_bytes(path.read_bytes().replace(stand_in.encode(), text))

    bench = ["bench", path, "--runs", "1", "--warmup", "0"]
    for arguments, code in [(["inspect", path], 0), (bench, 0), (["run", path], 2), (["run", path, "other=1"], 2)]:
        result = ferrule(*arguments, code=code)
        assert_plain_text(result.stdout + result.stderr)
    decoded = text.decode(errors="replace")
    output = ferrule("inspect", path, "--json").stdout
    assert_plain_text(output)
    assert json.loads(output)["metadata"] == {"labels": decoded}
    assert json.loads(ferrule(*bench, "--json").stdout)["inputs"][0]["name"] == decoded


def test_ordinary_text_is_not_escaped(ferrule):
    text = '{"0": "Käse", "1": "猫"}'
    assert text in ferrule("inspect", described_model(metadata=text)).stdout
