"""Where tensors lie, and who allocates them."""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Any

from ferrule import _core, errors


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtDeviceVendorId(enum.IntEnum):
    """PCI's numbers."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


class ArenaExtendStrategy(enum.IntEnum):
    kNextPowerOfTwo = 0
    kSameAsRequested = 1


_DML = 4
# A device's type and usual vendor, by its name. Of those with the same pair, the first names it.
_DEVICES: dict[str, tuple[int, int]] = {
    "cpu": (OrtMemoryInfoDeviceType.CPU, OrtDeviceVendorId.NONE),
    "cuda": (OrtMemoryInfoDeviceType.GPU, OrtDeviceVendorId.NVIDIA),
    "webgpu": (OrtMemoryInfoDeviceType.GPU, OrtDeviceVendorId.NONE),
    "gpu": (OrtMemoryInfoDeviceType.GPU, OrtDeviceVendorId.NONE),
    "npu": (OrtMemoryInfoDeviceType.NPU, OrtDeviceVendorId.NONE),
    "cann": (OrtMemoryInfoDeviceType.NPU, OrtDeviceVendorId.HUAWEI),
    "dml": (_DML, OrtDeviceVendorId.MICROSOFT),
}


def _constant(value: int) -> Any:
    return staticmethod(lambda: value)


class OrtDevice:
    """`OrtDevice(type, memory type, [vendor,] number)`, or `make`."""

    cpu, fpga, dml, default_memory = _constant(0), _constant(2), _constant(_DML), _constant(0)
    cuda = gpu = webgpu = _constant(1)
    npu = cann = _constant(3)

    def __init__(self, *fields: Any) -> None:
        if len(fields) == 1:
            fields = fields[0]._fields
        elif len(fields) == 3:
            fields = (*fields[:2], OrtDeviceVendorId.NVIDIA if fields[0] == self.cuda() else 0, fields[2])
        device_type, memory_type, vendor, number = map(int, fields)
        self._fields: tuple[int, int, int, int] = device_type, memory_type, vendor, number

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        if ort_device_name.lower() not in _DEVICES:
            raise errors.Fail._because(f"Unsupported device type: {ort_device_name!r}; expected one of {[*_DEVICES]}")
        device_type, usual_vendor = _DEVICES[ort_device_name.lower()]
        return OrtDevice(device_type, 0, usual_vendor if vendor_id < 0 else vendor_id, device_id)

    def device_type(self) -> int:
        return self._fields[0]

    def mem_type(self) -> int:
        return self._fields[1]

    def vendor_id(self) -> int:
        return self._fields[2]

    def device_id(self) -> int:
        return self._fields[3]

    device_mem_type = mem_type
    device_vendor_id = vendor_id

    def _get_c_device(self) -> "OrtDevice":
        return self

    def _name(self) -> str:
        names = (name for name, pair in _DEVICES.items() if pair == (self.device_type(), self.vendor_id()))
        return next(names, None) or OrtMemoryInfoDeviceType(self.device_type()).name.lower()

    def _memory(self, session: _core.Session | None = None) -> _core.Memory | None:
        """None for the host's."""
        device_type, memory_type, vendor, number = self._fields
        if device_type == OrtMemoryInfoDeviceType.CPU:
            return None
        try:
            return _core.find_memory(("", device_type, vendor, number, memory_type, 0), session)
        except errors.InvalidArgument:
            raise errors.Fail._because(f"no provider serves the device {self._name()!r}, number {number}") from None


class OrtMemoryInfo:
    def __init__(self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType) -> None:
        usual = next((device for device in ("cpu", "cuda") if name.lower().startswith(device)), "gpu")
        self.name, self.allocator_type, self.mem_type = name, allocator_type, mem_type
        self._device_type, self.device_vendor_id = _DEVICES[usual]
        self.device_id = device_id
        self.device_mem_type = OrtDeviceMemoryType.HOST_ACCESSIBLE if "Pinned" in name else OrtDeviceMemoryType.DEFAULT

    @staticmethod
    def create_v2(
        name: str, device_type: int, vendor_id: int, device_id: int, mem_type: int, alignment: int, allocator_type: int
    ) -> "OrtMemoryInfo":
        return OrtMemoryInfo._of((name, device_type, vendor_id, device_id, mem_type, allocator_type))

    @staticmethod
    def _of(fields: "_core._MemoryFields") -> "OrtMemoryInfo":
        name, device_type, vendor, number, kind, allocator = fields
        info = OrtMemoryInfo(name, OrtAllocatorType(allocator), number, OrtMemType.CPU if kind else OrtMemType.DEFAULT)
        info._device_type, info.device_vendor_id, info.device_mem_type = device_type, vendor, OrtDeviceMemoryType(kind)
        return info

    def _device(self) -> OrtDevice:
        return OrtDevice(self._device_type, self.device_mem_type, self.device_vendor_id, self.device_id)

    def _fields(self) -> "_core._MemoryFields":
        device_type, kind, vendor, number = self._device()._fields
        return self.name, device_type, vendor, number, kind, int(self.allocator_type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OrtMemoryInfo) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def __repr__(self) -> str:
        return f"OrtMemoryInfo({self.name!r}, on {self._device()._name()} {self.device_id})"


@dataclasses.dataclass(init=False)
class OrtArenaCfg:
    """The first four in order, or a dict of any. They are kept, and change nothing: ferrule plans its own memory."""

    max_mem: int = 0
    arena_extend_strategy: int = -1
    initial_chunk_size_bytes: int = -1
    max_dead_bytes_per_chunk: int = -1
    initial_growth_chunk_size_bytes: int = -1
    max_power_of_two_extend_bytes: int = -1

    def __init__(self, *values: Any) -> None:
        names = [field.name for field in dataclasses.fields(self)]
        for name, value in values[0].items() if len(values) == 1 else zip(names[:4], values, strict=True):
            if name not in names:
                raise errors.InvalidArgument._because(f"Invalid OrtArenaCfg option: {name!r}; expected one of {names}")
            setattr(self, name, value)


def create_and_register_allocator(mem_info: OrtMemoryInfo, arena_cfg: OrtArenaCfg | None) -> None:
    """For the sessions whose entry "session.use_env_allocators" is "1"."""
    create_and_register_allocator_v2("CPUExecutionProvider", mem_info, {}, arena_cfg)


def create_and_register_allocator_v2(
    provider_type: str, mem_info: OrtMemoryInfo, options: Mapping[str, str], arena_cfg: OrtArenaCfg | None
) -> None:
    _core.register_allocator(provider_type, mem_info._fields())
