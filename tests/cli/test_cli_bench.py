import json

import numpy as np
import pytest
from cli_support import FLOAT, assert_mentions, save_model, subtraction, tensor

from onnx import TensorProto, helper, numpy_helper

QUICK = ["--runs", "20", "--warmup", "0"]


def test_json(ferrule):
    report = json.loads(ferrule("bench", subtraction(), *QUICK, "--json", "--no-optimize", "--threads", "2").stdout)
    assert (report["runs"], report["threads"], report["optimize"]) == (20, 2, False)
    latency = report["latency_ms"]
    assert 0 < latency["min"] <= latency["p50"] <= latency["p90"] <= latency["p99"] == latency["max"]
    assert latency["min"] <= latency["mean"] <= latency["max"]
    assert report["load_ms"] > 0
    [step] = report["steps"]
    assert [step[key] for key in ("node", "op", "kernel", "calls", "share")] == ["subtract", "Sub", "plain", 1, 1]
    assert report["plain_share"] == 1


def test_text(ferrule):
    result = ferrule("bench", subtraction(), *QUICK, "--no-optimize")
    assert_mentions(result.stdout, "runs: 20", "p99", "peak memory", "100.0% of their time in plain", "subtract")
    assert "taking the shape [1, 3]" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "origin"),
    [("--dim batch=4", "random"), ("--shape a=4x3", "random"), ("--shape b=4,3 a=2", "all 2"), ("a.npy", "a.npy")],
)
def test_sizes_carry_over_by_name(ferrule, arguments, origin):
    np.save("a.npy", np.zeros((4, 3), np.float32))
    result = ferrule("bench", subtraction(), *QUICK, "--json", *arguments.split())
    assert json.loads(result.stdout)["inputs"] == [
        {"name": "a", "type": "float32[4, 3]", "origin": origin},
        {"name": "b", "type": "float32[4, 3]", "origin": "random"},
    ]
    assert result.stderr == ""


def test_peak_memory_grows_with_the_tensors(ferrule):
    def peak(batch):
        arguments = ["a=1", "b=2", "--dim", f"batch={batch}", "--runs", "1", "--warmup", "0", "--json"]
        return json.loads(ferrule("bench", subtraction(), *arguments).stdout)["peak_memory_bytes"]

    tensor_bytes = 2**20 * 3 * 4
    assert 2.5 * tensor_bytes < peak(2**20) - peak(1) < 6 * tensor_bytes


def test_failure_points_to_made_up_inputs(ferrule):
    table = numpy_helper.from_array(np.zeros(1, np.float32), "table")
    node = helper.make_node("Gather", ["table", "index"], ["y"])
    model = save_model("m.onnx", [node], [tensor("index", TensorProto.INT64, [])], [tensor("y", FLOAT, [])], [table])
    assert "input 'index' was made up" in ferrule("bench", model, *QUICK, code=6).stderr
    ferrule("bench", model, "index=0", *QUICK)
