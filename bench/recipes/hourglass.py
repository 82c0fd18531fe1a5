"""A stacked hourglass network for pose estimation (Newell, Yang and Deng, 2016), with seeded random weights."""

from pathlib import Path

import torch
from torch import nn

from bench.recipes.export import export, seeded

WIDTH = 64
JOINTS = 17


class Residual(nn.Module):
    """A bottleneck that normalises before each convolution, so its first normalisation folds into none."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs, outputs, size in [(WIDTH, WIDTH // 2, 1), (WIDTH // 2, WIDTH // 2, 3), (WIDTH // 2, WIDTH, 1)]:
            norm = nn.BatchNorm2d(inputs)
            for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                assert values is not None
                nn.init.uniform_(values, 0.5, 1.5)
            self.layers.extend([norm, nn.ReLU(), nn.Conv2d(inputs, outputs, size, padding=size // 2)])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.add(x, self.layers(x))


class Hourglass(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        inner = Hourglass(depth - 1) if depth > 1 else Residual()
        self.skip = Residual()
        self.coarse = nn.Sequential(nn.MaxPool2d(2), Residual(), inner, Residual(), nn.Upsample(scale_factor=2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.add(self.skip(x), self.coarse(x))


class StackedHourglass(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, WIDTH, 7, 2, 3), nn.ReLU(), Residual(), nn.MaxPool2d(2))
        self.stacks = nn.ModuleList(Hourglass(3) for _ in range(2))
        self.heads = nn.ModuleList(nn.Conv2d(WIDTH, JOINTS, 1) for _ in range(2))
        self.merge = nn.Conv2d(JOINTS, WIDTH, 1)

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x = self.stem(image)
        features = self.stacks[0](x)
        first = self.heads[0](features)
        return first, self.heads[1](self.stacks[1](x + features + self.merge(first)))


def hourglass(target: Path, dynamo: bool) -> None:
    inputs = {"image": torch.randn(2, 3, 128, 96)}
    export(target, seeded(StackedHourglass), inputs, ["first", "second"], free={"image": {0: "batch"}}, dynamo=dynamo)
