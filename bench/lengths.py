"""What text costs whose length changes on every call: `PYTHONPATH=build/dev/python python -m bench.lengths`."""

import argparse
import time

import ferrule
import numpy as np

from bench import measure
from bench.python_step import open_session
from bench.rows import Feed, sentence

LENGTHS = (16, 96, 24, 128, 40, 64, 20, 80)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.lengths", description="Time changing against fixed lengths.")
    parser.add_argument("names", nargs="*", default=["minilm"], help="minilm, minilm-int8 or bert-base")
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    measure.pin_to_cores(1)
    random = np.random.default_rng(0)
    feeds = [[sentence(length)(random, 1) for _ in range(2)] for length in LENGTHS]
    for name in arguments.names:
        print(name, compare(open_session(ferrule, name), feeds, arguments.rounds))


def compare(session: ferrule.InferenceSession, feeds: list[list[Feed]], rounds: int) -> str:
    """Two texts of each length run in a row: the first after another length, and the second after its own."""

    def seconds(feed: Feed) -> float:
        start = time.perf_counter()
        session.run(None, feed)
        return time.perf_counter() - start

    samples = [np.sum([list(map(seconds, pair)) for pair in feeds], axis=0).tolist() for _ in range(rounds + 1)]
    # The first round grows the arena.
    paired = measure.Paired.of(samples[1:])
    low, high = paired.ratio_quartiles
    return f"takes {paired.ratio:.3f} times as long when the length changes (quartiles {low:.3f} to {high:.3f})"


if __name__ == "__main__":
    main()
