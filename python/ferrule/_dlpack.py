"""DLPack, by way of NumPy. NumPy refuses the types of ml_dtypes, so these pass it labelled as unsigned integers."""

import ctypes
from typing import Any

import numpy as np

from ferrule._types import Array, element_type, numpy_type

CPU = (1, 0)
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


class _Relabelled:
    def __init__(self, source: Any) -> None:
        self.source = source
        self.is_capsule = type(source).__name__ == "PyCapsule"
        self.number: int | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source if self.is_capsule else self.source.__dlpack__(**options)
        code = _type_code(capsule)
        self.number = _NUMBERS.get(code.value)
        if self.number is not None:
            code.value = _UNSIGNED
        return capsule

    def __dlpack_device__(self) -> Any:
        # NumPy checks the device that a capsule names.
        return CPU if self.is_capsule else self.source.__dlpack_device__()


def from_dlpack(source: Any) -> Array:
    """A view of an object that has `__dlpack__`, or of the capsule that this gives."""
    if isinstance(source, np.ndarray):
        return source
    relabelled = _Relabelled(source)
    array = np.from_dlpack(relabelled)
    return array if relabelled.number is None else array.view(numpy_type(relabelled.number))


def to_dlpack(array: Array, **options: Any) -> Any:
    code = _CODES.get(element_type(array.dtype))
    if code is None:
        return array.__dlpack__(**options)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**options)
    _type_code(capsule).value = code
    return capsule
