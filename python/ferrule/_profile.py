import datetime
import json
import os
import threading
import time
from typing import Any

# As many as ONNX Runtime keeps. A profile that is never ended must not fill the memory.
_MAX_EVENTS = 1_000_000


class Profile:
    """Events in Chrome's trace format, under the names that ONNX Runtime's profiles use."""

    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._origin = time.monotonic_ns()
        self._path = f"{prefix}_{datetime.datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        self._events: list[dict[str, Any]] = []

    def add_span(self, name: str, start: int) -> None:
        """From `start`, on the monotonic clock, until now."""
        self._add("Session", name, start, time.monotonic_ns() - start, {})

    def add_step(self, node: str, op: str, kernel: str, start: int, duration: int) -> None:
        details = {"op_name": op, "provider": "CPUExecutionProvider", "kernel": kernel}
        self._add("Node", f"{node or op}_kernel_time", start, duration, details)

    def save(self) -> str:
        draft = f"{self._path}.part"
        with open(draft, "w", encoding="utf-8") as file:
            json.dump(list(self._events), file)
        os.replace(draft, self._path)
        return self._path

    def _add(self, category: str, name: str, start: int, duration: int, details: dict[str, str]) -> None:
        if len(self._events) < _MAX_EVENTS:
            times = {"ts": (start - self._origin) / 1000, "dur": duration / 1000}
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            self._events.append({"cat": category, "name": name, "ph": "X", **times, **place, "args": details})
