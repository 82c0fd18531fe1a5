"""Builds valid graphs from the operator table, and compares the optimised path with the plain one on each.

It goes on past a finding. Each finding is printed with its seed, and its model and inputs are saved.
"""

import argparse
import collections
import itertools
import os
import secrets
import shutil
import sys
import tempfile
import time
from pathlib import Path

from drawers import DRAWERS
from graph_generator import GraphGenerator
from runner_process import Crash, RunnerProcess


class Campaign:
    def __init__(self, runner: RunnerProcess, findings_folder: Path):
        self.runner, self.findings_folder = runner, findings_folder
        self.table = runner.operators()
        self.drawable = [operator for operator in self.table if operator[:2] in DRAWERS]
        self.graphs = 0
        self.runs: collections.Counter[str] = collections.Counter()
        self.reached: set[tuple[str, str]] = set()
        self.kernels: set[str] = set()
        self.findings: dict[int, str] = {}

    def try_seed(self, seed: int) -> None:
        self.graphs += 1
        try:
            graph = GraphGenerator(seed, self.drawable, self.runner)
            verdict = self.runner.compare(graph.model, graph.feeds)
        except Crash as crash:
            return self.report(seed, str(crash))
        self.runs.update(verdict.runs)
        self.kernels.update(verdict.kernels)
        if verdict.runs[:1] != ["refused"]:
            self.reached.update(operator[:2] for operator in graph.operators)
        if verdict.finding:
            self.report(seed, verdict.finding)

    def report(self, seed: int, finding: str) -> None:
        self.findings[seed] = finding
        saved = self.findings_folder / f"seed-{seed}"
        shutil.rmtree(saved, ignore_errors=True)
        shutil.copytree(self.runner.folder, saved)
        print(f"seed {seed}: {finding}\n  saved in {saved}; repeat it with --seed {seed} --graphs 1", flush=True)

    def never_reached(self) -> list[str]:
        return sorted(".".join(filter(None, name)) for name in {operator[:2] for operator in self.table} - self.reached)

    def summary(self) -> str:
        runs = ", ".join(f"{count} {outcome}" for outcome, count in self.runs.most_common())
        return (
            f"{self.graphs} graphs, {len(self.findings)} findings; runs: {runs}\n"
            f"{len(self.reached)} operators reached; never reached: {', '.join(self.never_reached()) or 'none'}\n"
            f"kernels: {' | '.join(sorted(self.kernels))}"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path, help="the fuzz_runner program")
    parser.add_argument("--seed", type=int, help="that of the first graph; by default a random one")
    parser.add_argument("--seconds", type=float, default=60, help="stop after this long")
    parser.add_argument("--graphs", type=int, help="stop after this many")
    parser.add_argument("--findings", type=Path, default=Path("build/findings"), help="where findings are saved")
    options = parser.parse_args()

    first = secrets.randbelow(10**9) if options.seed is None else options.seed
    print(f"Fuzzing from seed {first}", flush=True)
    start = last_note = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, RunnerProcess(options.runner, Path(scratch)) as runner:
        campaign = Campaign(runner, options.findings)
        for seed in itertools.islice(itertools.count(first), options.graphs):
            campaign.try_seed(seed)
            if (now := time.monotonic()) - start > options.seconds:
                break
            if now - last_note > 60:
                last_note = now
                print(f"{now - start:.0f} s: {campaign.graphs} graphs, {len(campaign.findings)} findings", flush=True)
        print(campaign.summary(), flush=True)
    print(f"{time.monotonic() - start:.0f} s on the clock, {sum(os.times()[:4]):.0f} s of CPU time")
    return 1 if campaign.findings else 0


if __name__ == "__main__":
    sys.exit(main())
