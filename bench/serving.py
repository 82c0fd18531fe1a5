"""Throughput and tail latency with many callers at once: `python -m bench --callers N`.

The candidate runs with its default threads. The baseline is measured both with one thread for a run and with one for
each core, and gets the better of the two in each figure.
"""

import contextlib
import dataclasses
import statistics
from pathlib import Path
from typing import Any

from bench import driver
from bench.driver import Driver, Job, Service

SECONDS = 2.0
WARM_UP_SECONDS = 0.3
MOST_SESSIONS = 4


def sample(sides: list[Driver], callers: int, rounds: int) -> list[list[Service]]:
    """For each side, a sample from each round. The sides take turns to go first."""
    samples: list[list[Service]] = [[] for _ in sides]
    for index in range(rounds * len(sides)):
        side = (index + index // len(sides)) % len(sides)
        sides[side].serve(callers, WARM_UP_SECONDS)
        samples[side].append(sides[side].serve(callers, SECONDS))
    return samples


def summarize(samples: list[list[Service]]) -> dict[str, dict[str, float]]:
    """The last side is the candidate. A ratio above 1 favours it."""
    *rates, rate = (statistics.median(one.runs_per_second for one in side) for side in samples)
    *tails, tail = (statistics.median(one.p99 for one in side) for side in samples)
    return {
        "runs_per_second": {"baseline": max(rates), "candidate": rate, "ratio": rate / max(rates)},
        "p99_seconds": {"baseline": min(tails), "candidate": tail, "ratio": min(tails) / tail},
    }


def compare(libraries: list[Path], job: Job, caller_counts: list[int], rounds: int) -> list[dict[str, Any]]:
    """A result for each count of callers, on one session and on several. `job.threads` is the count of cores."""
    baseline, candidate = libraries
    settings = [*((baseline, threads) for threads in sorted({1, job.threads})), (candidate, 0)]
    results: list[dict[str, Any]] = []
    with contextlib.ExitStack() as stack:
        sides = [
            stack.enter_context(driver.start(library, dataclasses.replace(job, threads=threads)))
            for library, threads in settings
        ]
        for side in sides:
            side.load(job.feed)
        for callers in caller_counts:
            for sessions in sorted({1, min(callers, MOST_SESSIONS)}):
                for side in sides:
                    side.set_session_count(sessions)
                results.append({"callers": callers, "sessions": sessions, **summarize(sample(sides, callers, rounds))})
    return results
