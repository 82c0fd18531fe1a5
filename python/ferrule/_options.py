import copy
import dataclasses
import enum
import functools
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ferrule import _core, errors
from ferrule._adapters import LoraAdapter
from ferrule._contexts import ContextReader, OrtEpContextDataBuffer
from ferrule._ort_value import OrtValue
from ferrule._providers import Choice, OrtEpDevice, OrtExecutionProviderDevicePolicy, named_device
from ferrule._types import Array

_Delegate = Callable[[list[OrtEpDevice], dict[str, str], dict[str, str], int], Sequence[OrtEpDevice]]


class GraphOptimizationLevel(enum.IntEnum):
    """The first turns off the rewrites, and keeps the tuned kernels. Every other level means all."""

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


def _signed(name: str, value: Any, bits: int) -> int:
    number = operator.index(value)
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise errors.InvalidArgument._because(f"{name} must fit {bits} bits, found {number}")
    return number


def _text(value: Any) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def _select(delegate: _Delegate, offered: list[_core.Device], *facts: Any) -> list[_core.Device]:
    return [device._device for device in delegate([OrtEpDevice(device) for device in offered], *facts)]


def _log_level(level: int) -> int:
    return min(max(level, -1), 4)


@dataclasses.dataclass(slots=True, eq=False, kw_only=True)
class SessionOptions:
    """Values that can be pickled. A load hands them to the C ABI's options, which give them their meaning."""

    #: Threads of the session's own. With 0 it shares the pool of the process.
    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    #: Saves the simplified graph there, as standard ONNX.
    optimized_model_filepath: str | os.PathLike[str] = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    #: Bytes that weights, intermediate tensors and live outputs may take together. 0 sets no ceiling.
    memory_limit: int = 0
    #: How float32 products may be computed. None takes what FERRULE_PRECISION names, or else "default".
    precision: Literal["exact", "default", "fast"] | None = None
    #: False puts the session on the pool of `set_global_thread_pool_sizes`, whatever its own count.
    use_per_session_threads: bool = True
    #: -1 takes the level of `set_default_logger_severity`.
    log_severity_level: int = -1
    logid: str = ""

    # These tune parts of ONNX Runtime that ferrule does not have. They are kept, and change nothing.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_verbosity_level: int = 0

    _entries: dict[str, str] = _hidden(dict)
    _dimension_sizes: dict[str, int] = _hidden(dict)
    _denotation_sizes: dict[str, int] = _hidden(dict)
    _initializers: dict[str, OrtValue] = _hidden(dict)
    _external_initializers: set[str] = _hidden(set)
    _cancel: _Flag = _hidden(_Flag)
    _files: dict[str, Array] = _hidden(dict)
    _libraries: list[bytes] = _hidden(list)
    _providers: list[Choice] = _hidden(list)
    _selection: OrtExecutionProviderDevicePolicy | _Delegate | None = _hidden(type(None))
    _context_reader: ContextReader | None = _hidden(type(None))

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dimension_sizes[name] = _signed("a dimension's size", size, 64)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._denotation_sizes[denotation] = _signed("a dimension's size", size, 64)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the model's initializer of that name, if it has one. The type and the shape must be the same."""
        self._initializers[name] = value
        self._external_initializers.discard(name)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """As `add_initializer`, but a model that lacks one of the names does not load."""
        self._initializers.update(zip(names, values, strict=True))
        self._external_initializers.update(names)

    def set_load_cancellation_flag(self, value: bool) -> None:
        self._cancel.set(value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """The contents of a model's external data files, by the names that it has for them."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[name] = np.frombuffer(buffer, np.uint8, length)

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> None:
        # The system searches its own folders for a bare name.
        library = os.fsencode(os.path.abspath(path) if os.path.dirname(path) else path)
        _core.check_operator_library(library)
        self._libraries.append(library)

    def add_provider(self, provider_name: str, provider_options: Mapping[str, str]) -> None:
        self.add_provider_for_devices([named_device(provider_name)], provider_options)

    def add_provider_for_devices(self, ep_devices: Sequence[OrtEpDevice], provider_options: Mapping[str, str]) -> None:
        self._providers.append(Choice.of(ep_devices, provider_options))

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        self._selection = OrtExecutionProviderDevicePolicy(policy)

    def set_provider_selection_policy_delegate(self, delegate: _Delegate) -> None:
        """`delegate(devices, model's metadata, runtime's metadata, most)` gives the devices for a session."""
        self._selection = delegate

    def has_providers(self) -> bool:
        return bool(self._providers) or self._selection is not None

    def set_ep_context_data_read_func(
        self, read_func: Callable[[str, OrtEpContextDataBuffer], object], max_data_size: int
    ) -> None:
        self._context_reader = ContextReader(read_func, max_data_size)

    def clear_ep_context_data_read_func(self) -> None:
        self._context_reader = None

    def __setstate__(self, state: tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        """The first part has a subclass's attributes. Older pickles lack the newer fields."""
        added, fields = state
        SessionOptions.__init__(self)
        for name, value in {**fields, **(added or {})}.items():
            setattr(self, name, value)

    def _copy(self) -> "SessionOptions":
        """It shares the initializers' memory, and does not call a subclass's `__init__`."""
        options = copy.copy(self)
        for field in dataclasses.fields(SessionOptions):
            if isinstance(value := getattr(self, field.name), dict | list | set):
                setattr(options, field.name, value.copy())
        options._cancel = _Flag()
        return options

    def _engine_settings(self) -> dict[str, Any]:
        """For to_settings in src/sessions.cpp."""
        threads = _signed("intra_op_num_threads", self.intra_op_num_threads, 32)
        entries = {key: _text(value) for key, value in self._entries.items()}
        if self.memory_limit:
            entries["ferrule.memory_limit"] = str(operator.index(self.memory_limit))
        if self.precision is not None:
            entries["ferrule.precision"] = str(self.precision)
        is_off = self.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL
        return {
            "threads": threads,
            "shares_threads": threads <= 0 or not self.use_per_session_threads,
            "level": int(GraphOptimizationLevel.ORT_DISABLE_ALL if is_off else GraphOptimizationLevel.ORT_ENABLE_ALL),
            "optimized_model_path": os.fsencode(self.optimized_model_filepath),
            "profile_prefix": os.fsencode(self.profile_file_prefix) if self.enable_profiling else None,
            "log_id": str(self.logid),
            "log_level": _log_level(self.log_severity_level),
            "entries": entries,
            "dimension_sizes": dict(self._dimension_sizes),
            "denotation_sizes": dict(self._denotation_sizes),
            "initializers": {name: value._tensor() for name, value in self._initializers.items()},
            "external_initializers": set(self._external_initializers),
            "files": dict(self._files),
            "libraries": list(self._libraries),
            "providers": [([device._device for device in devices], given) for devices, given in self._providers],
            "policy": int(self._selection) if isinstance(self._selection, int) else None,
            "delegate": functools.partial(_select, self._selection) if callable(self._selection) else None,
            "read_context": self._context_reader,
        }


@dataclasses.dataclass(slots=True, eq=False, kw_only=True)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = _hidden(dict)
    _terminate: _Flag = _hidden(_Flag)
    _adapters: tuple[_core.Adapter, ...] = _hidden(tuple)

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

    def add_active_adapter(self, adapter: LoraAdapter) -> None:
        if not isinstance(adapter, LoraAdapter) or adapter._loaded is None:
            raise TypeError(f"expected ferrule's LoraAdapter, after its Load, found {adapter!r}")
        self._adapters += (adapter._loaded,)

    def _engine_settings(self) -> "_core._RunSettings":
        """For to_settings in src/runs.cpp."""
        entries = {key: _text(value) for key, value in self._entries.items()} if self._entries else self._entries
        return self._terminate.stop, str(self.logid), _log_level(self.log_severity_level), entries, self._adapters


def run_settings(options: RunOptions | None) -> "_core._RunSettings | None":
    if options is None:
        return None
    if not isinstance(options, RunOptions):
        raise TypeError(f"run_options must be ferrule's RunOptions, found {type(options)}")
    return options._engine_settings()
