"""How far two sets of outputs are apart. The benchmark and tests/models share these measures."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.rows import Array, Feed


def reference_session(model: Path | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    # Without this, ONNX Runtime's integer products saturate on x86 CPUs that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options)


def _worst(found: Sequence[Array], expected: Sequence[Array], norm: Callable[[Array], Any]) -> float:
    if [(array.dtype, array.shape) for array in found] != [(array.dtype, array.shape) for array in expected]:
        return np.inf
    pairs = [(a.astype(np.float64), b.astype(np.float64)) for a, b in zip(found, expected, strict=True) if b.size]
    # Unlike Python's max, NumPy's keeps a NaN.
    return float(np.max([norm(a - b) / max(norm(b), 1e-30) for a, b in pairs]))


def relative_error(found: Sequence[Array], expected: Sequence[Array]) -> float:
    """The largest difference over the largest expected magnitude, in the worst output."""
    return _worst(found, expected, lambda array: np.abs(array).max())


def mean_error(found: Sequence[Array], expected: Sequence[Array]) -> float:
    """The root mean square of the differences over that of the expected values, in the worst output."""
    return _worst(found, expected, np.linalg.norm)


def quantized_error(found: Sequence[Array], model: Path, float_model: Path, feed: Feed) -> tuple[float, float]:
    """The distance from ONNX Runtime's result, and that result's from the float model's: the quantisation noise.

    One last-bit difference can flip a rounding, and that spreads through later layers. So both are root mean squares.
    """
    expected = reference_session(model).run(None, feed)
    exact = reference_session(float_model).run(None, feed)
    return mean_error(found, expected), mean_error(expected, exact)
