"""The command: `python -m bench --help`."""

import argparse
import dataclasses
import fnmatch
import importlib.util
import json
import os
import platform
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench import arithmetic, driver, measure, models, serving
from bench.driver import DriverError, Job
from bench.rows import ROWS, Row

Result = dict[str, Any]
COLUMNS = "{:<21}{:>11}{:>11}{:>8}{:>13}{:>9}{:>9}{:>7}{:>9}"
SERVING_COLUMNS = "{:<21}{:>8}{:>10}{:>11}{:>11}{:>8}{:>11}{:>11}{:>8}"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected at least 1, found {text}")
    return int(text)


def matching_rows(pattern: str) -> list[Row]:
    rows = [row for row in ROWS if pattern == "all" or fnmatch.fnmatchcase(row.name, pattern)]
    if not rows:
        raise argparse.ArgumentTypeError(f"no row matches '{pattern}'; there are {', '.join(row.name for row in ROWS)}")
    return rows


def library(text: str) -> Path:
    if text == "ort":
        return next((Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so.*"))
    if text == "openvino":
        package = importlib.util.find_spec("openvino")
        if package is None or package.origin is None:
            raise argparse.ArgumentTypeError("OpenVINO is not installed: pip install -r bench/requirements.txt")
        return next(Path(package.origin).parent.glob("libs/libopenvino_c.so*"))
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Compare ferrule with ONNX Runtime through the same C calls. Exits with 1 if a row fails.",
        epilog="rows (* by default): " + ", ".join(row.name + "*" * row.default for row in ROWS),
    )
    add = parser.add_argument
    add("rows", nargs="*", type=matching_rows, metavar="ROW", help="a name, a pattern such as 'minilm-*', or 'all'")
    add("--threads", type=positive, default=1, help="threads, and cores to pin them to (default: 1)")
    add("--batch", type=positive, default=1, help="the batch size (default: 1)")
    add("--rounds", type=positive, help="pairs of bursts (default: 21, or 3 with --callers)")
    add("--startup", action="store_true", help="also measure the time to the first result, and peak memory")
    add(
        "--callers",
        type=positive,
        action="append",
        help="measure throughput and latency with this many callers at once, on --threads cores; may be repeated",
    )
    add("--json", action="store_true", help="print JSON in place of the table")
    add(
        "--build",
        type=Path,
        default=driver.default_build(),
        help="the build folder (default: FERRULE_BUILD, or build/dev)",
    )
    add(
        "--baseline",
        type=library,
        default="ort",
        help="the library to compare with: a path, or the installed 'ort' (default) or 'openvino'",
    )
    add("--candidate", type=library, help="the library to measure: a path or 'ort' (default: the build's)")
    arguments = parser.parse_args()
    arguments.candidate = arguments.candidate or driver.library_in(arguments.build)
    arguments.driver, arguments.peak = (arguments.build / "bin" / name for name in ("bench_driver", "bench_peak"))
    for path in (arguments.driver, arguments.peak, arguments.baseline, arguments.candidate):
        if not path.exists():
            parser.error(f"{path} does not exist. To build: cmake --preset dev && cmake --build --preset dev")
    if arguments.threads > (allowed := len(os.sched_getaffinity(0))):
        parser.error(f"--threads is {arguments.threads}, but this process may use only {allowed} CPUs")
    if arguments.callers and any(map(driver.is_openvino, (arguments.baseline, arguments.candidate))):
        parser.error("--callers needs libraries with ONNX Runtime's C interface")
    arguments.rounds = arguments.rounds or (3 if arguments.callers else 21)
    chosen = [row for rows in arguments.rows for row in rows]
    arguments.rows = list(dict.fromkeys(chosen)) or [row for row in ROWS if row.default]
    return arguments


def describe_machine(arguments: argparse.Namespace) -> Result:
    cpus = measure.pin_to_cores(arguments.threads)
    measured = subprocess.run([arguments.peak], capture_output=True, text=True)
    if measured.returncode != 0:
        sys.exit(measured.stderr.strip())
    instruction_set, peak = measured.stdout.split()
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": names[0] if names else platform.machine(),
        "cores": cpus,
        "instruction_set": instruction_set,
        "core_peak_gflops": float(peak),
        "baseline": str(arguments.baseline),
        "candidate": str(arguments.candidate),
        **{name: getattr(arguments, name) for name in ("threads", "batch", "rounds", "callers")},
    }


def measure_row(row: Row, arguments: argparse.Namespace, peak_gflops: float) -> Result:
    if arguments.batch > 1 and not row.has_batch:
        raise models.UnavailableError("it has no batch axis")
    model = models.fetch(row.model)
    feed = row.inputs(np.random.default_rng(0), arguments.batch)
    job = Job(arguments.driver, model, feed, arguments.threads)
    libraries = [arguments.baseline, arguments.candidate]
    if arguments.callers:
        return {"serving": serving.compare(libraries, job, arguments.callers, arguments.rounds)}
    comparison = measure.compare(row, libraries, job, arguments.rounds)
    gflops = arithmetic.count_operations(job.model, feed) / comparison.seconds.candidate / 1e9
    result = dataclasses.asdict(comparison) | {
        "gflops": gflops or None,
        # The peak is for floats, so it is no yardstick for integer models.
        "share_of_peak": gflops / peak_gflops if gflops and not row.quantized_from else None,
        "plain_share": measure.plain_share(arguments.candidate, job),
    }
    if not comparison.error <= comparison.tolerance:
        result["failed"] = f"the outputs differ by {comparison.error:.2g}, and {comparison.tolerance:.2g} is allowed"
        # JSON has no NaN or infinity.
        result["error"] = comparison.error if np.isfinite(comparison.error) else None
    if arguments.startup:
        result["first_result_seconds"], result["peak_bytes"] = map(dataclasses.asdict, measure.startup(libraries, job))
    return result


def duration(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 1}f} {unit}"


def print_heading(report: Result) -> None:
    print(f"{report['cpu']}, {report['instruction_set']}: a core peaks at {report['core_peak_gflops']} GFLOP/s")
    print(f"baseline:  {report['baseline']}\ncandidate: {report['candidate']}")
    print("threads {threads}, batch {batch}, rounds {rounds}\n".format_map(report))
    if report["callers"]:
        print(f"{'':<39}{'runs a second':^30}{'99th percentile':^30}".rstrip())
        print(SERVING_COLUMNS.format("row", "callers", "sessions", *["baseline", "candidate", "lead"] * 2))
        return
    print(COLUMNS.format("row", "baseline", "candidate", "speed", "quartiles", "GFLOP/s", "of peak", "plain", "error"))


def print_row(result: Result) -> None:
    def optional(key: str, style: str) -> str:
        return "-" if result[key] is None else format(result[key], style)

    if seconds := result.get("seconds"):
        times = duration(seconds["baseline"]), duration(seconds["candidate"])
        speed = f"{seconds['ratio']:.2f}x", "{:.2f}-{:.2f}".format(*seconds["ratio_quartiles"])
        shares = optional("gflops", ".1f"), optional("share_of_peak", ".0%"), optional("plain_share", ".1%")
        print(COLUMNS.format(result["row"], *times, *speed, *shares, optional("error", ".1e")))
    for case in result.get("serving", []):
        rate, tail = case["runs_per_second"], case["p99_seconds"]
        rates = f"{rate['baseline']:.1f}", f"{rate['candidate']:.1f}", f"{rate['ratio']:.2f}x"
        tails = duration(tail["baseline"]), duration(tail["candidate"]), f"{tail['ratio']:.2f}x"
        print(SERVING_COLUMNS.format(result["row"], case["callers"], case["sessions"], *rates, *tails))
    for key, label, show in [
        ("first_result_seconds", "  first result", duration),
        ("peak_bytes", "  peak memory", lambda size: f"{size / 1e6:.1f} MB"),
    ]:
        if pair := result.get(key):
            cells = show(pair["baseline"]), show(pair["candidate"]), f"{pair['ratio']:.2f}x"
            print(COLUMNS.format(label, *cells, *[""] * 5).rstrip())
    for outcome in ("skipped", "failed"):
        if outcome in result:
            print(f"{result['row']:<21} {outcome}: {result[outcome]}")
    sys.stdout.flush()


def main() -> int:
    arguments = parse_arguments()
    report: Result = describe_machine(arguments) | {"rows": []}
    if not arguments.json:
        print_heading(report)
    for row in arguments.rows:
        result: Result = {"row": row.name}
        try:
            result |= measure_row(row, arguments, report["core_peak_gflops"] * arguments.threads)
        except models.UnavailableError as error:
            result["skipped"] = str(error)
        except DriverError as error:
            result["failed"] = str(error)
        report["rows"].append(result)
        if not arguments.json:
            print_row(result)
    if arguments.json:
        print(json.dumps(report, indent=2))
    elif len(speeds := [result["seconds"]["ratio"] for result in report["rows"] if "seconds" in result]) > 1:
        print(f"\nmean speed {statistics.fmean(speeds):.2f}x, geometric mean {statistics.geometric_mean(speeds):.2f}x")
    return int(any("failed" in result for result in report["rows"]))


if __name__ == "__main__":
    sys.exit(main())
