"""Times the npm package beside onnxruntime-web, on one thread: python -m bench.web [ROUNDS]

Each figure is the least of several rounds, in which the two take turns, each in a new process.
"""

import sys

from bench import models
from bench.web_projects import Project

INPUTS = {
    "silero-v6": [("float32", [1, 576], None), ("float32", [2, 1, 128], 0), ("int64", [], 16000)],
    "minilm": [("int64", [1, 32], 1)] * 3,
    "minilm-int8": [("int64", [1, 32], 1)] * 3,
    "mobilenetv2": [("float32", [1, 3, 224, 224], None)],
}


def main(rounds: int = 3) -> None:
    sides = [Project("ferrule"), Project("onnxruntime")]
    print(
        "| Model | In | A run: ferrule, ORT (ms) | Ratio | First result: ferrule, ORT (ms) | Ratio |\n"
        + "|---" * 6
        + "|"
    )
    for name, inputs in INPUTS.items():
        for side in sides:
            side.serve(f"{name}.onnx", models.fetch(name))
        for place, title in ("built", "Chromium"), ("node", "Node"):
            arguments = {"model": f"{name}.onnx", "inputs": inputs, "seconds": 1.5}
            results = [[side.run(place, "timing.js", **arguments)["result"] for side in sides] for _ in range(rounds)]
            cells = []
            for figure in ("run", "first"):
                ours, theirs = (min(turn[side][figure] for turn in results) for side in (0, 1))
                cells += [f"{ours:.3g}, {theirs:.3g}", f"{theirs / ours:.1f}x"]
            print(f"| {name} | {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
