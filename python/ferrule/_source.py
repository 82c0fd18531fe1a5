"""Where a session's model came from, kept so that the session can be pickled."""

import os
import pickle
import tempfile
from pathlib import Path
from typing import Any

from ferrule import _core

_EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def _absolute(path: str) -> str:
    try:
        return os.path.join(os.getcwd(), path)
    except FileNotFoundError:  # the working folder was deleted, so only an absolute path leads anywhere
        return path


def _in_folder(settings: dict[str, Any], folder: str) -> dict[str, Any]:
    return {**settings, "entries": {**settings["entries"], _EXTERNAL_DATA_FOLDER: os.fsencode(folder)}}


class Source:
    """A pickle holds the model's bytes, and those of its external data, so it loads on any machine."""

    def __init__(self, model: Any) -> None:
        self.content: bytes | None = None
        self.path: str | None = None  # as it was given
        if isinstance(model, bytes | bytearray | memoryview):
            self.content = bytes(model)
        elif isinstance(model, str | os.PathLike):
            self.path = os.fsdecode(model)
        else:
            raise TypeError(f"Unable to load from type '{type(model)}': expected a path or bytes")
        self._absolute = _absolute(self.path) if self.path else self.path
        self._identity = _identity(self._absolute) if self._absolute else None
        # The files of external data, by the model's names for them.
        self._external: dict[str, tuple[str, tuple[int, int] | None]] = {}  # each one's path and identity
        self._carried: dict[str, bytes] = {}

    def load(self, settings: dict[str, Any], stop: _core.Stop | None) -> _core.Session:
        if self.content is None or (self._absolute and not self._changed_files()):
            # A file that is not there is reported as the user named it.
            path = self._absolute if self._identity else self.path
            session = _core.load(os.fsencode(path or ""), True, settings, stop)
            self.content, self._carried = None, {}
            self._note_external_data(session, os.path.dirname(path or ""))
            return session
        if not self._carried:
            if self._absolute:
                settings = _in_folder(settings, os.path.dirname(self._absolute))
            session = _core.load(self.content, False, settings, stop)
            self._note_external_data(session, os.fsdecode(settings["entries"].get(_EXTERNAL_DATA_FOLDER, "")))
            return session
        with tempfile.TemporaryDirectory(prefix="ferrule-") as folder:
            for name, content in self._carried.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            return _core.load(self.content, False, _in_folder(settings, folder), stop)

    def _note_external_data(self, session: _core.Session, folder: str) -> None:
        for name in map(os.path.normpath, session.describe()["external_data_files"]):
            path = _absolute(os.path.join(folder, name))
            self._external[name] = path, _identity(path)

    def _changed_files(self) -> list[str]:
        files = [*self._external.values(), *([(self._absolute, self._identity)] if self._absolute else [])]
        return [path for path, identity in files if _identity(path) != identity]

    def __getstate__(self) -> dict[str, Any]:
        if self._carried or (self.content is not None and not self._external):
            return self.__dict__
        for path in self._changed_files():
            raise pickle.PicklingError(f"the model's file {path!r} has changed or gone since the session loaded it")
        content = Path(self._absolute).read_bytes() if self._absolute else self.content
        carried = {name: Path(path).read_bytes() for name, (path, _) in self._external.items()}
        return {**self.__dict__, "content": content, "_carried": carried}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from before external data was carried has neither table."""
        self.__dict__.update({"_external": {}, "_carried": {}, **state})
