"""Brings what users feed to the plain forms that the engine takes (see src/values.h)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ferrule import _core, _dlpack, errors
from ferrule._ort_value import OrtValue, Packed
from ferrule._types import STRING, Array, Kind, Type, element_type, numpy_type


def to_input(declared: Mapping[str, Type], name: str, value: Any) -> Any:
    if name not in declared:
        return None  # the engine reports the name, and lists the right ones
    try:
        return _to_value(value, declared[name])
    except errors.NotImplemented:
        raise
    except (ValueError, TypeError, OverflowError, BufferError, RuntimeError) as error:
        cause = str(error).rpartition("INVALID_ARGUMENT : ")[2]
        raise errors.InvalidArgument._because(f"input {name!r} cannot be read as {declared[name]}: {cause}") from error


def _to_value(value: Any, declared: Type) -> Any:
    if isinstance(value, OrtValue):
        value = value._value
    if value is None or isinstance(value, Packed | _core.DeviceTensor):
        return value
    declared = declared.unwrapped()
    content = declared.content or Type()
    if declared.kind is Kind.SEQUENCE:
        if not isinstance(value, list | tuple):
            raise TypeError(f"expected a list, found {type(value).__name__}")
        return [_to_value(item, content) for item in value]
    if declared.kind is Kind.MAP:
        # Converters of scikit-learn's DictVectorizer feed a list of one dict.
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if not isinstance(value, Mapping):
            raise TypeError(f"expected a dict, found {type(value).__name__}")
        return _from_python(list(value), declared.number), _from_python(list(value.values()), content.number)
    return _to_tensor(value, declared.number)


def _to_tensor(value: Any, number: int) -> Array:
    """What has an element type of its own keeps it. Python's lists and numbers take the declared one."""
    if hasattr(value, "__dlpack__"):
        array = _dlpack.from_dlpack(value)
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
    else:
        array = _from_python(value, number)
    element_type(array.dtype)
    return array


def _from_python(value: Any, number: int) -> Array:
    if number == STRING:
        strings = np.array(value, dtype=object)
        for item in strings.flat:
            if not isinstance(item, str | bytes):
                raise TypeError(f"expected strings, in lists of equal length, found {type(item).__name__}")
        return strings
    found = np.array(value)
    if found.dtype.kind in "USO":
        raise TypeError("expected numbers that fit 64 bits, in lists of equal length")
    if number == 0:
        return found
    dtype = numpy_type(number)
    if dtype.kind not in "iub" or dtype == found.dtype:
        return found.astype(dtype)
    # From `value`, since NumPy reads a mixture of small and very large integers as floats.
    with np.errstate(invalid="ignore"):
        converted = np.array(value, dtype)
    if not np.array_equal(converted, found):
        raise ValueError(f"{found[converted != found].flat[0]} is no {dtype}")
    return converted
