"""Times libraries side by side. docs/performance.md gives the reasons for the method."""

import math
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import driver
from bench.driver import Driver, Job

BURST_SECONDS = 0.05
STARTUP_ROUNDS = 5


@dataclass(frozen=True)
class Paired:
    """Medians over the rounds. A ratio above 1 favours the candidate."""

    baseline: float
    candidate: float
    ratio: float
    ratio_quartiles: tuple[float, float]

    @staticmethod
    def of(samples: list[list[float]]) -> "Paired":
        baseline, candidate = np.array(samples).T
        low, median, high = map(float, np.percentile(baseline / candidate, [25, 50, 75]))
        return Paired(float(np.median(baseline)), float(np.median(candidate)), median, (low, high))


def pin_to_cores(count: int) -> list[int]:
    """Pins this process, and so the drivers, to the last CPUs allowed. Hyperthreads of one core come last."""

    def place_in_core(cpu: int) -> int:
        first = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
        return 0 if int(first.replace("-", ",").split(",")[0]) == cpu else 1

    cpus = sorted(os.sched_getaffinity(0), key=lambda cpu: (place_in_core(cpu), -cpu))[:count]
    os.sched_setaffinity(0, cpus)
    return cpus


def alternate(rounds: int, sample: Callable[[int], float], sides: int = 2) -> list[list[float]]:
    """Samples each side in each round. They take turns to go first."""
    samples = [[0.0] * sides for _ in range(rounds)]
    for index, values in enumerate(samples):
        for turn in range(sides):
            side = (index + turn) % sides
            values[side] = sample(side)
    return samples


def time_bursts(sides: list[Driver], rounds: int, most_seconds: float = math.inf) -> list[list[float]]:
    """The seconds of a run, for each round and side. There are fewer rounds if they would take too long."""
    first = [side.burst(BURST_SECONDS) for side in sides]
    rounds = max(1, int(min(rounds, most_seconds / sum(max(seconds, BURST_SECONDS) for seconds in first))))
    # Another side's burst has emptied the caches, which matters only to runs that are shorter than a burst.
    warm_up = min(first) < BURST_SECONDS

    def sample(side: int) -> float:
        if warm_up:
            sides[side].burst(BURST_SECONDS / 10)
        return sides[side].burst(BURST_SECONDS)

    return alternate(rounds, sample, len(sides))


def start_once(library: Path, job: Job) -> tuple[float, int]:
    """Seconds from loading the library to the first result, and peak bytes, in a fresh process."""
    with driver.start(library, job) as fresh:
        seconds = fresh.load(job.feed)
        # A runtime may still change its memory plan in the second run.
        fresh.burst(0)
        return seconds, fresh.peak_memory()


def startup(libraries: list[Path], job: Job) -> tuple[Paired, Paired]:
    peaks: list[list[float]] = [[], []]

    def sample(side: int) -> float:
        seconds, peak = start_once(libraries[side], job)
        peaks[side].append(peak)
        return seconds

    seconds = Paired.of(alternate(STARTUP_ROUNDS, sample))
    return seconds, Paired.of([list(pair) for pair in zip(*peaks, strict=True)])


def plain_share(library: Path, job: Job) -> float | None:
    """The share of the steps' time that plain kernels take. None for a library whose profile names no kernels."""
    with tempfile.TemporaryDirectory() as folder, driver.start(library, job, Path(folder) / "profile") as profiled:
        profiled.load(job.feed)
        profiled.burst(BURST_SECONDS)
        events = profiled.end_profile()
    # The first run also pays for fresh pages.
    first_run = min((event for event in events if event["name"] == "model_run"), key=lambda event: event["ts"])
    steady = first_run["ts"] + first_run["dur"]
    steps = [event for event in events if "kernel" in event.get("args", {}) and event["ts"] >= steady]
    total = sum(step["dur"] for step in steps)
    return sum(step["dur"] for step in steps if step["args"]["kernel"] == "plain") / total if total else None
