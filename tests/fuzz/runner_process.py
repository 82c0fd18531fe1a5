"""Talks to fuzz_runner (runner.cpp), and starts it again after a crash."""

import shutil
import subprocess
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import onnx
from onnx import helper, numpy_helper

# Graphs are tiny, so only a hang takes this long.
TIMEOUT_SECONDS = 300


class Operator(NamedTuple):
    domain: str
    name: str
    since: int
    is_random: bool
    attributes: tuple[str, ...]  # in the notation of docs/operators.md


class Verdict(NamedTuple):
    runs: list[str]  # "same", "rounding" or "refused"
    kernels: list[str]
    finding: str


class Crash(Exception):
    """The runner died or hung. Its folder still holds what it was given."""


def to_proto(value: Any) -> Any:
    if isinstance(value, list):
        return helper.make_sequence("", onnx.SequenceProto.TENSOR, list(map(to_proto, value)))
    return numpy_helper.from_dict(value) if isinstance(value, dict) else numpy_helper.from_array(value)


class RunnerProcess:
    def __init__(self, program: Path, scratch: Path):
        self.program, self.folder, self.log = program, scratch / "case", scratch / "stderr"
        self.process = None
        self.refusal = ""  # why the plain path last refused to evaluate

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        # LeakSanitizer reports when the process ends.
        if self.process and self._stop() != 0 and kind is None:
            raise Crash(self.log.read_text(errors="replace"))

    def operators(self) -> list[Operator]:
        rows = [line.split(",", 4) for line in self._ask("operators")]
        return [Operator(row[0], row[1], int(row[2]), row[3] == "1", tuple(row[4].split())) for row in rows]

    def recipe(self, seed: int) -> onnx.ModelProto:
        self.folder.mkdir(exist_ok=True)
        self._ask(f"recipe {seed} {self.folder}")
        return onnx.load(self.folder / "model.onnx")

    def evaluate(self, model: onnx.ModelProto, feed: dict[str, Any]) -> list[Any] | None:
        """The plain path's outputs, with None for those that are not tensors or lists of them. None if it refuses."""
        self._write(model, [feed])
        kinds = self._ask(f"evaluate {self.folder}")
        if kinds[0] == "refused":
            self.refusal = kinds[1]
            return None
        return [self._read(self.folder / f"output_{index}.pb", kind) for index, kind in enumerate(kinds)]

    def compare(self, model: onnx.ModelProto, feeds: list[dict[str, Any]]) -> Verdict:
        self._write(model, feeds)
        runs, kernels, finding = self._ask(f"compare {self.folder}")
        return Verdict(runs.split(), kernels.split("|") if kernels else [], finding)

    def _write(self, model, feeds):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        (self.folder / "model.onnx").write_bytes(model.SerializeToString())
        for number, feed in enumerate(feeds):
            data_set = self.folder / f"test_data_set_{number}"
            data_set.mkdir()
            for index, info in enumerate(model.graph.input):
                (data_set / f"input_{index}.pb").write_bytes(to_proto(feed[info.name]).SerializeToString())

    @staticmethod
    def _read(path, kind):
        if kind == "tensors":
            return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
        return np.array(numpy_helper.to_array(onnx.load_tensor(path))) if kind == "tensor" else None

    def _ask(self, request):
        if self.process is None:
            with self.log.open("w") as log:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
                self.process = subprocess.Popen([self.program], text=True, errors="replace", **pipes)
        watchdog = threading.Timer(TIMEOUT_SECONDS, self.process.kill)
        watchdog.start()
        try:
            print(request, file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
        finally:
            watchdog.cancel()
        if not answer:
            status = self._stop()
            raise Crash(f"the runner ended with status {status}\n{self.log.read_text(errors='replace')}")
        return answer.removesuffix("\n").split("\t")

    def _stop(self):
        process, self.process = self.process, None
        process.communicate()
        return process.returncode
