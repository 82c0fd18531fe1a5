"""The cases in tests/cases: small models that each show a kind of fault. Its README describes them."""

import json
import shutil
from pathlib import Path

import ferrule
import numpy as np
import pytest

import onnx

CASES = Path(__file__).parents[1] / "cases"


def stage(case, setup, scratch):
    """Copies the model to a neutral path, so that a case's name cannot make a message look clear."""
    folder = scratch / "m"
    folder.mkdir()
    for file in case.iterdir():
        if not file.is_file() or file.name == "case.json":
            continue
        if setup == "hub-cache":
            blob = Path("blobs", file.name.encode().hex())
            (scratch / "blobs").mkdir(exist_ok=True)
            shutil.copyfile(file, scratch / blob)
            (folder / file.name).symlink_to(".." / blob)
        else:
            in_parent = setup == "weights-in-parent" and file.name != "model.onnx"
            shutil.copyfile(file, (scratch if in_parent else folder) / file.name)
    return folder / "model.onnx"


def read_tensors(case, role):
    tensors = map(onnx.load_tensor, sorted(case.glob(f"test_data_set_0/{role}_*.pb")))
    return {tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in tensors}


@pytest.mark.parametrize("name", sorted(path.parent.name for path in CASES.glob("*/case.json")))
def test_case(name, options, tmp_path):
    case = CASES / name
    spec = json.loads((case / "case.json").read_text())
    feed, expected = read_tensors(case, "input"), read_tensors(case, "output")
    try:
        session = ferrule.InferenceSession(stage(case, spec.get("setup"), tmp_path), options)
        runs = [session.run(list(expected), feed) for _ in range(2)]
    except ferrule.errors.Error as error:
        if spec["expect"] == "outputs":
            raise
        message = str(error).replace(str(tmp_path), "").lower()
        assert spec["expect"] == "survives" or any(word in message for word in spec["error_mentions"]), message
        return

    assert spec["expect"] != "error", "it ran"
    for input_name, original in read_tensors(case, "input").items():
        assert feed[input_name].tobytes() == original.tobytes(), "an input was overwritten"
    for outputs in runs if spec["expect"] == "outputs" else []:
        for found, wanted in zip(outputs, expected.values(), strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, rtol=spec["rtol"], atol=spec["atol"], strict=True)
            else:
                np.testing.assert_array_equal(found, wanted, strict=True)
