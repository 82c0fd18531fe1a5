"""Seeded rows of a table, for the scikit-learn pipelines."""

import numpy as np

from bench.rows import Array, Feed

NUMBERS = 20
CATEGORIES = {"city": 30, "grade": 5}


def table(seed: int, rows: int) -> tuple[Feed, Array]:
    """The columns, each as an input of the models, and a score for each row to learn."""
    random = np.random.default_rng(seed)
    numbers = random.standard_normal((rows, NUMBERS), np.float32)
    codes = {name: random.integers(0, count, (rows, 1)) for name, count in CATEGORIES.items()}
    words = random.zipf(1.5, (rows, 8)) % 300
    score = numbers[:, 0] - numbers[:, 1] * numbers[:, 2] + codes["city"][:, 0] % 2 - (words == 2).any(1)
    numbers[random.random(numbers.shape) < 0.05] = np.nan
    feed = {name: np.char.add(name, values.astype(str)).astype(object) for name, values in codes.items()}
    feed |= {f"number{index}": np.ascontiguousarray(numbers[:, [index]]) for index in range(NUMBERS)}
    feed["note"] = np.array([[" ".join(f"word{word}" for word in row)] for row in words.tolist()], object)
    return feed, score
