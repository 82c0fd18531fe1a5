import dataclasses
import enum
import os
from collections.abc import Callable
from typing import Any

from ferrule import _core
from ferrule._contexts import OrtEpContextData
from ferrule._options import GraphOptimizationLevel, SessionOptions
from ferrule._ort_value import OrtValue


class OrtCompileApiFlags(enum.IntFlag):
    NONE = 0
    ERROR_IF_NO_NODES_COMPILED = 1
    ERROR_IF_OUTPUT_FILE_EXISTS = 2


@dataclasses.dataclass(frozen=True)
class OrtExternalInitializerInfo:
    filepath: str
    file_offset: int
    byte_size: int


_Locate = Callable[[str, OrtValue, OrtExternalInitializerInfo | None], OrtExternalInitializerInfo | None]


def _for_engine(locate: _Locate) -> Callable[[str, Any], tuple[bytes, int, int] | None]:
    def ask(name: str, tensor: Any) -> tuple[bytes, int, int] | None:
        place = locate(name, OrtValue(tensor), None)
        return (os.fsencode(place.filepath), place.file_offset, place.byte_size) if place else None

    return ask


class ModelCompiler:
    """Saves a model in which the parts that the options' providers compile are EPContext nodes."""

    def __init__(
        self,
        sess_options: SessionOptions,
        input_model_path_or_bytes: str | os.PathLike[str] | bytes,
        embed_compiled_data_into_model: bool = False,
        external_initializers_file_path: str | os.PathLike[str] | None = None,
        external_initializers_size_threshold: int = 1024,
        flags: int = OrtCompileApiFlags.NONE,
        graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_DISABLE_ALL,
        get_initializer_location_func: _Locate | None = None,
    ) -> None:
        model = input_model_path_or_bytes
        if not isinstance(model, str | os.PathLike | bytes):
            raise TypeError(f"Unable to load from type '{type(model)}'")
        if not model:
            raise ValueError("Input model must be provided: found an empty path or no bytes")
        self._options = sess_options._copy()
        self._job: dict[str, Any] = {
            **({"content": model} if isinstance(model, bytes) else {"path": os.fsencode(model)}),
            "embeds": bool(embed_compiled_data_into_model),
            "data_file": os.fsencode(external_initializers_file_path) if external_initializers_file_path else None,
            "threshold": external_initializers_size_threshold,
            "flags": int(flags),
            "level": int(graph_optimization_level),
            "locate": get_initializer_location_func and _for_engine(get_initializer_location_func),
        }

    def set_ep_context_binary_information(self, output_directory: str | os.PathLike[str], model_name: str) -> None:
        """Where providers put their own files, for a model that goes to bytes or a stream."""
        self._job.update(folder=os.fsencode(output_directory), name=os.fsencode(model_name))

    def set_ep_context_data_write_func(self, write_func: Callable[[str, OrtEpContextData], object]) -> None:
        self._job["write_context"] = lambda name, content: write_func(name, OrtEpContextData(content))

    def clear_ep_context_data_write_func(self) -> None:
        self._job["write_context"] = None

    def compile_to_file(self, output_model_path: str | os.PathLike[str] | None = None) -> None:
        """Without a path, "m.onnx" gives "m_ctx.onnx"."""
        self._compile(output=os.fsencode(output_model_path) if output_model_path else None)

    def compile_to_bytes(self) -> bytes:
        pieces: list[bytes] = []
        self.compile_to_stream(pieces.append)
        return b"".join(pieces)

    def compile_to_stream(self, write_function: Callable[[bytes], object]) -> None:
        self._compile(write=write_function)

    def _compile(self, **target: Any) -> None:
        _core.compile(self._options._engine_settings(), {**self._job, **target})
