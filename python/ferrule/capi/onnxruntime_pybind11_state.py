"""The place where ONNX Runtime keeps its exception classes."""

from typing import Any

import ferrule
from ferrule.errors import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """The rest of the interface is there too."""
    if name.startswith("_") or name not in ferrule.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(ferrule, name)
