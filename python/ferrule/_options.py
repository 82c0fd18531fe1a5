import dataclasses
import enum
import operator
import os
from collections.abc import Sequence
from typing import Any

from ferrule import _core, errors
from ferrule._ort_value import OrtValue


class GraphOptimizationLevel(enum.IntEnum):
    """ferrule either optimises or does not: every level above the first means all."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class _Flag:
    """A flag that another thread raises to stop the engine's work."""

    def __init__(self, raised: bool = False) -> None:
        self.stop = _core.Stop()
        self.raised = False
        self.set(raised)

    def set(self, raised: bool) -> None:
        if raised:
            self.stop.request()
        elif self.raised:
            self.stop = _core.Stop()  # a request cannot be taken back
        self.raised = raised

    def __reduce__(self) -> tuple[Any, ...]:
        return _Flag, (self.raised,)


def _hidden(factory: Any) -> Any:
    return dataclasses.field(default_factory=factory, init=False, repr=False)


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration entry {key!r}")
    return entries[key]


def _in_range(name: str, value: Any, bits: int) -> int:
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise errors.InvalidArgument._because(f"{name} must be from 0 to 2^{bits} - 1, found {number}")
    return number


@dataclasses.dataclass(slots=True, eq=False, kw_only=True)
class SessionOptions:
    #: Threads for one run. 0 takes the CPUs that the process's affinity and its container's quota allow.
    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    #: Saves the simplified graph there, as standard ONNX.
    optimized_model_filepath: str | os.PathLike[str] = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    #: Bytes that weights, intermediate tensors and live outputs may take together. 0 sets no ceiling.
    memory_limit: int = 0

    # These tune parts of ONNX Runtime that ferrule does not have. They are kept, and change nothing.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = _hidden(dict)
    _dimension_sizes: dict[str, int] = _hidden(dict)
    _denotation_sizes: dict[str, int] = _hidden(dict)
    _initializers: dict[str, OrtValue] = _hidden(dict)
    _cancel: _Flag = _hidden(_Flag)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dimension_sizes[name] = _in_range("a dimension's size", size, 63)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._denotation_sizes[denotation] = _in_range("a dimension's size", size, 63)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the model's initializer of the same name, type and shape."""
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        self._initializers.update(zip(names, values, strict=True))

    def set_load_cancellation_flag(self, value: bool) -> None:
        self._cancel.set(value)

    def has_providers(self) -> bool:
        return False

    def register_custom_ops_library(self, path: str) -> None:
        raise errors.NotImplemented._because(f"ferrule does not load libraries of custom operators, such as {path!r}")

    def _copy(self) -> "SessionOptions":
        copy = dataclasses.replace(self)
        for name in "_entries", "_dimension_sizes", "_denotation_sizes", "_initializers":
            setattr(copy, name, dict(getattr(self, name)))
        return copy

    def _engine_settings(self) -> dict[str, Any]:
        return {
            "threads": _in_range("intra_op_num_threads", self.intra_op_num_threads, 31),
            "optimize": self.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
            "memory_limit": _in_range("memory_limit", self.memory_limit, 63),
            "dimension_sizes": self._dimension_sizes,
            "denotation_sizes": self._denotation_sizes,
            "initializers": {name: value.numpy() for name, value in self._initializers.items()},
            "external_data_folder": os.fsencode(self._entries.get(EXTERNAL_DATA_FOLDER, "")),
            "optimized_model_path": os.fsencode(self.optimized_model_filepath),
        }


EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


@dataclasses.dataclass(slots=True, eq=False, kw_only=True)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = _hidden(dict)
    _terminate: _Flag = _hidden(_Flag)

    @property
    def terminate(self) -> bool:
        """While it is set, runs with these options fail before their next step. Any thread may set it."""
        return self._terminate.raised

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate.set(bool(value))

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)
