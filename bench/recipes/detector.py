"""A one-stage detector with seeded weights, from the picture to the boxes that survive non-maximum suppression."""

from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn
from torch.nn import functional

from bench.recipes.export import export, seeded

SIZE, CLASSES, WIDTH = 416, 80, 64
# A side's distance is the mean of a distribution over this many steps.
STEPS = 16
CANDIDATES, DETECTIONS = 2000, 20


class Suppression(torch.autograd.Function):
    """Stands for ONNX's operator while the model is traced."""

    @staticmethod
    def forward(_context: Any, *_inputs: torch.Tensor) -> torch.Tensor:
        return torch.zeros(DETECTIONS, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op("NonMaxSuppression", *inputs)


def layer(channels: int, size: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(channels, WIDTH, size, padding=size // 2), nn.BatchNorm2d(WIDTH), nn.SiLU())


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = timm.create_model("mobilenetv3_large_100", features_only=True, out_indices=(2, 3, 4))
        self.sides = nn.ModuleList(layer(channels, 1) for channels in self.backbone.feature_info.channels())
        self.heads = nn.ModuleList(
            nn.Sequential(layer(WIDTH, 3), nn.Conv2d(WIDTH, 4 * STEPS + CLASSES, 1)) for _ in self.sides
        )

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Every place's box, and its score for each class."""
        boxes, scores, merged = [], [], None
        for level, features in reversed(list(enumerate(self.backbone(image)))):
            side = self.sides[level](features)
            merged = side if merged is None else side + functional.interpolate(merged, scale_factor=2.0)
            sides, classes = self.heads[level](merged).flatten(2).split([4 * STEPS, CLASSES], 1)
            stride = 8 << level
            line = torch.arange(SIZE // stride) + 0.5
            centres = torch.cartesian_prod(line, line).repeat(1, 2)
            reach = sides.reshape(1, 4, STEPS, -1).permute(0, 3, 1, 2).softmax(3) @ torch.arange(float(STEPS))
            boxes.append((centres + reach * torch.tensor([-1.0, -1, 1, 1])) * stride)
            scores.append(classes.sigmoid())
        return torch.cat(boxes, 1), torch.cat(scores, 2)


def detector(target: Path) -> None:
    model, image = seeded(Detector), torch.randn(1, 3, SIZE, SIZE)
    # Without true statistics in the normalisations, random weights shrink the activations to nothing.
    torch.optim.swa_utils.update_bn([image], model)
    least = model(image)[1].detach().flatten().topk(CANDIDATES).values[-1:]

    def detect(picture: torch.Tensor) -> Any:
        boxes, scores = model(picture)
        kept = Suppression.apply(boxes, scores, torch.tensor([100]), torch.tensor([0.5]), least)
        best, order = scores[0][kept[:, 1], kept[:, 2]].topk(DETECTIONS)
        return boxes[0][kept[order, 2]], best

    export(target, model, {"image": image}, ["boxes", "scores"], call=detect)
