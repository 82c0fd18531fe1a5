"""The functions of ONNX Runtime's module."""

import operator
from collections.abc import Callable

from ferrule import _core, errors
from ferrule._providers import get_available_providers

_callback: Callable[[int, str, str, str, str], object] | None = None


def get_device() -> str:
    return "GPU" if "CUDAExecutionProvider" in get_available_providers() else "CPU"


def set_seed(seed: int) -> None:
    """For the random operators without a seed of their own, in the sessions that are made from now on."""
    _core.set_seed(operator.index(seed))


def get_version_string() -> str:
    """The release of ONNX Runtime whose interface this is. ferrule's own version is `__version__`."""
    return "1.32.0"


def get_build_info() -> str:
    return f"ferrule {_core.version()}, {_core.instruction_set()} kernels"


def print_debug_info() -> None:
    print(get_build_info())


def has_collective_ops() -> bool:
    return False


def set_default_logger_severity(severity: int) -> None:
    """The least severe messages that go to stderr: 0 is verbose, 1 info, 2 warnings (the default), 3 errors, 4 none."""
    _core.set_log_level(min(max(severity, 0), 4))


def set_default_logger_callback(
    callback: Callable[[int, str, str, str, str], object] | None, severity: int = 2
) -> None:
    """Calls `callback(severity, category, log id, location, message)` in place of writing to stderr. None ends that."""
    global _callback
    if callback is not None and not callable(callback):
        raise errors.InvalidArgument._because(f"the callback must be callable or None, found {callback!r}")
    if not 0 <= severity <= 4:
        raise errors.InvalidArgument._because(f"expected a severity from 0 to 4, found {severity}")
    _callback = callback
    _core.log_to_callback(callback is not None)
    if callback is not None:
        _core.set_log_level(severity)


def _log(severity: int, category: str, log_id: str, location: str, message: str) -> None:
    if callback := _callback:
        callback(severity, category, log_id, location, message)


def set_default_logger_verbosity(verbosity: int) -> None:
    """Does nothing: ferrule's verbose messages have one level."""


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """Later sessions share a pool of that many threads, unless they ask for their own. 0 takes the usable CPUs."""
    _core.set_global_threads(max(intra_op_num_threads, 0))


def enable_telemetry_events() -> None:
    """Does nothing: ferrule has no telemetry."""


def disable_telemetry_events() -> None:
    """Does nothing: ferrule has no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Does nothing: ferrule needs no other library."""
