"""The functions that ONNX Runtime's quantisation tools take from its native module. Each fills its caller's arrays."""

import functools
from typing import Any

import numpy as np

from ferrule._types import Array

# By bnb4's `quant_type`: FP4 and NF4.
_BNB4_LEVELS = (
    [sign * level / 12 for sign in (1, -1) for level in (0, 0.0625, 8, 12, 4, 6, 2, 3)],
    [
        *(-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0),
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
    ],
)


def _round(values: Array) -> Array:
    """Halves go away from zero."""
    whole = np.trunc(values)
    return np.asarray(whole + np.trunc(2 * (values - whole)))


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


def _padded(values: Array, multiple: int) -> Array:
    """With zeros, along the last axis."""
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % multiple)])


def _pack(codes: Array, bits: int) -> Array:
    """Along the last axis, the first code in the lowest bits."""
    groups = _padded(codes.astype(np.int16) & (1 << bits) - 1, 8 // bits).reshape(*codes.shape[:-1], -1, 8 // bits)
    return np.asarray((groups << np.arange(0, 8, bits, dtype=np.int16)).sum(-1), np.uint8)


def _blocks(weights: Array, block_size: int, columns: int, rows: int) -> Array:
    """[column, block, element]"""
    matrix = weights.reshape(-1, columns)[:rows].astype(np.float32)
    return _padded(matrix.T, block_size).reshape(columns, -1, block_size)


def _ranges(blocks: Array, bits: int, is_symmetric: bool) -> tuple[Array, Array]:
    """Each block's scale and unsigned zero point."""
    low, high = np.minimum(blocks.min(-1), 0), np.maximum(blocks.max(-1), 0)
    middle, top = np.float32(1 << bits - 1), np.float32((1 << bits) - 1)
    if is_symmetric:
        return np.where(high > -low, high, low) / -middle, np.full_like(low, middle)
    scales = (high - low) / top
    return scales, np.clip(_round(np.divide(-low, scales, out=np.zeros_like(low), where=scales != 0)), 0, top)


def _fill(target: Array, values: Array) -> None:
    target[...] = values.reshape(target.shape)


def _quantize_matmul(bits: int, packed: Array, weights: Array, scales: Array, zero_points: Array, *form: Any) -> None:
    block_size, columns, rows, is_symmetric = form
    blocks = _blocks(weights, block_size, columns, rows)
    steps, zeros = _ranges(blocks, bits, is_symmetric)
    _fill(scales, steps)
    stored = scales.astype(np.float32).reshape(steps.shape)
    codes = np.clip(_round(blocks * _reciprocal(stored)[..., None] + zeros[..., None]), 0, (1 << bits) - 1)
    codes.reshape(columns, -1)[:, rows:] = 0
    _fill(packed, _pack(codes, bits))
    if not is_symmetric:
        unused = [(0, 0), (0, -zeros.shape[1] % (8 // bits))]
        _fill(zero_points, _pack(np.pad(zeros, unused, constant_values=1 << bits - 1), bits))


def _quantize_qdq(bits: int, packed: Array, weights: Array, scales: Array, zero_points: Array, *form: Any) -> bool:
    """Says whether the codes are signed."""
    block_size, columns, rows, is_symmetric = form
    blocks = _blocks(weights, block_size, columns, rows)
    steps, zeros = _ranges(blocks, bits, is_symmetric)
    _fill(scales, steps.T)
    stored = scales.astype(np.float32).reshape(-1, columns).T
    codes = np.clip(_round(blocks * _reciprocal(stored)[..., None]) + zeros[..., None], 0, (1 << bits) - 1)
    if is_symmetric:
        codes -= 1 << bits - 1
    else:
        _fill(zero_points, _pack(zeros.T.ravel(), bits))
    _fill(packed, _pack(codes.reshape(columns, -1)[:, :rows].T.ravel(), bits))
    return bool(is_symmetric)


quantize_matmul_2bits = functools.partial(_quantize_matmul, 2)
quantize_matmul_4bits = functools.partial(_quantize_matmul, 4)
quantize_matmul_8bits = functools.partial(_quantize_matmul, 8)
quantize_qdq_matmul_4bits = functools.partial(_quantize_qdq, 4)


def quantize_matmul_bnb4(
    packed: Array, weights: Array, absmax: Array, block_size: int, quant_type: int, columns: int, rows: int
) -> None:
    blocks = _padded(weights.ravel()[: columns * rows].astype(np.float32), block_size).reshape(-1, block_size)
    largest = np.abs(blocks).max(-1)
    _fill(absmax, largest)
    values = (blocks * _reciprocal(largest)[:, None]).ravel()[: packed.size * 2]
    levels = np.array(_BNB4_LEVELS[quant_type], np.float32)
    is_fp4 = quant_type == 0
    order = np.argsort(levels[:8] if is_fp4 else levels)
    nearest = order[np.searchsorted((levels[order][1:] + levels[order][:-1]) / 2, np.abs(values) if is_fp4 else values)]
    codes = nearest + 8 * (values < 0) if is_fp4 else nearest
    _fill(packed, codes[::2] << 4 | codes[1::2])
