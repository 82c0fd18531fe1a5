"""LoRA adapters: files of named tensors, which a run takes as further inputs."""

import os

from ferrule import _core
from ferrule._ort_value import OrtValue

_Path = str | os.PathLike[str]


class LoraAdapter:
    """An adapter for `RunOptions.add_active_adapter`."""

    def __init__(self) -> None:
        self._loaded: _core.Adapter | None = None

    def Load(self, file_path: _Path) -> None:
        """Reads the whole file, which is not needed afterwards."""
        self._loaded = _core.read_adapter(os.fsencode(file_path))


class AdapterFormat:
    """Reads and writes adapter files."""

    def __init__(self) -> None:
        self._adapter_version = 0
        self._model_version = 0
        self._parameters: dict[str, OrtValue] = {}

    @staticmethod
    def read_adapter(file_path: _Path) -> "AdapterFormat":
        adapter = AdapterFormat()
        adapter._adapter_version, adapter._model_version, arrays = _core.read_adapter(os.fsencode(file_path)).contents()
        adapter._parameters = {name: OrtValue(array) for name, array in arrays.items()}
        return adapter

    def export_adapter(self, file_path: _Path) -> None:
        tensors = [(name, value._tensor()) for name, value in self._parameters.items()]
        _core.write_adapter(os.fsencode(file_path), self._adapter_version, self._model_version, tensors)

    def get_format_version(self) -> int:
        return 1

    def get_adapter_version(self) -> int:
        return self._adapter_version

    def set_adapter_version(self, adapter_version: int) -> None:
        self._adapter_version = adapter_version

    def get_model_version(self) -> int:
        return self._model_version

    def set_model_version(self, model_version: int) -> None:
        self._model_version = model_version

    def get_parameters(self) -> dict[str, OrtValue]:
        return dict(self._parameters)

    def set_parameters(self, params: dict[str, OrtValue]) -> None:
        for name, value in params.items():
            if not isinstance(value, OrtValue):
                raise TypeError(f"the parameter {name!r} must be ferrule's OrtValue, found {type(value)}")
        self._parameters = dict(params)
