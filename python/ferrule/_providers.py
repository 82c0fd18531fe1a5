"""Providers, their plug-in libraries and their devices."""

import dataclasses
import enum
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ferrule import _core, errors
from ferrule._memory import OrtDeviceMemoryType, OrtMemoryInfo

CPU_PROVIDER = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, dict[Any, Any]]]


class OrtHardwareDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


class OrtCompiledModelCompatibility(enum.IntEnum):
    EP_NOT_APPLICABLE = 0
    EP_SUPPORTED_OPTIMAL = 1
    EP_SUPPORTED_PREFER_RECOMPILATION = 2
    EP_UNSUPPORTED = 3


class OrtDeviceEpIncompatibilityReason(enum.IntEnum):
    NONE = 0
    DRIVER_INCOMPATIBLE = 1
    DEVICE_INCOMPATIBLE = 2
    MISSING_DEPENDENCY = 4
    UNKNOWN = -(1 << 31)


@dataclasses.dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    vendor_id: int
    vendor: str
    device_id: int
    metadata: dict[str, str] = dataclasses.field(hash=False)

    @staticmethod
    def _of(fields: "_core._HardwareFields") -> "OrtHardwareDevice":
        return OrtHardwareDevice(OrtHardwareDeviceType(fields[0]), *fields[1:])


class OrtSyncStream:
    def __init__(self, stream: _core.Stream) -> None:
        self._stream = stream

    def get_handle(self) -> int:
        """Such as a cudaStream_t."""
        return self._stream.address()


class OrtEpDevice:
    """A provider, and hardware that it can use. A pickle names the provider, whose library must be registered again."""

    def __init__(self, device: _core.Device) -> None:
        self._device = device
        self.ep_name, self.ep_vendor, self.ep_metadata, self.ep_options, hardware, *self._memories = device.describe()
        self.device = OrtHardwareDevice._of(hardware)

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> OrtMemoryInfo | None:
        fields = self._memories[memory_type != OrtDeviceMemoryType.DEFAULT]
        return fields and OrtMemoryInfo._of(fields)

    def create_sync_stream(self) -> OrtSyncStream:
        return OrtSyncStream(self._device.open_stream())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OrtEpDevice) and self._device.key() == other._device.key()

    def __hash__(self) -> int:
        return self._device.key()

    def __reduce__(self) -> tuple[Any, ...]:
        devices = _devices_of(self.ep_name)
        return named_device, (self.ep_name, devices.index(self) if self in devices else 0)

    def __repr__(self) -> str:
        return f"<OrtEpDevice {self.ep_name!r} on a {self.device.type.name} of {self.device.vendor!r}>"


@dataclasses.dataclass(frozen=True)
class OrtEpAssignedNode:
    name: str
    domain: str
    op_type: str


@dataclasses.dataclass(frozen=True)
class OrtEpAssignedSubgraph:
    ep_name: str
    _nodes: tuple[OrtEpAssignedNode, ...]

    def get_nodes(self) -> list[OrtEpAssignedNode]:
        return list(self._nodes)


class Choice(NamedTuple):
    """One provider of a session."""

    devices: tuple[OrtEpDevice, ...]
    options: dict[str, str]

    @staticmethod
    def of(devices: Sequence[OrtEpDevice], options: Mapping[Any, Any]) -> "Choice":
        if len({device.ep_name for device in devices}) != 1:
            raise errors.InvalidArgument._because("All OrtEpDevice values must have the same execution provider")
        return Choice(tuple(devices), {str(key): str(value) for key, value in options.items()})


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice(device) for device in _core.devices()]


def get_hardware_devices() -> list[OrtHardwareDevice]:
    return [OrtHardwareDevice._of(fields) for fields in _core.hardware()]


def get_available_providers() -> list[str]:
    """ferrule's own and those of the registered libraries, with the CPU's last."""
    return sorted(dict.fromkeys(device.ep_name for device in get_ep_devices()), key=lambda name: name == CPU_PROVIDER)


def get_all_providers() -> list[str]:
    return get_available_providers()


def register_execution_provider_library(name: str, path: str | os.PathLike[str]) -> None:
    _core.register_library(name, os.fsencode(path))


def unregister_execution_provider_library(name: str) -> None:
    """Sessions and values that use the library go on working."""
    _core.unregister_library(name)


def get_hardware_device_ep_incompatibility_details(ep_name: str, device: OrtHardwareDevice) -> dict[str, Any]:
    details = _core.incompatibility(ep_name, get_hardware_devices().index(device))
    return dict(zip(("reasons_bitmask", "notes", "error_code"), details, strict=True))


def get_model_compatibility_for_ep_devices(devices: Sequence[OrtEpDevice], info: str) -> OrtCompiledModelCompatibility:
    return OrtCompiledModelCompatibility(_core.compatibility([device._device for device in devices], info))


def get_compatibility_info_from_model(path: str | os.PathLike[str], ep_name: str) -> str | None:
    return _core.read_metadata(os.fsencode(path), True).get(f"ep_compatibility_info.{ep_name}")


def get_compatibility_info_from_model_bytes(model: bytes, ep_name: str) -> str | None:
    return _core.read_metadata(bytes(model), False).get(f"ep_compatibility_info.{ep_name}")


def _devices_of(name: str) -> list[OrtEpDevice]:
    return [device for device in get_ep_devices() if device.ep_name == name]


def named_device(name: str, position: int = 0) -> OrtEpDevice:
    devices = _devices_of(name)
    if position >= len(devices):
        raise errors.InvalidArgument._because(f"Unknown Provider Type: {name}; there are {get_available_providers()}")
    return devices[position]


def choices_from(providers: Providers, options: Sequence[Mapping[Any, Any]] | None) -> list[Choice]:
    """Those before the CPU's, which takes all that is left. One that is not there gives a warning."""
    entries = [providers] if isinstance(providers, str) else list(providers)
    choices: dict[str, Choice] = {}
    is_after_cpu = False
    for position, entry in enumerate(entries):
        given = options[position] if options and position < len(options) else {}
        name, settings = (entry, given) if isinstance(entry, str) else (entry[0], entry[-1])
        if name == CPU_PROVIDER:
            is_after_cpu = True
        elif not (devices := _devices_of(name)):
            available = ", ".join(map(repr, get_available_providers()))
            warnings.warn(f"The provider {name!r} is not available; ferrule runs on {available}.", stacklevel=3)
        elif not is_after_cpu:
            choices.setdefault(name, Choice.of(devices[:1], settings))
    return list(choices.values())
