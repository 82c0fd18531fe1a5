"""Times a Silero step from Python: against ONNX Runtime's package, and on two threads against one.

PYTHONPATH=build/dev/python python -m bench.python_step
"""

import argparse
import concurrent.futures
import time
from typing import Any

import ferrule
import numpy as np
import onnxruntime

from bench import models
from bench.measure import BURST_SECONDS, Paired, alternate


def open_session(package: Any, name: str) -> Any:
    """With the options that the silero-vad package sets."""
    options = package.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return package.InferenceSession(str(models.fetch(name)), options, providers=["CPUExecutionProvider"])


def first_feed(session: Any) -> dict[str, Any]:
    states = [arg for arg in session.get_inputs() if arg.name not in ("input", "sr")]
    samples = np.random.default_rng(0).uniform(-0.3, 0.3, (1, 576 if len(states) == 1 else 512)).astype(np.float32)
    zeros = {arg.name: np.zeros((2, 1, arg.shape[2]), np.float32) for arg in states}
    return {"input": samples, "sr": np.array(16000), **zeros}


def steps_until(session: Any, feed: dict[str, Any], deadline: float) -> int:
    """Each step's state feeds the next, as in a stream."""
    feed, states, count = dict(feed), list(feed)[2:], 0
    while time.perf_counter() < deadline:
        outputs = session.run(None, feed)
        for index, name in enumerate(states, 1):
            feed[name] = outputs[index]
        count += 1
    return count


def report(title: str, paired: Paired) -> None:
    low, high = paired.ratio_quartiles
    times = f"{paired.baseline * 1e6:.1f} and {paired.candidate * 1e6:.1f} µs a step"
    print(f"{title}: {times}, {paired.ratio:.2f}x (quartiles {low:.2f} to {high:.2f})")


def measure(name: str, rounds: int) -> None:
    sessions = [open_session(package, name) for package in (onnxruntime, ferrule)]
    feed = first_feed(sessions[0])
    for expected, found in zip(*(session.run(None, feed) for session in sessions), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:

        def seconds_a_step(session: Any, threads: int) -> float:
            start = time.perf_counter()
            streams = [pool.submit(steps_until, session, feed, start + BURST_SECONDS) for _ in range(threads)]
            steps = sum(stream.result() for stream in streams)
            return (time.perf_counter() - start) / max(steps, 1)

        packages = alternate(rounds, lambda side: seconds_a_step(sessions[side], 1))
        threads = alternate(rounds, lambda side: seconds_a_step(sessions[1], 1 + side))
    report(f"{name}, onnxruntime {onnxruntime.__version__} and ferrule", Paired.of(packages))
    report(f"{name}, ferrule on one Python thread and on two", Paired.of(threads))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.python_step", description="Time a Silero step from Python.")
    parser.add_argument("names", nargs="*", default=["silero-v6"], help="silero-v4, silero-v6 or silero-packaged")
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    for name in arguments.names:
        measure(name, arguments.rounds)


if __name__ == "__main__":
    main()
