"""Exporting a PyTorch module as one ONNX file."""

import contextlib
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

# For each input, the names of its free axes.
FreeAxes = Mapping[str, Mapping[int, str]]


class Wrapper(torch.nn.Module):
    """Gives a model the flat signature, tensors in and tensors out, that the exporters need."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(*inputs)


def export(
    target: Path,
    model: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    *,
    call: Callable[..., Any] | None = None,
    free: FreeAxes | None = None,
    opset: int = 17,
    dynamo: bool = False,
) -> None:
    """`dynamo` chooses between PyTorch's two exporters; `opset` is for the older one.

    Free axes must not have size 1 in `inputs`.
    """
    free = free or {}
    options: dict[str, Any] = {"opset_version": opset, "dynamic_axes": free}
    if dynamo:
        shapes = tuple(dict(free.get(name, {})) for name in inputs)
        options = {"external_data": False, "dynamic_shapes": (shapes,) if free else None}
    with torch.no_grad(), contextlib.redirect_stdout(sys.stderr):
        torch.onnx.export(
            Wrapper(model, call or model).eval(),
            tuple(inputs.values()),
            str(target),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamo=dynamo,
            **options,
        )


def seeded(make: Callable[[], Any]) -> Any:
    torch.manual_seed(0)
    return make().eval()
