"""DLPack, by way of NumPy. NumPy refuses the types of ml_dtypes, so these pass it labelled as unsigned integers.

Likewise a GPU's memory passes it labelled as the CPU's. Such an array is only a description, and is never read.
"""

import ctypes
from typing import Any

import numpy as np

from ferrule._types import Array, element_type, numpy_type

CPU = (1, 0)
CUDA = 2
_UNSIGNED = 1
# DLPack's type codes, by ONNX's numbers: bfloat16 and the 8-bit floats.
_CODES = {16: 4, 17: 10, 18: 11, 19: 12, 20: 13, 24: 14}
_NUMBERS = {code: number for number, code in _CODES.items()}
# Where dl_tensor.dtype.code lies in DLManagedTensor and DLManagedTensorVersioned, by the capsule's name.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _type_code(capsule: object) -> ctypes.c_uint8:
    name = _capsule_name(capsule)
    if name not in _CODE_OFFSETS:
        raise TypeError("expected a DLPack capsule that has not been used")
    return ctypes.c_uint8.from_address(_capsule_pointer(capsule, name) + _CODE_OFFSETS[name])


def _device(capsule: object) -> "ctypes.Array[ctypes.c_int32]":
    """The type and the number, which lie before the rank and the type of the elements."""
    return (ctypes.c_int32 * 2).from_address(ctypes.addressof(_type_code(capsule)) - 12)


def _is_capsule(source: Any) -> bool:
    return type(source).__name__ == "PyCapsule"


def gpu_of(source: Any) -> int | None:
    """The number of the NVIDIA GPU that holds the tensor, if one does."""
    kind, number = _device(source) if _is_capsule(source) else getattr(source, "__dlpack_device__", lambda: CPU)()
    return int(number) if kind == CUDA else None


class _Relabelled:
    def __init__(self, source: Any, is_on_gpu: bool) -> None:
        self.source = source
        self.is_on_gpu = is_on_gpu
        self.is_capsule = _is_capsule(source)
        self.number: int | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source if self.is_capsule else self.source.__dlpack__(**options)
        code = _type_code(capsule)
        self.number = _NUMBERS.get(code.value)
        if self.number is not None:
            code.value = _UNSIGNED
        if self.is_on_gpu:
            _device(capsule)[:] = [*CPU]
        return capsule

    def __dlpack_device__(self) -> Any:
        # NumPy checks the device that a capsule names.
        return CPU if self.is_capsule or self.is_on_gpu else self.source.__dlpack_device__()


def from_dlpack(source: Any, is_on_gpu: bool = False) -> Array:
    """A view of an object that has `__dlpack__`, or of the capsule that this gives."""
    if isinstance(source, np.ndarray):
        return source
    relabelled = _Relabelled(source, is_on_gpu)
    array = np.from_dlpack(relabelled)
    return array if relabelled.number is None else array.view(numpy_type(relabelled.number))


def to_dlpack(array: Array, **options: Any) -> Any:
    code = _CODES.get(element_type(array.dtype))
    if code is None:
        return array.__dlpack__(**options)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**options)
    _type_code(capsule).value = code
    return capsule


def to_gpu_dlpack(description: Array, gpu: int, **options: Any) -> Any:
    """Whatever ferrule gives out is complete, so the consumer's stream has nothing to wait for."""
    if options.get("copy") or options.get("dl_device") not in (None, (CUDA, gpu)):
        raise BufferError("a tensor on a GPU can only be shared where it is: copy it with `numpy`")
    capsule = to_dlpack(description, max_version=options.get("max_version"))
    _device(capsule)[:] = [CUDA, gpu]
    return capsule
