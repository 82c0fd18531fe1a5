"""Models that the specification does not cover, and that ONNX Runtime runs. It is the oracle."""

import itertools
from pathlib import Path

import ferrule
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from contrib_oracle import assert_close, run


def model_of(graph, opset=17):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {graph}').SerializeToString()


def agree(graph, feed, opset=17, lenient_graph=None):
    """ONNX Runtime refuses some of these where it knows the shapes, so it may get another graph."""
    expected = run(onnxruntime, model_of(lenient_graph or graph, opset), feed)
    for optimize in (False, True):
        for ours, theirs in zip(run(ferrule, model_of(graph, opset), feed, optimize), expected, strict=True):
            assert_close(ours, theirs)


@pytest.mark.parametrize("shape", ["[]", "[3]"])
@pytest.mark.parametrize(("transposed", "depth"), [(0, 3), (1, 1)])
def test_gemm_of_a_vector(shape, transposed, depth, seeded):
    graph = f"g (float%s a, float[{depth}, 2] b, float[2] c) => (y) {{ y = Gemm <transA = {transposed}> (a, b, c) }}"
    feed = {"a": seeded.floats(3), "b": seeded.floats(depth, 2), "c": seeded.floats(2)}
    agree(graph % shape, feed, lenient_graph=graph % "[]")


@pytest.mark.parametrize(
    "node",
    [f"Reduce{name} <axes = [{axis}], keepdims = {axis + 1}>" for name in ("Sum", "Max", "Mean") for axis in (0, -1)]
    + ["ArgMax <axis = 0>", "ArgMin <axis = -1, keepdims = 0>"],
)
@pytest.mark.parametrize("shape", ["[]", ""])
def test_reducing_a_scalar(node, shape):
    graph = f"g (float%s x) => (y) {{ y = {node} (x) }}"
    agree(graph % shape, {"x": np.array(2.5, np.float32)}, 11, graph % "[]")


def test_a_scalar_has_no_second_axis():
    with pytest.raises(ferrule.errors.Error, match="axis"):
        run(ferrule, model_of("g (float x) => (y) { y = ReduceSum <axes = [1]> (x) }", 11), {"x": np.ones((), "f")})


@pytest.mark.parametrize(("across", "divides", "rank"), list(itertools.product([0, 1], [0, 1], [3, 4])))
def test_mean_variance_normalization_before_opset_9(across, divides, rank, seeded):
    node = f"MeanVarianceNormalization <across_channels = {across}, normalize_variance = {divides}>"
    agree(f"g (float[] x) => (float[] y) {{ y = {node} (x) }}", {"x": seeded.floats(*[2, 3, 4, 5][:rank])}, 8)


@pytest.mark.parametrize(("x", "scale"), [("float", "float16"), ("float16", "float"), ("double", "float")])
def test_layer_normalization_of_mixed_types(x, scale, seeded):
    dtypes = {"float": np.float32, "float16": np.float16, "double": np.float64}
    graph = f"g ({x}[2, 8] x, {scale}[8] s, {scale}[8] b) => (y) {{ y = LayerNormalization (x, s, b) }}"
    feed = {"x": seeded.floats(2, 8).astype(dtypes[x])} | {n: seeded.floats(8).astype(dtypes[scale]) for n in "sb"}
    agree(graph, feed, 14)
    with pytest.raises(ferrule.errors.Error, match="must be"):
        run(ferrule, model_of(graph, 17), feed)


@pytest.mark.parametrize("optimize", [False, True])
def test_dynamic_quantization_of_float16(optimize, seeded):
    graph = """g (%s[4, 8] x) => (q, s, z, y) <uint8[8, 1] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
        q, s, z = DynamicQuantizeLinear (x)
        p = MatMulInteger (q, w, z)
        f = Cast <to = 1> (p)
        y = Mul (f, s)
    }"""
    x = seeded.floats(4, 8).astype(np.float16)
    expected = run(onnxruntime, model_of(graph % "float"), {"x": x.astype(np.float32)})
    for ours, theirs in zip(run(ferrule, model_of(graph % "float16"), {"x": x}, optimize), expected, strict=True):
        assert_close(ours, theirs)


def test_copies_between_devices(seeded):
    graph = "g (float[3] x) => (y) { a = MemcpyFromHost (x) b = Relu (a) y = MemcpyToHost (b) }"
    agree(graph, {"x": seeded.floats(3)})


def test_onnx_runtimes_own_example(seeded):
    model = (Path(onnxruntime.__file__).parent / "datasets/logreg_iris.onnx").read_bytes()
    feed = {"float_input": seeded.floats(3, 2)}
    (labels, scores), (their_labels, their_scores) = (run(side, model, feed) for side in (ferrule, onnxruntime))
    assert labels.tolist() == their_labels.tolist()
    assert scores == [pytest.approx(row, rel=1e-4) for row in their_scores]


@pytest.mark.parametrize("past", ["[]", "[a, b, p, c]", "[1, 2, p, 4]", "[1, 2, 0, 4]"])
@pytest.mark.parametrize("order", ["past, new", "new, past"])
def test_concat_of_an_empty_cache(past, order, seeded):
    graph = f"""g (float%s past, float[d, 2, n, 4] new, float[2, 2, 1, 1] w) => (y, s, z) {{
        y = Concat <axis = 2> ({order})
        s = Shape (y)
        z = Conv (y, w)
    }}"""
    feed = {"past": seeded.floats(1, 2, 0, 4), "new": seeded.floats(3, 2, 5, 4), "w": seeded.floats(2, 2, 1, 1)}
    agree(graph % past, feed, lenient_graph=graph % "[]")


@pytest.mark.parametrize("shape", [(1, 2, 2), (1, 2, 0)])
def test_concat_checks_every_part_that_has_a_length(shape, load, seeded):
    session = load("g (float[a, b, c] x, float[d, e, f] z) => (y) { y = Concat <axis = 1> (x, z) }")
    with pytest.raises(ferrule.errors.Error, match="other axes"):
        session.run(None, {"x": seeded.floats(*shape), "z": seeded.floats(3, 2, 2)})
