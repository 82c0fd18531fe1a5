"""Putting pre- and post-processing into a model."""

import os
from collections.abc import Iterable

from ferrule import _core


def _steps(steps: str | Iterable[str]) -> list[str]:
    texts = [steps] if isinstance(steps, str) else list(steps)
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"expected a step such as 'center-crop=224,224', found {text!r}")
    return texts


def wrap(
    model: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    pre: str | Iterable[str] = (),
    post: str | Iterable[str] = (),
    input: str | None = None,
    output: str | None = None,
) -> None:
    """Writes `model` to `destination` with steps before and after it, as standard ONNX operators.

    Steps are written as for `ferrule wrap`, such as "center-crop=224,224". `input` and `output` name the values that
    get them, where the model has several. Steps that do not fit raise `errors.InvalidArgument`, and nothing is written.
    """
    if isinstance(model, bytes):
        raise TypeError("expected the model's path, found bytes")
    _core.wrap(os.fsencode(model), os.fsencode(destination), _steps(pre), _steps(post), input or "", output or "")
