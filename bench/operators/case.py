"""The words in which a case is written: one node, with inputs of a realistic size."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bench.rows import Array

COMMON_TYPES = ("float32", "float16", "float64", "int64", "int32", "uint8", "int8", "bool")
FLOATS = COMMON_TYPES[:3]
BYTES = ("uint8", "int8")
# One of each size, for operators that only move elements.
SIZES = ("float32", "float16", "int64", "uint8")

# The activations of a CNN's early layer, and of a transformer.
IMAGE = (1, 64, 56, 56)
TOKENS = (2, 128, 768)


@dataclass(frozen=True)
class Operand:
    # Takes the row's type and the operand's position.
    make: Callable[[str, int], Any]
    has_row_type: bool = False
    is_constant: bool = False


@dataclass(frozen=True)
class Case:
    operator: str
    variant: str
    inputs: Sequence[Operand | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    # Unset, an operator's first case has every common type, and its others have float32.
    types: Sequence[str] | None = None
    # How far whole numbers may differ, where they come from rounding floats.
    slack: int = 0
    is_random: bool = False


def case(
    operator: str,
    variant: str,
    *inputs: Operand | None,
    outputs: int = 1,
    types: Sequence[str] | None = None,
    slack: int = 0,
    is_random: bool = False,
    **attributes: Any,
) -> Case:
    """An operator outside ai.onnx and ai.onnx.ml is named with its domain, as in com.microsoft.Gelu."""
    return Case(operator, variant, inputs, attributes, outputs, types, slack, is_random)


@functools.lru_cache(maxsize=64)
def _numbers(count: int, dtype: str, low: float, high: float, seed: int) -> Array:
    random = np.random.default_rng(seed)
    if dtype == "bool":
        return random.random(count, np.float32) < 0.5
    if np.dtype(dtype).kind == "f":
        return (random.random(count, np.float32) * (high - low) + low).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(max(math.ceil(low), limits.min), min(int(high), limits.max), count, dtype, endpoint=True)


def fed(*shape: int, low: float = -4, high: float = 4, dtype: str | None = None) -> Operand:
    """Uniform random numbers, of the row's type unless one is given."""

    def make(row_type: str, position: int) -> Array:
        return _numbers(math.prod(shape), dtype or row_type, low, high, position).reshape(shape)

    return Operand(make, has_row_type=dtype is None)


def constant(operand: Operand) -> Operand:
    return replace(operand, is_constant=True)


def small(*shape: int, dtype: str | None = None) -> Operand:
    """Of the size of trained weights."""
    return fed(*shape, low=-0.1, high=0.1, dtype=dtype)


def weights(*shape: int, dtype: str | None = None) -> Operand:
    return constant(small(*shape, dtype=dtype))


def positive(*shape: int) -> Operand:
    return fed(*shape, low=0.5, high=9)


def indices(size: int, *shape: int, dtype: str = "int64") -> Operand:
    return fed(*shape, low=0, high=size - 1, dtype=dtype)


def quantized(*shape: int, dtype: str | None = None) -> Operand:
    """Without VNNI, ONNX Runtime's sums saturate on bytes that fill their range."""
    return fed(*shape, low=-63, high=127 if dtype is None else 63, dtype=dtype)


def given(value: Any, dtype: str | None = None) -> Operand:
    """A constant, of the row's type unless one is given."""
    return Operand(lambda row_type, _: np.array(value, dtype or row_type), dtype is None, is_constant=True)


def ints(*values: int) -> Operand:
    return given(values, "int64")


def computed(make: Callable[[np.random.Generator], Any]) -> Operand:
    """A fed value that needs more care than a range: an array, a list of arrays or a dictionary."""
    return Operand(lambda _, position: make(np.random.default_rng(position)))
