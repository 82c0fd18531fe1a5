"""The command: `python -m bench --help`."""

import argparse
import contextlib
import dataclasses
import fnmatch
import importlib.util
import itertools
import json
import math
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

from bench import arithmetic, driver, limits, measure, models, serving
from bench.driver import DriverError, Job
from bench.figures import duration, positive
from bench.rows import GROUPS, ROWS, Row

Result = dict[str, Any]
QUICK_SECONDS = 3
COLUMNS = "{:<21}{:>6}{:>10}{:>11}{:>11}{:>8}{:>13}{:>9}{:>9}{:>7}{:>9}{:>9}  {}"
SERVING_COLUMNS = "{:<21}{:>8}{:>10}{:>11}{:>11}{:>8}{:>11}{:>11}{:>8}"


def matching_rows(pattern: str) -> list[Row]:
    rows = GROUPS.get(pattern) or [row for row in ROWS if pattern == "all" or fnmatch.fnmatchcase(row.name, pattern)]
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
        epilog="groups and their rows (* by default): "
        + "; ".join(f"{name}: " + ", ".join(row.name + "*" * row.default for row in GROUPS[name]) for name in GROUPS),
    )
    add = parser.add_argument
    add("rows", nargs="*", type=matching_rows, metavar="ROW", help="a row, a group, 'minilm-*' or 'all'")
    add("--threads", type=positive, default=1, help="threads, and cores to pin them to (default: 1)")
    add("--batch", type=positive, action="append", help="the batch size (default: 1); may be repeated")
    add("--precision", choices=["exact", "default", "fast"], action="append", help="the candidate's; may be repeated")
    add("--quick", action="store_true", help=f"time a row for about {QUICK_SECONDS} s, and profile neither side")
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
    add("--float32-baseline", action="store_true", help="keep OpenVINO from its default of bfloat16")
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
    arguments.batch, arguments.precision = arguments.batch or [1], arguments.precision or ["default"]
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
        **{name: getattr(arguments, name) for name in ("threads", "rounds", "callers", "float32_baseline")},
    }


def baseline_jobs(row: Row, job: Job, arguments: argparse.Namespace) -> list[Job]:
    """The other forms have ONNX Runtime's own operators, so only it gets them."""
    forms = row.peer_forms if driver.is_onnxruntime(arguments.baseline) else ()
    job = dataclasses.replace(job, precision="exact" if arguments.float32_baseline else "default")
    return [job, *(dataclasses.replace(job, model=models.fetch(form)) for form in forms)]


def details(row: Row, job: Job, seconds: float, arguments: argparse.Namespace, peak_gflops: float) -> Result:
    gflops = arithmetic.count_operations(job.model, job.feed) / seconds / 1e9
    return {
        "gflops": gflops or None,
        # The peak is for floats, so it is no yardstick for integer models.
        "share_of_peak": gflops / peak_gflops if gflops and not row.quantized_from else None,
        "plain_share": measure.plain_share(arguments.candidate, job),
    }


def measure_row(row: Row, batch: int, arguments: argparse.Namespace, peak_gflops: float) -> list[Result]:
    """A result for each precision. All forms and precisions take turns, and the baseline keeps its fastest form."""
    if batch > 1 and not row.has_batch:
        raise models.UnavailableError("it has no batch axis")
    job = Job(arguments.driver, models.fetch(row.model), row.inputs(np.random.default_rng(0), batch), arguments.threads)
    libraries = [arguments.baseline, arguments.candidate]
    candidates = [dataclasses.replace(job, precision=precision) for precision in arguments.precision]
    if arguments.callers:
        return [
            {
                "precision": each.precision,
                "serving": serving.compare(libraries, each, arguments.callers, arguments.rounds),
            }
            for each in candidates
        ]
    baselines = baseline_jobs(row, job, arguments)
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(driver.start(arguments.baseline, each)) for each in baselines]
        sides += [stack.enter_context(driver.start(arguments.candidate, each)) for each in candidates]
        for side in sides:
            side.load(job.feed)
        times = np.array(measure.time_bursts(sides, arguments.rounds, QUICK_SECONDS if arguments.quick else math.inf))
        outputs = [side.outputs() for side in sides]
    best = int(np.argmin(np.median(times[:, : len(baselines)], axis=0)))
    judge = limits.Judge(row, job.feed, None if driver.is_openvino(arguments.baseline) else outputs[0])
    results = []
    for place, each in enumerate(candidates, len(baselines)):
        found = judge.outputs_of_cut_model(arguments.candidate, each) if row.cuts else outputs[place]
        error, limit = judge.error_and_limit(found, each.precision)
        result: Result = {"precision": each.precision}
        results.append(result)
        # A wrong result has no speed.
        if not error <= limit:
            result["failed"] = f"the outputs differ by {error:.2g}, and {limit:.2g} is allowed"
            continue
        seconds = measure.Paired.of(times[:, [best, place]].tolist())
        result |= {"seconds": dataclasses.asdict(seconds), "rounds": len(times), "error": error, "tolerance": limit}
        result["baseline_form"] = baselines[best].model.stem if best else None
        if not arguments.quick:
            result |= details(row, each, seconds.candidate, arguments, peak_gflops)
        if arguments.startup:
            costs = map(dataclasses.asdict, measure.startup(libraries, each))
            result["first_result_seconds"], result["peak_bytes"] = costs
    return results


def geometric_means(results: list[Result]) -> list[Result]:
    """For each group, batch and precision that has several rows."""
    group_of = {row.name: group for group, rows in GROUPS.items() for row in rows}
    speeds: dict[tuple[str, int, str], list[float]] = {}
    for result in results:
        if "seconds" in result:
            key = group_of[result["row"]], result["batch"], result["precision"]
            speeds.setdefault(key, []).append(result["seconds"]["ratio"])
    return [
        {
            "group": group,
            "batch": batch,
            "precision": precision,
            "rows": len(found),
            "speed": statistics.geometric_mean(found),
        }
        for (group, batch, precision), found in speeds.items()
        if len(found) > 1
    ]


def print_heading(report: Result) -> None:
    print(f"{report['cpu']}, {report['instruction_set']}: a core peaks at {report['core_peak_gflops']} GFLOP/s")
    print(f"baseline:  {report['baseline']}\ncandidate: {report['candidate']}")
    print("threads {threads}, rounds {rounds}\n".format_map(report))
    if report["callers"]:
        print(f"{'':<39}{'runs a second':^30}{'99th percentile':^30}".rstrip())
        print(SERVING_COLUMNS.format("row", "callers", "sessions", *["baseline", "candidate", "lead"] * 2))
        return
    timing = "row", "batch", "precision", "baseline", "candidate", "speed", "quartiles"
    print(COLUMNS.format(*timing, "GFLOP/s", "of peak", "plain", "error", "limit", "baseline's form"))


def print_row(result: Result) -> None:
    def optional(key: str, style: str) -> str:
        return "-" if result.get(key) is None else format(result[key], style)

    if seconds := result.get("seconds"):
        times = duration(seconds["baseline"]), duration(seconds["candidate"])
        speed = f"{seconds['ratio']:.2f}x", "{:.2f}-{:.2f}".format(*seconds["ratio_quartiles"])
        shares = optional("gflops", ".1f"), optional("share_of_peak", ".0%"), optional("plain_share", ".1%")
        errors = optional("error", ".1e"), optional("tolerance", ".1e")
        setting = result["row"], result["batch"], result["precision"]
        print(COLUMNS.format(*setting, *times, *speed, *shares, *errors, result["baseline_form"] or "").rstrip())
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
            print(COLUMNS.format(label, "", "", *cells, *[""] * 7).rstrip())
    for outcome in ("skipped", "failed"):
        if outcome in result:
            label = f"{result['row']:<21}{result['batch']:>6}{result.get('precision', ''):>10}"
            print(f"{label}  {outcome}: {result[outcome]}")
    sys.stdout.flush()


def main() -> int:
    arguments = parse_arguments()
    report: Result = describe_machine(arguments) | {"rows": []}
    if not arguments.json:
        print_heading(report)
    peak_gflops = report["core_peak_gflops"] * arguments.threads
    for batch, row in itertools.product(arguments.batch, arguments.rows):
        try:
            results = measure_row(row, batch, arguments, peak_gflops)
        except models.UnavailableError as error:
            results = [{"skipped": str(error)}]
        except DriverError as error:
            results = [{"failed": str(error)}]
        for result in results:
            report["rows"].append({"row": row.name, "batch": batch} | result)
            if not arguments.json:
                print_row(report["rows"][-1])
    report["means"] = geometric_means(report["rows"])
    if arguments.json:
        print(json.dumps(report, indent=2))
    elif report["means"]:
        line = "geometric mean of {rows} rows of {group}, batch {batch}, {precision}: {speed:.2f}x"
        print("", *map(line.format_map, report["means"]), sep="\n")
    return int(any("failed" in result for result in report["rows"]))


if __name__ == "__main__":
    sys.exit(main())
