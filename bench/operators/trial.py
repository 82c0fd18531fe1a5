"""Runs one row on both runtimes, through their Python packages."""

import functools
import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ferrule
import numpy as np
import onnxruntime

from bench.operators.case import Case
from bench.operators.table import Row, model_and_feed

# The largest difference allowed, over the largest expected magnitude. ONNX Runtime computes some float64 operators
# with float32 constants, and some float16 ones with float16 sums.
TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-4}
# These quantise floats as they run, where a last bit can flip a rounding.
REQUANTIZING_TOLERANCE = 1e-2
BURST_SECONDS = 0.004


class RefusedError(Exception):
    """ONNX Runtime does not take the row."""


@dataclass(frozen=True)
class Outcome:
    row: str
    dtype: str
    baseline_seconds: float
    candidate_seconds: float
    kernels: list[str]
    agrees: bool

    @property
    def speed(self) -> float:
        return self.baseline_seconds / self.candidate_seconds


def agree(found: Any, expected: Any, case: Case) -> bool:
    if isinstance(expected, dict):
        return bool(found == expected)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(agree(*pair, case) for pair in zip(found, expected, strict=True))
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return False
    if case.is_random or np.array_equal(found, expected):
        return True
    if expected.dtype.kind != "f":
        return expected.dtype.kind in "iu" and bool(np.abs(found.astype(np.int64) - expected).max() <= case.slack)
    tolerance = REQUANTIZING_TOLERANCE if ".DynamicQuantize" in case.operator else TOLERANCES[expected.dtype.name]
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return np.allclose(found.astype(float), expected.astype(float), rtol=0, atol=tolerance * scale, equal_nan=True)


def open_session(runtime: Any, model: bytes, threads: int, profile_prefix: str = "") -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if profile_prefix:
        options.enable_profiling, options.profile_file_prefix = True, profile_prefix
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def kernels_of(model: bytes, feed: dict[str, Any]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        session = open_session(ferrule, model, 1, f"{folder}/profile")
        session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_text())
    return list(dict.fromkeys(event["args"]["kernel"] for event in events if "kernel" in event.get("args", {})))


def wait_for_idle_threads() -> None:
    """A runtime's threads spin after a run, on the cores that the other one is about to need."""
    while True:
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def fastest_of_burst(session: Any, feed: dict[str, Any], clock: Callable[[], float]) -> float:
    times: list[float] = []
    end = clock() + BURST_SECONDS
    while not times or clock() < end:
        start = clock()
        session.run(None, feed)
        times.append(clock() - start)
    return min(times)


def try_row(row: Row, threads: int, rounds: int) -> Outcome:
    model, feed = model_and_feed(row)
    return Outcome(row.name, row.dtype, *compare(model, feed, threads, rounds, functools.partial(agree, case=row.case)))


def compare(
    model: bytes, feed: dict[str, Any], threads: int, rounds: int, agrees: Callable[[Any, Any], bool]
) -> tuple[float, float, list[str], bool]:
    """The rest of an Outcome. The sides take turns, and each keeps its least time, which others disturb least."""
    try:
        baseline = open_session(onnxruntime, model, threads)
        expected = baseline.run(None, feed)
    except Exception as error:  # its exceptions have no common base
        raise RefusedError(str(error)) from error
    candidate = open_session(ferrule, model, threads)
    is_right = agrees(candidate.run(None, feed), expected)
    least = [np.inf, np.inf]
    for _ in range(rounds):
        for side, session in enumerate((baseline, candidate)):
            if threads > 1:
                wait_for_idle_threads()
            # A long run may lose its core, which the thread's own clock leaves out. That clock is slow to read.
            clock = time.thread_time if threads == 1 and least[side] > 1e-4 else time.perf_counter
            least[side] = min(least[side], fastest_of_burst(session, feed, clock))
    return least[0], least[1], kernels_of(model, feed), is_right
