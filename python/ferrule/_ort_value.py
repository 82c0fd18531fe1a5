import ctypes
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ferrule import _core, _dlpack, _types, errors
from ferrule._memory import OrtDevice, OrtMemoryInfo
from ferrule._providers import OrtSyncStream
from ferrule._sparse import SparseTensor
from ferrule._types import Array


def _to_number(element_type: Any) -> int:
    """ONNX Runtime takes ONNX's number as well as anything that NumPy takes."""
    return element_type if isinstance(element_type, int) else _types.element_type(np.dtype(element_type))


def _to_numpy_type(element_type: Any) -> np.dtype[Any]:
    return _types.numpy_type(_to_number(element_type))


def _to_sizes(shape: Sequence[int]) -> list[int]:
    sizes = [operator.index(size) for size in shape]
    if any(size < 0 for size in sizes):
        raise errors.InvalidArgument._because(f"the shape {sizes} has a negative size")
    return sizes


class Packed(NamedTuple):
    """A tensor of a 4- or 2-bit type as ONNX Runtime lays it out, the first element in the lowest bits of a byte.

    That is the layout wherever such a type is named by ONNX's number. An array of ml_dtypes has a byte an element.
    """

    memory: Array  # bytes
    number: int
    shape: tuple[int, ...]


# The bits of an element, by ONNX's number: uint4, int4, float4e2m1, uint2 and int2.
_PACKED_BITS = {21: 4, 22: 4, 23: 4, 25: 2, 26: 2}


def _is_packed(element_type: Any) -> bool:
    return isinstance(element_type, int) and element_type in _PACKED_BITS


def _packed_size(number: int, sizes: Sequence[int]) -> int:
    return (math.prod(sizes) * _PACKED_BITS[number] + 7) // 8


Tensor = Array | Packed | _core.DeviceTensor


def tensor_at(address: int, element_type: Any, shape: Sequence[int], memory: _core.Memory | None = None) -> Tensor:
    """A view of memory that the caller owns."""
    if memory is not None:
        if address <= 0 and 0 not in shape:
            raise errors.InvalidArgument._because(f"{address:#x} cannot be the address of a tensor")
        return memory.tensor(_to_number(element_type), _to_sizes(shape), address)
    if not _is_packed(element_type):
        return _array_at(address, element_type, shape)
    sizes = _to_sizes(shape)
    return Packed(_array_at(address, np.uint8, [_packed_size(element_type, sizes)]), element_type, tuple(sizes))


def _array_at(address: int, element_type: Any, shape: Sequence[int], owner: object = None) -> Array:
    dtype, sizes = _to_numpy_type(element_type), _to_sizes(shape)
    if dtype.hasobject:
        raise errors.InvalidArgument._because("a string tensor cannot use the caller's memory")
    if 0 in sizes:
        return np.empty(sizes, dtype)
    if address <= 0 or address % dtype.alignment:
        raise errors.InvalidArgument._because(f"{address:#x} cannot be the address of {dtype} elements")
    memory = (ctypes.c_char * (math.prod(sizes) * dtype.itemsize)).from_address(address)
    vars(memory)["owner"] = owner
    return np.ndarray(sizes, dtype, memoryview(memory))


class _Facts(NamedTuple):
    number: int
    shape: list[int]
    address: int
    byte_size: int


class OrtValue:
    """A tensor, a sequence, a map, or an optional that holds nothing. A tensor may be sparse, or on a device."""

    _owner: object = None  # of memory that the value only views

    def __init__(self, value: Any, owner: object = None) -> None:
        if owner is not None:
            self._owner = owner
        if isinstance(value, OrtValue):
            self._owner, value = value, value._value
        if isinstance(value, np.ndarray):
            value = np.require(value, _to_numpy_type(value.dtype), ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])
        self._value: Any = value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """Shares the memory of a contiguous array, and copies any other. A device gets a copy."""
        on_host = OrtValue(np.asarray(numpy_obj))
        if OrtDevice.make(device_type, device_id, vendor_id)._memory() is None:
            return on_host
        shape, number = on_host.shape(), on_host.element_type()
        value = OrtValue.ortvalue_from_shape_and_type(shape, number, device_type, device_id, vendor_id)
        value.update_inplace(on_host)
        return value

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Array, /, onnx_element_type: int) -> "OrtValue":
        """Reads the same bits as another type of the same size, such as uint16 as bfloat16.

        For a 4- or 2-bit type, `data` gives the shape, and its first bytes hold the packed elements.
        """
        if _is_packed(onnx_element_type) and data.dtype.kind in "iu" and data.itemsize == 1:
            memory = OrtValue(data).numpy().reshape(-1).view(np.uint8)
            return OrtValue(
                Packed(memory[: _packed_size(onnx_element_type, data.shape)], onnx_element_type, data.shape)
            )
        dtype = _types.numpy_type(onnx_element_type)
        if dtype.itemsize != data.itemsize or dtype.hasobject != data.dtype.hasobject:
            raise errors.InvalidArgument._because(f"elements of {data.dtype} cannot be read as {dtype}")
        return OrtValue(OrtValue(data).numpy().view(dtype))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: Any,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        """Zeros, or empty strings. On a device the elements are not set."""
        device = (
            device_type if isinstance(device_type, OrtDevice) else OrtDevice.make(device_type, device_id, vendor_id)
        )
        return OrtValue._allocate(shape, element_type, (memory_info._device() if memory_info else device)._memory())

    @staticmethod
    def _allocate(shape: Sequence[int], element_type: Any, memory: _core.Memory | None) -> "OrtValue":
        sizes = _to_sizes(shape)
        if memory is not None:
            return OrtValue(memory.tensor(_to_number(element_type), sizes, 0))
        if _is_packed(element_type):
            return OrtValue(Packed(np.zeros(_packed_size(element_type, sizes), np.uint8), element_type, tuple(sizes)))
        dtype = _to_numpy_type(element_type)
        return OrtValue(np.full(sizes, "", dtype) if dtype.hasobject else np.zeros(sizes, dtype))

    @staticmethod
    def from_dlpack(data: Any, /) -> "OrtValue":
        """Shares the memory of an object that has `__dlpack__`, such as a PyTorch tensor, or of its capsule."""
        gpu = _dlpack.gpu_of(data)
        if gpu is None:
            return OrtValue(_dlpack.from_dlpack(data))
        memory = OrtDevice.make("cuda", gpu, -1)._memory()
        unread = _dlpack.from_dlpack(data, is_on_gpu=True)
        if not unread.flags.c_contiguous or not unread.flags.aligned:
            raise errors.InvalidArgument._because(
                f"a tensor on a GPU must be contiguous, found the strides {unread.strides}"
            )
        return OrtValue(tensor_at(unread.ctypes.data, unread.dtype, unread.shape, memory), [unread.base])

    @staticmethod
    def ort_value_from_sparse_tensor(sparse_tensor: SparseTensor) -> "OrtValue":
        return OrtValue(sparse_tensor)

    def as_sparse_tensor(self) -> SparseTensor:
        """A run gives sparse outputs as dense ones, so those are taken too."""
        return self._value if isinstance(self._value, SparseTensor) else SparseTensor._from_dense(self.numpy())

    def numpy(self) -> Array:
        """The tensor's own memory, not a copy. Packed elements are unpacked into a read-only copy.

        A tensor on a device is copied.
        """
        tensor = self._tensor()
        if isinstance(tensor, _core.DeviceTensor):
            return tensor.to_host()  # type: ignore[no-any-return]
        if not isinstance(tensor, Packed):
            return tensor
        array: Array = _core.unpack(tensor)
        array.flags.writeable = False  # a write would be lost
        return array

    def _tensor(self) -> Tensor:
        if not isinstance(self._value, np.ndarray | Packed | _core.DeviceTensor):
            raise errors.Fail._because(f"expected a tensor, found {self.data_type()}")
        return self._value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        if not isinstance(self._value, _core.DeviceTensor):
            return _dlpack.to_dlpack(self.numpy(), **options)
        facts, (kind, gpu) = self._facts(), self.__dlpack_device__()
        if kind != _dlpack.CUDA or _is_packed(facts.number):
            raise BufferError(f"a tensor on {self.device_name()!r} cannot be shared: copy it with `numpy`")
        return _dlpack.to_gpu_dlpack(_array_at(facts.address, facts.number, facts.shape, self), gpu, **options)

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    def __dlpack_device__(self) -> tuple[int, int]:
        if self.device_name() != "cuda":
            return _dlpack.CPU
        return _dlpack.CUDA, OrtMemoryInfo._of(self._value.describe()[4])._device().device_id()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        if isinstance(self._value, _core.DeviceTensor):
            return self._value.assign(OrtValue(data)._tensor())
        target, source = self.numpy(), OrtValue(np.asarray(data)).numpy()
        if source.dtype != target.dtype or source.size != target.size:
            raise errors.InvalidArgument._because(
                f"expected {target.size} elements of {target.dtype}, found {source.size} of {source.dtype}"
            )
        if not isinstance(self._value, Packed):
            target[...] = source.reshape(target.shape)
        elif self._value.memory.flags.writeable:
            _core.pack_into(self._value, source.reshape(target.shape))
        else:
            raise errors.InvalidArgument._because("the tensor's memory is read-only")

    def _facts(self) -> "_Facts":
        tensor = self._tensor()
        if isinstance(tensor, _core.DeviceTensor):
            return _Facts(*tensor.describe()[:4])
        if isinstance(tensor, Packed):
            return _Facts(tensor.number, list(tensor.shape), tensor.memory.ctypes.data, tensor.memory.nbytes)
        return _Facts(_types.element_type(tensor.dtype), list(tensor.shape), tensor.ctypes.data, tensor.nbytes)

    def _is_read_only(self) -> bool:
        memory = self._value.memory if isinstance(self._value, Packed) else self._tensor()
        return isinstance(memory, np.ndarray) and not memory.flags.writeable

    def data_ptr(self) -> int:
        return self._facts().address

    def device_name(self) -> str:
        is_on_device = isinstance(self._value, _core.DeviceTensor)
        return OrtMemoryInfo._of(self._value.describe()[4])._device()._name() if is_on_device else "cpu"

    def shape(self) -> list[int]:
        return self._value.dense_shape() if isinstance(self._value, SparseTensor) else self._facts().shape

    def element_type(self) -> int:
        """ONNX's number for the type of the elements."""
        return self._facts().number

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return _type_name(self._value)

    def tensor_size_in_bytes(self) -> int:
        return self._facts().byte_size

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | Packed | _core.DeviceTensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(item, np.ndarray) for item in self._value)

    def is_sparse_tensor(self) -> bool:
        return isinstance(self._value, SparseTensor)

    # Packages reach for the native object that ONNX Runtime's class wraps.
    def _get_c_value(self) -> "OrtValue":
        return self

    _ortvalue = property(_get_c_value)

    def __repr__(self) -> str:
        return f"OrtValue({self._value!r})"


def copy_tensors(sources: Sequence[OrtValue], targets: Sequence[OrtValue], stream: OrtSyncStream | None = None) -> None:
    """Each copy is complete when this returns, and comes after the work in `stream`."""
    if stream is not None:
        stream._stream.flush()
    for source, target in list(zip(sources, targets, strict=True)):
        target.update_inplace(source)


def _type_name(value: Any) -> str:
    if isinstance(value, SparseTensor):
        return value.data_type()
    if isinstance(value, _core.DeviceTensor):
        return f"tensor({_types.element_name(value.describe()[0])})"
    if isinstance(value, Packed):
        return f"tensor({_types.element_name(value.number)})"
    if isinstance(value, np.ndarray):
        return f"tensor({_types.element_name(_types.element_type(value.dtype))})"
    if isinstance(value, list):
        return f"seq({_type_name(value[0] if value else None)})"
    return "map" if isinstance(value, dict) else "undefined"
