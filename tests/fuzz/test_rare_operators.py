"""ONNX Runtime defines these operators, so it is the oracle for what rare_drawers.py draws."""

import copy

import ferrule
import numpy as np
import onnxruntime
import pytest
from drawers import DRAWERS, Draw

# isort: split
from contrib_oracle import assert_close, run
from harness import make_model

from onnx import helper, numpy_helper

RARE = [key for key, (drawer, *_) in DRAWERS.items() if drawer.__module__ == "rare_drawers"]


def complete_blocked(model, feed):
    """As in every real model, blocked values stay inside the graph, and weights are constants."""
    graph, node = model.graph, copy.copy(model.graph.node[0])
    graph.initializer.extend(numpy_helper.from_array(feed.pop(name), name) for name in list(feed)[1:])
    del graph.input[1:], graph.node[:]
    if node.op_type != "ReorderInput":
        node.input[0] = "blocked"
        graph.node.append(helper.make_node("ReorderInput", ["x0"], ["blocked"], domain=node.domain))
    if node.op_type == "ReorderOutput":
        return graph.node.append(node)
    node.output[0], kept = "result", 15 if node.op_type == "Conv" else feed["x0"].shape[1] - 1
    graph.node.extend([node, helper.make_node("ReorderOutput", ["result"], ["y0"], domain=node.domain, channels=kept)])


def test_crop_and_resize_in_float16():
    case = DRAWERS["com.microsoft", "CropAndResize"][0](Draw("CropAndResize", 0, "com.microsoft"))
    case.inputs[:2] = [array.astype(np.float16) for array in case.inputs[:2]]
    model, feed = make_model(case)
    ours, theirs = (run(runtime, model.SerializeToString(), feed)[0] for runtime in (ferrule, onnxruntime))
    np.testing.assert_allclose(ours, theirs, atol=2e-3, strict=True)


@pytest.mark.parametrize(("domain", "op"), RARE)
def test_it_gives_onnx_runtimes_results(domain, op):
    for seed in range(12):
        case = DRAWERS[domain, op][0](Draw(op, seed, domain))
        model, feed = make_model(case)
        if domain.endswith("nchwc"):
            complete_blocked(model, feed)
        if op == "SparseToDenseMatMul":
            expected = [case.attributes.get("alpha", 1) * feed["x0"] @ feed["x1"].T]
        else:
            expected = run(onnxruntime, model.SerializeToString(), feed)
        for optimize in False, True:
            for ours, theirs in zip(run(ferrule, model.SerializeToString(), feed, optimize), expected, strict=True):
                if theirs.dtype.kind == "f" and np.isfinite(theirs).all():
                    assert_close(ours, theirs, case.tolerance)
                else:
                    np.testing.assert_array_equal(ours, theirs, strict=True)
