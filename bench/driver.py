"""One runtime in a process of its own, which runs only while it is being asked something. See driver.cpp."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.models import ROOT
from bench.rows import Array, Feed
from onnx import helper


def default_build() -> Path:
    return Path(os.environ.get("FERRULE_BUILD") or ROOT / "build" / "dev")


def library_in(build: Path) -> Path:
    return build / "lib" / "ferrule" / "libonnxruntime.so.1"


def is_openvino(library: Path) -> bool:
    return library.name.startswith("libopenvino_c.")


def is_onnxruntime(library: Path) -> bool:
    """Whether it is that of the installed package."""
    return library.parent == Path(onnxruntime.__file__).parent / "capi"


class DriverError(Exception):
    """The runtime refused the model or ended. The driver has printed the cause."""


@dataclass(frozen=True)
class Job:
    """What a side is given."""

    program: Path
    model: Path
    feed: Feed
    threads: int
    # One of ferrule's. OpenVINO takes "exact" for float32, and the others for its own default.
    precision: str = "default"


@dataclass(frozen=True)
class Service:
    """What concurrent callers got. The percentiles are of a run's seconds."""

    runs_per_second: float
    median: float
    p99: float


class Driver:
    def __init__(self, library: Path, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._library, self._process = library, process
        self._requests, self._replies = process.stdin, process.stdout

    def _send(self, *words: object, payload: bytes = b"") -> None:
        self._requests.write(" ".join(map(str, words)).encode() + b"\n" + payload)
        self._requests.flush()

    def _receive(self) -> str:
        line = self._replies.readline()
        if not line:
            raise DriverError(f"{self._library} ended with status {self._process.wait()}")
        return line.decode().rstrip("\n")

    @contextlib.contextmanager
    def _awake(self) -> Iterator[None]:
        """An idle process is stopped, since ONNX Runtime's threads would spin on the other side's cores."""
        self._process.send_signal(signal.SIGCONT)
        yield
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def load(self, feed: Feed) -> float:
        """Gives the seconds from loading the library to the first result."""
        with self._awake():
            for name, array in feed.items():
                dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
                self._send("input", name, dtype, array.nbytes, array.ndim, *array.shape, payload=array.tobytes())
            self._send("load")
            return float(self._receive())

    def burst(self, seconds: float) -> float:
        """Runs for about that long, and at least once. Gives the seconds that a run took."""
        with self._awake():
            self._send("burst", seconds)
            return float(self._receive())

    def set_session_count(self, count: int) -> None:
        """Opens sessions and runs each once, or releases them."""
        with self._awake():
            self._send("sessions", count)
            self._receive()

    def serve(self, callers: int, seconds: float) -> Service:
        """That many threads, spread over the sessions, run without a pause for about that long."""
        with self._awake():
            self._send("callers", callers, seconds)
            return Service(*map(float, self._receive().split()))

    def outputs(self) -> list[Array]:
        with self._awake():
            self._send("outputs")
            return [self._receive_array() for _ in range(int(self._receive()))]

    def _receive_array(self) -> Array:
        dtype, *shape = map(int, self._receive().split())
        array = np.empty(shape, helper.tensor_dtype_to_np_dtype(dtype))
        self._send(array.nbytes)
        return np.frombuffer(self._replies.read(array.nbytes), array.dtype).reshape(shape)

    def end_profile(self) -> list[dict[str, Any]]:
        with self._awake():
            self._send("profile")
            events: list[dict[str, Any]] = json.loads(Path(self._receive()).read_text())
            return events

    def peak_memory(self) -> int:
        """The most bytes that have been resident."""
        return self._status("VmHWM") * 1024

    def resident_memory(self) -> int:
        return self._status("VmRSS") * 1024

    def thread_count(self) -> int:
        return self._status("Threads")

    def _status(self, field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())[0])


@contextlib.contextmanager
def start(library: Path, job: Job, profile_prefix: Path | None = None) -> Iterator[Driver]:
    program: list[str | Path] = [job.program]
    if is_openvino(library):
        program = [sys.executable, Path(__file__).with_name("openvino_driver.py")]
    command: list[str | Path] = [*program, library, job.model, str(job.threads), profile_prefix or ""]
    environment = os.environ | {"FERRULE_PRECISION": job.precision}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield Driver(library, process)
        finally:
            process.kill()
