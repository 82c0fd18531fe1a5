"""The functions of ONNX Runtime's module."""

import warnings
from collections.abc import Sequence
from typing import Any

from ferrule import _core

CPU_PROVIDER = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, dict[Any, Any]]]


def check_providers(providers: Providers | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or []:
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU_PROVIDER:
            warnings.warn(f"The provider {name!r} is not available; ferrule runs on {CPU_PROVIDER!r}.", stacklevel=3)


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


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
