"""A wrapped ResNet-50 on real photographs, against timm's preprocessing: `pytest tests/models -m zoo`."""

import importlib.metadata
import subprocess

import numpy as np
import onnxruntime
import pytest
from peers import model_path
from PIL import Image

import onnx

pytestmark = pytest.mark.zoo
PHOTOGRAPHS = """astronaut.png chelsea.png coffee.png rocket.jpg motorcycle_left.png motorcycle_right.png camera.png
    coins.png hubble_deep_field.jpg retina.jpg ihc.png brick.png grass.png gravel.png moon.png"""
STEPS = "resize=shorter=235,bicubic center-crop=224,224,round to-float channels-first normalize=imagenet unsqueeze=0"


def test_top_five(build_folder, tmp_path):
    import timm

    def ferrule(*arguments):
        subprocess.run([build_folder / "bin/ferrule", *arguments], cwd=tmp_path, check=True)

    model = model_path("resnet50")
    steps = [f"--pre={step}" for step in STEPS.split()] + ["--post=softmax", "--post=top-k=5"]
    ferrule("wrap", model, "-o", "files.onnx", "--pre=decode", *steps)
    ferrule("wrap", model, "-o", "pixels.onnx", *steps)
    onnx.checker.check_model(tmp_path / "files.onnx", full_check=True)
    folder = importlib.metadata.distribution("scikit-image").locate_file("skimage/data")
    paths = [folder / name for name in PHOTOGRAPHS.split()]
    ferrule("run", "files.onnx", *paths, "-o", "found.npz")
    found = np.load(tmp_path / "found.npz")

    settings = timm.data.resolve_data_config(timm.get_pretrained_cfg("resnet50.a1_in1k").to_dict())
    transform = timm.data.create_transform(**settings)
    plain, wrapped = (onnxruntime.InferenceSession(path) for path in (model, tmp_path / "pixels.onnx"))
    tops = {"timm": {}, "ferrule": {}, "onnxruntime": {}}
    for path in paths:
        picture = Image.open(path).convert("RGB")
        (logits,) = plain.run(None, {"image": transform(picture).numpy()[None]})
        tops["timm"][path.stem] = np.argsort(-logits[0])[:5].tolist()
        tops["ferrule"][path.stem] = found[path.stem + ".indices"][0].tolist()
        tops["onnxruntime"][path.stem] = wrapped.run(["indices"], {"image": np.asarray(picture)})[0][0].tolist()
    assert tops["ferrule"] == tops["timm"]
    assert tops["onnxruntime"] == tops["ferrule"]
