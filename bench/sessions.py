"""Shows what many sessions in one process take, and what stays once they are released: `python -m bench.sessions`."""

import numpy as np

from bench import driver, models
from bench.__main__ import library
from bench.rows import ROWS

CASES = {"minilm-128": 20, "silero-v6": 500}
COLUMNS = "{:<12}{:<13}{:>9}{:>22}{:>22}{:>22}"


def main() -> None:
    build = driver.default_build()
    print(COLUMNS.format("row", "runtime", "sessions", "with one", "with all", "all released"))
    for name, count in CASES.items():
        row = next(row for row in ROWS if row.name == name)
        feed = row.inputs(np.random.default_rng(0), 1)
        job = driver.Job(build / "bin" / "bench_driver", models.fetch(row.model), feed, threads=0)
        for label, path in (("onnxruntime", library("ort")), ("ferrule", driver.library_in(build))):
            with driver.start(path, job) as runtime:
                runtime.load(feed)
                cells = []
                for sessions in (1, count, 0):
                    runtime.set_session_count(sessions)
                    cells.append(f"{runtime.resident_memory() / 1e6:.0f} MB, {runtime.thread_count()} threads")
            print(COLUMNS.format(name, label, count, *cells), flush=True)


if __name__ == "__main__":
    main()
