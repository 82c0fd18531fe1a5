"""Times resizing and normalising a 1920x1080 picture to 224x224, on one core.

The same wrapped model runs on ferrule and on ONNX Runtime, and Pillow with NumPy does the same work.

PYTHONPATH=build/dev/python python -m bench.pictures
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ferrule
import numpy as np
import onnxruntime
import PIL
from PIL import Image

import onnx
from bench.measure import BURST_SECONDS, Paired, alternate, pin_to_cores
from onnx import helper

SIDE = 224
MEANS = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATIONS = np.array([0.229, 0.224, 0.225], np.float32)
Job = Callable[[], Any]


def write_steps(path: Path, filter_name: str) -> None:
    """Around a model that only passes its input on."""
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 3, SIDE, SIDE]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "steps", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8), path)
    steps = [f"resize={SIDE},{SIDE},{filter_name}", "to-float", "channels-first", "normalize=imagenet", "unsqueeze=0"]
    ferrule.wrap(path, path, pre=steps)


def runtime_job(package: Any, path: Path, picture: Any) -> Job:
    options = package.SessionOptions()
    options.intra_op_num_threads = 1
    session = package.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": picture})[0]


def pillow_job(picture: Any, filter_name: str) -> Job:
    """Pillow gets the picture in its own form, so converting it is not timed."""
    image, method = Image.fromarray(picture), Image.Resampling[filter_name.upper()]

    def job() -> Any:
        planes = np.asarray(image.resize((SIDE, SIDE), method)).transpose(2, 0, 1).astype(np.float32, order="C")
        return ((planes / 255 - MEANS[:, None, None]) / DEVIATIONS[:, None, None])[None]

    return job


def seconds_a_call(job: Job) -> float:
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < BURST_SECONDS:
        job()
        count += 1
    return elapsed / count


def compare(title: str, theirs: Job, ours: Job, rounds: int) -> None:
    # A sum that is nearly a half may round either way.
    np.testing.assert_allclose(ours(), theirs(), atol=1.01 / 255 / DEVIATIONS.min())
    paired = Paired.of(alternate(rounds, lambda side: seconds_a_call((theirs, ours)[side])))
    low, high = paired.ratio_quartiles
    times = f"{paired.baseline * 1e3:.2f} ms, ferrule {paired.candidate * 1e3:.2f} ms"
    print(f"{title} {times}: {paired.ratio:.1f}x (quartiles {low:.1f} to {high:.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.pictures", description="Time a picture's preparation.")
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    pin_to_cores(1)
    picture = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "steps.onnx")
        for name in ("bilinear", "bicubic"):
            write_steps(path, name)
            ours = runtime_job(ferrule, path, picture)
            peers = {
                f"onnxruntime {onnxruntime.__version__}": runtime_job(onnxruntime, path, picture),
                f"Pillow {PIL.__version__} with NumPy": pillow_job(picture, name),
            }
            for peer, theirs in peers.items():
                compare(f"{name}: {peer}", theirs, ours, rounds)


if __name__ == "__main__":
    main()
