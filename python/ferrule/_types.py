"""ONNX's types, and NumPy's for the same elements."""

import enum
from typing import Any, NamedTuple

import numpy as np

from ferrule import errors

Array = np.ndarray[Any, np.dtype[Any]]
STRING = 8

# By ONNX's number: the name in ONNX, and the name in NumPy or ml_dtypes.
_ELEMENTS = {
    1: ("float", "float32"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    STRING: ("string", "object"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    14: ("complex64", "complex64"),
    15: ("complex128", "complex128"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
    27: ("float6e2m3", "float6_e2m3fn"),
    28: ("float6e3m2", "float6_e3m2fn"),
}
_FIRST_IN_ML_DTYPES = 16
_NUMBERS = {numpy_name: number for number, (_, numpy_name) in _ELEMENTS.items()}


def numpy_type(number: int) -> np.dtype[Any]:
    if number not in _ELEMENTS:
        raise errors.InvalidArgument._because(f"{number} names no element type")
    name = _ELEMENTS[number][1]
    if number < _FIRST_IN_ML_DTYPES:
        return np.dtype(name)
    try:
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))  # type: ignore[no-any-return]
    except (ImportError, AttributeError):
        raise errors.NotImplemented._because(f"NumPy has no {name}: run `pip install -U ml_dtypes`") from None


def element_type(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "USTO":
        return STRING
    if dtype.name not in _NUMBERS:
        raise errors.InvalidArgument._because(f"ONNX has no element type for NumPy's {dtype}")
    return _NUMBERS[dtype.name]


def element_name(number: int) -> str:
    return _ELEMENTS[number][0] if number in _ELEMENTS else "undefined"


class Kind(enum.Enum):
    """As in include/ferrule/type.h."""

    UNKNOWN = 0
    TENSOR = 1
    SEQUENCE = 2
    MAP = 3
    OPTIONAL = 4
    SPARSE_TENSOR = 5


class Type(NamedTuple):
    """What a model declares for an input or an output."""

    kind: Kind = Kind.UNKNOWN
    number: int = 0  # a tensor's element type, or a map's key type
    shape: list[int | str | None] | None = None  # None where even the rank is unknown
    content: "Type | None" = None  # of a sequence, an optional, or a map's values

    @staticmethod
    def from_engine(described: Any) -> "Type":
        if described is None:
            return Type()
        kind, number, shape, content = described
        return Type(Kind(kind), number, shape, Type.from_engine(content))

    def unwrapped(self) -> "Type":
        """The type of an optional's content, or this type."""
        return self.content if self.kind is Kind.OPTIONAL and self.content else self

    def __str__(self) -> str:
        element = element_name(self.number)
        return {
            Kind.UNKNOWN: "undefined",
            Kind.TENSOR: f"tensor({element})",
            Kind.SEQUENCE: f"seq({self.content})",
            Kind.MAP: f"map({element},{self.content})",
            Kind.OPTIONAL: f"optional({self.content})",
            Kind.SPARSE_TENSOR: f"sparse_tensor({element})",
        }[self.kind]


class NodeArg:
    """An input or an output of a model."""

    def __init__(self, name: str, declared: Type) -> None:
        self._name = name
        self._type = declared

    @property
    def name(self) -> str:
        return self._name

    @property
    def type(self) -> str:
        """Such as "tensor(float)" or "seq(map(string,tensor(float)))"."""
        return str(self._type)

    @property
    def shape(self) -> list[Any]:
        """A number, a name or None for each axis. Empty for a scalar, an unknown rank, a sequence or a map."""
        return list(self._type.unwrapped().shape or [])

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"
