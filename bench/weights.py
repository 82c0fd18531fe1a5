"""How much memory weights take: `python -m bench.weights [CASE...]`. It exits with 1 if a case misses its target.

Each measurement is made in a new process, and counts what that process gains over its size just before the load.
It reads /proc, so it needs Linux.
"""

import argparse
import multiprocessing
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import ferrule
import numpy as np

import onnx
from bench import models
from bench.rows import Feed, sentence
from onnx import TensorProto, helper, numpy_helper

MEGABYTE = 1 << 20
SIDE = 4096


@dataclass(frozen=True)
class Growth:
    """In bytes: once the sessions have loaded and run, and at the worst moment until then."""

    idle: int
    peak: int


@dataclass(frozen=True)
class Figure:
    what: str
    size: int
    yardstick: int
    target: float


def status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def load_and_run(path: Path, feed: Feed, count: int) -> Growth:
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status_bytes("VmRSS")
    sessions = [ferrule.InferenceSession(path) for _ in range(count)]
    for session in sessions:
        session.run(None, feed)
    return Growth(status_bytes("VmRSS") - before, status_bytes("VmHWM") - before)


def growth(path: Path, feed: Feed, count: int = 1) -> Growth:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(load_and_run, path, feed, count).result()


def save_products(
    path: Path, weights: list[str], constants: list[TensorProto], nodes: list[onnx.NodeProto], dtype: type[np.generic]
) -> Feed:
    """Saves `nodes` and then a chain of MatMuls with the square matrices that `weights` names. Gives its input."""
    values = ["x", *(f"product{index}" for index in range(len(weights)))]
    chain = [helper.make_node("MatMul", [values[i], name], [values[i + 1]]) for i, name in enumerate(weights)]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    first, last = (helper.make_tensor_value_info(name, element, [1, SIDE]) for name in (values[0], values[-1]))
    graph = helper.make_graph(nodes + chain, "products", [first], [last], constants)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), path)
    return {"x": np.ones((1, SIDE), dtype)}


def many_sessions(_folder: Path) -> list[Figure]:
    path, feed = models.fetch("minilm"), sentence(16)(np.random.default_rng(0), 1)
    one, twenty = growth(path, feed), growth(path, feed, 20)
    return [
        Figure("20 sessions of MiniLM, over one", twenty.idle, one.idle, 2),
        Figure("The same at their peaks", twenty.peak, one.peak, 2),
    ]


def repeated_float16(folder: Path) -> list[Figure]:
    path = folder / "repeated.onnx"
    weight = (np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32) / SIDE**0.5).astype(np.float16)
    feed = save_products(path, 24 * ["w"], [numpy_helper.from_array(weight, "w")], [], np.float16)
    return [Figure("A float16 weight used 24 times, over its file", growth(path, feed).idle, path.stat().st_size, 1.5)]


def int4_qdq(folder: Path) -> list[Figure]:
    path, random, block = folder / "int4.onnx", np.random.default_rng(0), 32
    names = [f"w{layer}" for layer in range(4)]
    constants, nodes = [], []
    for name in names:
        codes = helper.make_tensor(f"{name}.codes", TensorProto.INT4, [SIDE, SIDE], random.bytes(SIDE**2 // 2), True)
        scales = numpy_helper.from_array(random.random((SIDE // block, SIDE), np.float32) / 200, f"{name}.scales")
        constants += [codes, scales]
        nodes.append(helper.make_node("DequantizeLinear", [codes.name, scales.name], [name], axis=0, block_size=block))
    feed = save_products(path, names, constants, nodes, np.float32)
    return [Figure("An int4 QDQ model, over its file", growth(path, feed).idle, path.stat().st_size, 1.5)]


def external(folder: Path) -> list[Figure]:
    path, data, random = folder / "external.onnx", folder / "external.data", np.random.default_rng(0)
    constants = []
    with data.open("wb") as file:
        for layer in range(32):
            constant = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[SIDE, SIDE])
            constant.data_location = TensorProto.EXTERNAL
            constant.external_data.add(key="location", value=data.name)
            constant.external_data.add(key="offset", value=str(file.tell()))
            constants.append(constant)
            file.write(((random.random((SIDE, SIDE), np.float32) - 0.5) / 20).tobytes())
    feed = save_products(path, [constant.name for constant in constants], constants, [], np.float32)
    return [
        Figure("The peak of 2 GB of external weights, over them", growth(path, feed).peak, data.stat().st_size, 1.15)
    ]


CASES: dict[str, Callable[[Path], list[Figure]]] = {
    "sessions": many_sessions,
    "float16": repeated_float16,
    "int4": int4_qdq,
    "external": external,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.weights", description="Measure the memory of weights.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; by default all")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    has_missed = False
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for figure in CASES[name](Path(folder)):
                ratio = figure.size / figure.yardstick
                sizes = f"{figure.size / MEGABYTE:.0f} MB / {figure.yardstick / MEGABYTE:.0f} MB"
                print(f"{figure.what}: {sizes} = {ratio:.2f} (the target is under {figure.target})")
                has_missed |= ratio >= figure.target
    sys.exit(int(has_missed))


if __name__ == "__main__":
    main()
