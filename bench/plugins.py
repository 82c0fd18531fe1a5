"""Times providers' plug-ins under ferrule and under ONNX Runtime: python -m bench.plugins [LIBRARY...]"""

import importlib
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from bench import models

PLUGINS = ("openvino", "webgpu")
ROUNDS = 5
# They move no elements. The runtimes differ in whose they call them.
FREE_OPERATORS = {"If", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze"}


class Row(NamedTuple):
    model: str
    length: int

    def __str__(self) -> str:
        return f"{self.model}-{self.length}"


ROWS = [Row("minilm", 16), Row("minilm", 64), Row("mobilenetv2", 224), Row("silero-v6", 576)]


class Outcome(NamedTuple):
    output: list[float]
    on_device: int
    on_cpu: int
    seconds: float


def software_gpu() -> dict[str, str]:
    """The environment in which WebGPU's plug-in takes Mesa's software Vulkan."""
    drivers = os.environ.get("VK_DRIVER_FILES") or str(models.ROOT / "build/lavapipe/share/vulkan/icd.d")
    return {"VK_DRIVER_FILES": drivers, "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}


def _input(declared: Any, length: int, random: np.random.Generator) -> Any:
    free = iter([1, length])
    shape = [size if isinstance(size, int) else next(free) for size in declared.shape]
    if declared.type == "tensor(float)":
        return random.random(shape, np.float32)
    return np.full(shape, 1 if shape else 16000)


def _run(runtime: str, library: str, row: Row, seconds: float) -> Outcome | None:
    ort = importlib.import_module(runtime)
    ort.set_default_logger_severity(3)
    ort.register_execution_provider_library("PlugIn", library)
    devices = [device for device in ort.get_ep_devices() if "library_path" in device.ep_metadata]
    if not devices:
        return None
    options = ort.SessionOptions()
    options.add_provider_for_devices(devices[:1], {})
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = ort.InferenceSession(str(models.fetch(row.model)), options)
    parts = session.get_provider_graph_assignment_info()
    owners = [part.ep_name for part in parts for node in part.get_nodes() if node.op_type not in FREE_OPERATORS]

    random = np.random.default_rng(0)
    feed = {declared.name: _input(declared, row.length, random) for declared in session.get_inputs()}
    output, least = session.run(None, feed)[0], float("inf")
    for_long = time.perf_counter() + seconds
    while (start := time.perf_counter()) < for_long:
        session.run(None, feed)
        least = min(least, time.perf_counter() - start)
    return Outcome(
        output.ravel().tolist(), owners.count(devices[0].ep_name), owners.count("CPUExecutionProvider"), least
    )


def run_apart(runtime: str, library: str, row: Row, seconds: float = 0) -> Outcome | None:
    """In a new process, since a plug-in keeps the table of the runtime that loads it. None where it has no device."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, runtime, library, row, seconds).result()


def _compare(library: str, row: Row) -> str:
    rounds = [[run_apart(runtime, library, row, 1) for runtime in ("ferrule", "onnxruntime")] for _ in range(ROUNDS)]
    pairs = [(ours, theirs) for ours, theirs in rounds if ours and theirs]
    if not pairs:
        return "no device"
    speed = np.median([theirs.seconds / ours.seconds for ours, theirs in pairs])
    ours, theirs = pairs[0]
    return f"{ours.seconds * 1e3:.2f} ms, {speed:.2f}x; {ours.on_cpu} nodes on the CPU, against {theirs.on_cpu}"


def main() -> None:
    os.environ.update(software_gpu())
    installed = (importlib.import_module(f"onnxruntime_ep_{name}").get_library_path() for name in PLUGINS)
    for library in sys.argv[1:] or installed:
        for row in ROWS:
            try:
                found = _compare(library, row)
            except Exception as error:
                found = f"fails: {str(error).splitlines()[0]}"
            print(f"{os.path.basename(library)} {row}: {found}", flush=True)


if __name__ == "__main__":
    main()
