"""The names that ONNX Runtime has only in its native module, which packages and its own tools import."""

# ruff: noqa: F401
from typing import Any

import ferrule
from ferrule._memory import ArenaExtendStrategy
from ferrule._options import SessionOptions
from ferrule._providers import (
    OrtCompiledModelCompatibility,
    OrtDeviceEpIncompatibilityReason,
    get_compatibility_info_from_model,
    get_compatibility_info_from_model_bytes,
    get_hardware_device_ep_incompatibility_details,
    get_hardware_devices,
    get_model_compatibility_for_ep_devices,
)
from ferrule._quantizers import (
    quantize_matmul_2bits,
    quantize_matmul_4bits,
    quantize_matmul_8bits,
    quantize_matmul_bnb4,
    quantize_qdq_matmul_4bits,
)
from ferrule._sparse import SparseBlockSparseView, SparseCooView, SparseCsrView
from ferrule._value_vector import OrtValueVector
from ferrule.errors import *  # noqa: F403

kNextPowerOfTwo, kSameAsRequested = ArenaExtendStrategy
get_default_session_options = SessionOptions


def __getattr__(name: str) -> Any:
    """The rest of the interface is there too."""
    if name.startswith("_") or name not in ferrule.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(ferrule, name)
