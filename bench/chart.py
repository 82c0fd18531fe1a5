"""Draws the speeds in reports of `python -m bench --json`: `python -m bench.chart -o chart.svg REPORT...`."""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

PEERS = {"libonnxruntime": "ONNX Runtime", "libopenvino_c": "OpenVINO"}


def read_speeds(paths: list[Path]) -> dict[str, dict[str, float]]:
    """For each peer and precision, the speed in each row that it ran."""
    speeds: dict[str, dict[str, float]] = {}
    for report in (json.loads(path.read_text()) for path in paths):
        library = Path(report["baseline"]).name.split(".")[0]
        for row in report["rows"]:
            if "seconds" in row:
                peer = PEERS.get(library, library) + ("" if row["precision"] == "default" else f", {row['precision']}")
                name = row["row"] + ("" if row["batch"] == 1 else f", batch {row['batch']}")
                speeds.setdefault(peer, {})[name] = row["seconds"]["ratio"]
    return speeds


def draw(speeds: dict[str, dict[str, float]]) -> Figure:
    names = list(dict.fromkeys(name for rows in speeds.values() for name in rows))
    figure = Figure(figsize=(8, 1 + 0.18 * len(names) * len(speeds)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(speeds)
    for index, (peer, rows) in enumerate(speeds.items()):
        places = [names.index(name) - 0.4 + (index + 0.5) * height for name in rows]
        bars = axes.barh(places, list(rows.values()), height, label=f"over {peer}")
        axes.bar_label(bars, fmt="{:.2f}x", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="ferrule's speed; the line marks equal speed", ylim=(len(names) - 0.5, -0.5))
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description="Draw the benchmark's speeds.")
    parser.add_argument(
        "reports", nargs="+", type=Path, metavar="REPORT", help="the output of `python -m bench --json`"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="an .svg or .png file")
    arguments = parser.parse_args()
    # Text stays text, and the same figures give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ferrule"}):
        draw(read_speeds(arguments.reports)).savefig(arguments.output, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
