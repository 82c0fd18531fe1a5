"""scikit-learn pipelines on one row and on many, from Python as they are used: `python -m bench.pipelines`."""

import argparse
import statistics
import sys
from typing import Any

import numpy as np

import onnx
from bench import agreement, models
from bench.figures import duration, positive
from bench.operators import trial
from bench.table_data import table

COLUMNS = "{:<12}{:>8}{:>11}{:>11}{:>9}"
TOLERANCE = 1e-4
# A row whose two best scores are equal within rounding may go either way.
SHARE_OF_OTHER_LABELS = 1e-4


def agree(found: list[Any], expected: list[Any]) -> bool:
    """The outputs are a regressor's values, or a classifier's labels and then a dictionary of scores for each row."""
    if len(expected) == 2:
        if np.mean(found[0] != expected[0]) > SHARE_OF_OTHER_LABELS:
            return False
        labels = list(expected[1][0])
        found, expected = (
            [np.array([[row[label] for label in labels] for row in each[1]])] for each in (found, expected)
        )
    return agreement.mean_error(found, expected) <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.pipelines", description="Exits with 1 if a row fails.")
    parser.add_argument("--only", action="append", choices=models.PIPELINES, help="a pipeline; may be repeated")
    parser.add_argument("--rows", type=positive, action="append", help="may be repeated (default: 1 and 100000)")
    parser.add_argument("--threads", type=positive, default=1, help="threads of each runtime (default: 1)")
    parser.add_argument("--rounds", type=positive, default=3, help="pairs of bursts (default: 3)")
    arguments = parser.parse_args()
    print(COLUMNS.format("pipeline", "rows", "baseline", "ferrule", "speed"))
    speeds, has_failed = [], False
    for rows in arguments.rows or [1, 100_000]:
        columns, _ = table(1, rows)
        for name in arguments.only or models.PIPELINES:
            model = models.fetch(f"pipeline-{name}").read_bytes()
            feed = {value.name: columns[value.name] for value in onnx.load_from_string(model).graph.input}
            baseline, candidate, _, agrees = trial.compare(model, feed, arguments.threads, arguments.rounds, agree)
            if agrees:
                speeds.append(baseline / candidate)
                print(
                    COLUMNS.format(name, rows, duration(baseline), duration(candidate), f"{speeds[-1]:.2f}x"),
                    flush=True,
                )
            else:
                has_failed = True
                print(f"{name:<12}{rows:>8}  failed: the results differ")
    if speeds:
        print(f"\ngeometric mean {statistics.geometric_mean(speeds):.2f}x")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
