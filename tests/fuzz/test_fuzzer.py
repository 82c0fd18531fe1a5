"""The graph fuzzer reaches every operator, and can fail."""

import numpy as np
import onnx.parser
import pytest
from drawers import DRAWERS
from fuzz_graphs import Campaign
from graph_generator import GraphGenerator
from runner_process import Crash, RunnerProcess


@pytest.fixture
def runner(build_folder, tmp_path):
    with RunnerProcess(build_folder / "bin" / "fuzz_runner", tmp_path) as process:
        yield process


def test_every_operator_has_a_drawer(runner):
    missing = [operator.name for operator in runner.operators() if operator[:2] not in DRAWERS]
    assert not missing, "add a function with @fuzz to tests/operators, or one with @draws to tests/fuzz"


def test_valid_graphs_reach_every_operator(runner, tmp_path):
    campaign = Campaign(runner, tmp_path / "findings")
    for seed in range(3 * len(campaign.table)):
        campaign.try_seed(seed)
    assert not campaign.findings
    assert not campaign.never_reached()
    # Neither excuse may hide much. Most of the refused runs are those with other shapes.
    assert campaign.runs["refused"] < 0.25 * campaign.runs.total()
    assert campaign.runs["rounding"] < 0.02 * campaign.runs.total()


def test_a_seed_gives_one_graph(runner):
    table = [operator for operator in runner.operators() if operator[:2] in DRAWERS]
    for seed in range(20):
        assert GraphGenerator(seed, table, runner).model == GraphGenerator(seed, table, runner).model


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')


def test_a_difference_is_a_finding(runner):
    # No seed is set, so each session draws other numbers.
    model = parse("g (float[9] x) => (float[9] y) { y = RandomUniformLike(x) }")
    assert "run 0: " in runner.compare(model, [{"x": np.zeros(9, np.float32)}]).finding


def test_rounding_is_no_finding(runner):
    # In exact arithmetic each element is a whole number, so Floor magnifies the last bit of the fused Exp and Log.
    model = parse("g (float[999] x) => (float[999] y) { e = Log(x) l = Exp(e) y = Floor(l) }")
    verdict = runner.compare(model, [{"x": np.arange(1, 1000, dtype=np.float32)}])
    assert (verdict.runs, verdict.finding) == (["rounding"], "")


def test_it_goes_on_after_a_crash(runner):
    with pytest.raises(Crash, match="ended with status"):
        runner.recipe("not a number")
    assert runner.operators()
