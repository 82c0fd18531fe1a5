"""The operator benchmark covers the table of operators. Nothing is timed."""

import contextlib
import itertools

import ferrule
import numpy as np
import onnxruntime
import pytest

from bench.operators import table, trial
from bench.operators.case import case

TIMED = [operator for operator in table.operators() if not table.reason_for_no_row(operator)]


def test_few_operators_have_no_row():
    assert len(TIMED) > 250 and len(TIMED) > 0.9 * len(table.operators())


def baseline_takes(row):
    model, _ = table.model_and_feed(row)
    with contextlib.suppress(Exception):
        return bool(trial.open_session(onnxruntime, model, 1))
    return False


@pytest.mark.parametrize("operator", TIMED, ids=lambda operator: operator.name)
def test_each_case_loads_in_some_type_and_the_first_agrees(operator):
    taken = []
    for name, rows in itertools.groupby(table.rows_of(operator), lambda row: row.name):
        taken.append(next(filter(baseline_takes, rows), None))
        assert taken[-1], f"ONNX Runtime refuses {name}: write a case in bench/operators"
    model, feed = table.model_and_feed(taken[0])
    found, expected = (trial.open_session(runtime, model, 1).run(None, feed) for runtime in (ferrule, onnxruntime))
    assert trial.agree(found, expected, taken[0].case)


def test_a_wrong_result_does_not_agree():
    right, any_case = np.arange(4, dtype=np.float32), case("Abs", "")
    for wrong in right + 0.01, right[:3], right.astype(np.float64), np.where(right == 2, np.nan, right):
        assert not trial.agree([wrong], [right], any_case)
    assert not trial.agree([np.array([1])], [np.array([2])], any_case)
