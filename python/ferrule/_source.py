"""Where a session's model came from, kept so that the session can be pickled."""

import os
import pickle
from typing import Any

from ferrule import _core


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class Source:
    """A pickle holds the model's bytes, so it loads on any machine. External data stays where it is."""

    def __init__(self, model: Any) -> None:
        self.content: bytes | None = None
        self.path: str | None = None  # as it was given
        if isinstance(model, bytes | bytearray | memoryview):
            self.content = bytes(model)
        elif isinstance(model, str | os.PathLike):
            self.path = os.fsdecode(model)
        else:
            raise TypeError(f"Unable to load from type '{type(model)}': expected a path or bytes")
        self._absolute = os.path.join(os.getcwd(), self.path) if self.path else self.path
        self._identity = _identity(self._absolute) if self._absolute else None

    def load(self, settings: dict[str, Any], stop: _core.Stop | None) -> _core.Session:
        if self.content is None or (self._absolute and self._is_unchanged()):
            # A file that is not there is reported as the user named it.
            path = self._absolute if self._identity else self.path
            session = _core.load(os.fsencode(path or ""), True, settings, stop)
            self.content = None
            return session
        if self._absolute:
            settings = {**settings, "external_data_folder": os.fsencode(os.path.dirname(self._absolute))}
        return _core.load(self.content, False, settings, stop)

    def _is_unchanged(self) -> bool:
        return self._absolute is not None and _identity(self._absolute) == self._identity

    def __getstate__(self) -> dict[str, Any]:
        if self.content is not None:
            return self.__dict__
        if not self._absolute or not self._is_unchanged():
            raise pickle.PicklingError(f"the model {self.path!r} has changed or gone since the session loaded it")
        with open(self._absolute, "rb") as file:
            return {**self.__dict__, "content": file.read()}
