import ctypes
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ferrule import _dlpack, _types, errors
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


def array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    """A view of memory that the caller owns."""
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
    """A tensor, a sequence, a map, or an optional that holds nothing. A tensor is a dense NumPy array."""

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
        """Reads the same bits as another type of the same size, such as uint16 as bfloat16."""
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
        dtype, sizes = _to_numpy_type(element_type), _to_sizes(shape)
        return OrtValue(np.full(sizes, "", dtype) if dtype.hasobject else np.zeros(sizes, dtype))

    @staticmethod
    def from_dlpack(data: Any, /) -> "OrtValue":
        """Shares the memory of an object that has `__dlpack__`, such as a PyTorch tensor."""
        return OrtValue(_dlpack.from_dlpack(data))

    def numpy(self) -> Array:
        """The tensor's own memory, not a copy."""
        if not isinstance(self._value, np.ndarray):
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
        target[...] = source.reshape(target.shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        """ONNX's number for the type of the elements."""
        return _types.element_type(self.numpy().dtype)

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return _type_name(self._value)

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(item, np.ndarray) for item in self._value)

    def is_sparse_tensor(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"OrtValue({self._value!r})"


def _type_name(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"tensor({_types.element_name(_types.element_type(value.dtype))})"
    if isinstance(value, list):
        return f"seq({_type_name(value[0] if value else None)})"
    return "map" if isinstance(value, dict) else "undefined"
