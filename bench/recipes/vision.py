"""Image models, exported by PyTorch."""

from pathlib import Path

import timm
import torch

from bench.recipes.export import export


def export_classifier(target: Path, model: torch.nn.Module) -> None:
    export(target, model, {"image": torch.randn(2, 3, 224, 224)}, ["logits"], free={"image": {0: "batch"}})


def resnet50(target: Path) -> None:
    export_classifier(target, timm.create_model("resnet50.a1_in1k", pretrained=True))
