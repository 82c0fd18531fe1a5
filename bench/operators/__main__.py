"""The command: `python -m bench.operators --help`."""

import argparse
import dataclasses
import fnmatch
import json
import statistics
import sys

import ferrule
import onnxruntime

from bench.figures import duration, positive
from bench.operators import table, trial
from bench.operators.case import COMMON_TYPES
from bench.operators.table import Operator
from bench.operators.trial import Outcome

COLUMNS = "{:<48}{:<9}{:>11}{:>11}{:>9}  {}"


@dataclasses.dataclass
class Report:
    rows: list[Outcome] = dataclasses.field(default_factory=list)
    # Each with its reason.
    no_row: dict[str, str] = dataclasses.field(default_factory=dict)
    failed: dict[str, str] = dataclasses.field(default_factory=dict)


def matching_operators(pattern: str) -> list[Operator]:
    found = [
        operator
        for operator in table.operators()
        if any(
            fnmatch.fnmatchcase(name, pattern) for name in (operator.op_type, f"{operator.domain}.{operator.op_type}")
        )
    ]
    if not found:
        raise argparse.ArgumentTypeError(f"no operator in docs/operators.md matches '{pattern}'")
    return found


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.operators",
        description="Time each operator alone beside ONNX Runtime, worst first. Exits with 1 if a row fails.",
    )
    add = parser.add_argument
    add("names", nargs="*", type=matching_operators, metavar="NAME", help="such as Conv, 'Reduce*' or 'ai.onnx.ml.*'")
    add("--type", action="append", choices=COMMON_TYPES, help="only rows of this type; may be repeated")
    add("--threads", type=positive, default=1, help="threads of each runtime (default: 1)")
    add("--rounds", type=positive, default=4, help="pairs of bursts (default: 4)")
    add("--under", type=float, default=float("inf"), metavar="SPEED", help="print only the rows under this speed")
    add("--json", action="store_true", help="print JSON in place of the table")
    return parser.parse_args()


def measure(operator: Operator, arguments: argparse.Namespace, report: Report) -> None:
    if reason := table.reason_for_no_row(operator):
        report.no_row[operator.name] = reason
        return
    rows = [row for row in table.rows_of(operator) if not arguments.type or row.dtype in arguments.type]
    refusals = []
    for row in rows:
        try:
            outcome = trial.try_row(row, arguments.threads, arguments.rounds)
        except trial.RefusedError as error:
            refusals.append(str(error))
        except ferrule.errors.Error as error:
            report.failed[f"{row.name} {row.dtype}"] = str(error)
        else:
            if outcome.agrees:
                report.rows.append(outcome)
            else:
                report.failed[f"{row.name} {row.dtype}"] = f"the results differ (at {outcome.speed:.2f}x)"
    if refusals and len(refusals) == len(rows):
        report.no_row[operator.name] = f"ONNX Runtime refuses it: {refusals[0][:200]}"


def print_table(report: Report, under: float) -> None:
    print(COLUMNS.format("row", "type", "baseline", "ferrule", "speed", "kernels"))
    for row in report.rows:
        if row.speed < under:
            times = duration(row.baseline_seconds), duration(row.candidate_seconds)
            print(COLUMNS.format(row.row, row.dtype, *times, f"{row.speed:.2f}x", ", ".join(row.kernels)).rstrip())
    print()
    for reason in dict.fromkeys(report.no_row.values()):
        print(f"no row for {', '.join(name for name, why in report.no_row.items() if why == reason)}: {reason}")
    for name, reason in report.failed.items():
        print(f"failed: {name}: {reason}")
    if speeds := [row.speed for row in report.rows]:
        slower, plain = sum(speed < 1 for speed in speeds), sum("plain" in row.kernels for row in report.rows)
        print(f"{len(speeds)} rows beside ONNX Runtime {onnxruntime.__version__}: {slower} slower, {plain} plain")
        print(f"geometric mean {statistics.geometric_mean(speeds):.2f}x")


def main() -> int:
    arguments, report = parse_arguments(), Report()
    onnxruntime.set_default_logger_severity(4)
    for operator in dict.fromkeys(operator for found in arguments.names or [table.operators()] for operator in found):
        measure(operator, arguments, report)
    report.rows.sort(key=lambda row: row.speed)
    if arguments.json:
        print(json.dumps(dataclasses.asdict(report), indent=2))
    else:
        print_table(report, arguments.under)
    return int(bool(report.failed))


if __name__ == "__main__":
    sys.exit(main())
