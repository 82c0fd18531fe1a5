import ctypes
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ferrule import _core, _dlpack, _types, errors
from ferrule._types import Array


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise errors.Fail._because(f"ferrule runs on the CPU only, but the device is {device_type!r}")


def _to_numpy_type(element_type: Any) -> np.dtype[Any]:
    """ONNX Runtime takes ONNX's number as well as anything that NumPy takes."""
    number = element_type if isinstance(element_type, int) else _types.element_type(np.dtype(element_type))
    return _types.numpy_type(number)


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


def tensor_at(address: int, element_type: Any, shape: Sequence[int]) -> Array | Packed:
    """A view of memory that the caller owns."""
    if not _is_packed(element_type):
        return _array_at(address, element_type, shape)
    sizes = _to_sizes(shape)
    return Packed(_array_at(address, np.uint8, [_packed_size(element_type, sizes)]), element_type, tuple(sizes))


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype, sizes = _to_numpy_type(element_type), _to_sizes(shape)
    if dtype.hasobject:
        raise errors.InvalidArgument._because("a string tensor cannot use the caller's memory")
    if 0 in sizes:
        return np.empty(sizes, dtype)
    if address <= 0 or address % dtype.alignment:
        raise errors.InvalidArgument._because(f"{address:#x} cannot be the address of {dtype} elements")
    memory = (ctypes.c_char * (math.prod(sizes) * dtype.itemsize)).from_address(address)
    return np.ndarray(sizes, dtype, memoryview(memory))


class OrtValue:
    """A tensor, a sequence, a map, or an optional that holds nothing. A tensor is a dense NumPy array, or Packed."""

    def __init__(self, value: Any) -> None:
        if isinstance(value, np.ndarray):
            value = np.require(value, _to_numpy_type(value.dtype), ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])
        self._value = value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """Shares the memory of a contiguous array, and copies any other."""
        check_device(device_type)
        return OrtValue(np.asarray(numpy_obj))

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
        shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """Zeros, or empty strings."""
        check_device(device_type)
        sizes = _to_sizes(shape)
        if _is_packed(element_type):
            return OrtValue(Packed(np.zeros(_packed_size(element_type, sizes), np.uint8), element_type, tuple(sizes)))
        dtype = _to_numpy_type(element_type)
        return OrtValue(np.full(sizes, "", dtype) if dtype.hasobject else np.zeros(sizes, dtype))

    @staticmethod
    def from_dlpack(data: Any, /) -> "OrtValue":
        """Shares the memory of an object that has `__dlpack__`, such as a PyTorch tensor, or of its capsule."""
        return OrtValue(_dlpack.from_dlpack(data))

    def numpy(self) -> Array:
        """The tensor's own memory, not a copy. Packed elements are unpacked into a read-only copy."""
        tensor = self._tensor()
        if not isinstance(tensor, Packed):
            return tensor
        array: Array = _core.unpack(tensor)
        array.flags.writeable = False  # a write would be lost
        return array

    def _tensor(self) -> Array | Packed:
        if not isinstance(self._value, np.ndarray | Packed):
            raise errors.Fail._because(f"expected a tensor, found {self.data_type()}")
        return self._value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return _dlpack.to_dlpack(self.numpy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU

    def update_inplace(self, data: "Array | OrtValue") -> None:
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

    def _memory(self) -> Array:
        tensor = self._tensor()
        return tensor.memory if isinstance(tensor, Packed) else tensor

    def data_ptr(self) -> int:
        return self._memory().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        """ONNX's number for the type of the elements."""
        tensor = self._tensor()
        return tensor.number if isinstance(tensor, Packed) else _types.element_type(tensor.dtype)

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return _type_name(self._value)

    def tensor_size_in_bytes(self) -> int:
        return self._memory().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | Packed)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(item, np.ndarray) for item in self._value)

    def is_sparse_tensor(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"OrtValue({self._value!r})"


def _type_name(value: Any) -> str:
    if isinstance(value, Packed):
        return f"tensor({_types.element_name(value.number)})"
    if isinstance(value, np.ndarray):
        return f"tensor({_types.element_name(_types.element_type(value.dtype))})"
    if isinstance(value, list):
        return f"seq({_type_name(value[0] if value else None)})"
    return "map" if isinstance(value, dict) else "undefined"
