"""A model that is upgraded for a step gives what it gave before."""

import ferrule
import numpy as np
import onnxruntime
import pytest
from wrap_support import RUNTIMES, constant, make_model, noise, pixels, run, value, wrap

import onnx
from onnx import helper

X = noise(2, 3, 4, 6)
node = helper.make_node


def with_picture(nodes, initializers, opset, x=X, rank=4, dtype=None, **fields):
    """Beside x and y, it passes on a picture, whose steps ask for the upgrade."""
    inputs = [value("x", x.dtype, x.shape), value("picture", np.uint8, [2, 2, 3])]
    outputs = [value("y", dtype or x.dtype, [None] * rank), value("copy", np.uint8, [2, 2, 3])]
    return make_model([*nodes, node("Identity", ["picture"], ["copy"])], inputs, outputs, initializers, opset, **fields)


def check_upgrade(model, x=X, oracles=RUNTIMES):
    """Each runtime is compared with each oracle's result for the old model."""
    assert wrap(model, "center-crop=2,2", input="picture").opset_import[0].version == 18
    for oracle in oracles:
        expected = run(oracle, x, pixels(2, 2, 3), path="model.onnx")["y"]
        for runtime in RUNTIMES:
            np.testing.assert_allclose(run(runtime, x, pixels(2, 2, 3))["y"], expected, 1e-5, 1e-6, strict=True)


def case(opset, op_type, *constants, rank=4, outputs=("y",), x=X, dtype=None, oracles=RUNTIMES, **attributes):
    names = ["" if array is None else f"c{index}" for index, array in enumerate(constants)]
    initializers = [constant(name, array) for name, array in zip(names, constants, strict=True) if name]
    model = with_picture([node(op_type, ["x", *names], outputs, **attributes)], initializers, opset, x, rank, dtype)
    return pytest.param(model, x, oracles, id=f"{op_type}-{opset}")


F = np.float32
EMPTY = F([])
STATISTICS = [F([1, 2, 3])] * 4
REDUCTIONS = ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
CASES = [
    *(case(opset, "Reduce" + name, axes=[1, 3]) for name in REDUCTIONS for opset in (7, 12)),
    case(17, "ReduceMean", axes=[-1], keepdims=0, rank=3),
    case(17, "ReduceLogSum", axes=[2], x=abs(X)),
    case(13, "ReduceMax"),
    case(13, "ReduceSum", [1]),
    *(case(11, name, axis=axis) for name in ("Softmax", "LogSoftmax", "Hardmax") for axis in (0, 2, 3, -1, -2)),
    case(7, "Softmax"),
    case(9, "Softmax", x=X[0, 0], rank=2),
    case(13, "Softmax", axis=1),
    case(7, "Squeeze", x=X[:1, :1], axes=[0], rank=3),
    case(11, "Squeeze", x=X[:1, :1], rank=2),
    case(12, "Unsqueeze", axes=[0, -1], rank=6),
    case(7, "Split", outputs=["a", "y"], axis=3, split=[2, 4]),
    case(11, "Split", outputs=["a", "y", "b"], axis=1),
    case(13, "Split", outputs=["a", "y"]),
    case(13, "Split", [5, 1], outputs=["a", "y"], axis=-1),
    case(9, "Slice", starts=[1, -3], ends=[9, -1], axes=[1, 3]),
    case(9, "Slice", starts=[1], ends=[2]),
    case(9, "TopK", outputs=["y", "i"], k=2, axis=2),
    case(7, "Clip", min=-0.5, max=0.25),
    case(10, "Clip", max=0.25),
    case(10, "Clip", min=0.0, x=X.astype(np.float16)),
    case(10, "Pad", pads=[0, 0, 1, 2, 0, 0, 2, 1], value=1.5),
    case(10, "Pad", pads=[0, 0, 1, 2, 0, 0, 2, 1], value=1.5, x=X.astype(float), oracles=[ferrule]),
    case(7, "Pad", pads=[0, 0, 1, 2, 0, 0, 2, 1], mode="reflect"),
    case(7, "Dropout", outputs=["y", "mask"], ratio=0.3),
    case(7, "Dropout", outputs=["a", "y"], oracles=[ferrule]),
    case(11, "Dropout", ratio=0.3),
    case(7, "BatchNormalization", *STATISTICS, spatial=1, epsilon=0.1),
    case(8, "BatchNormalization", *[abs(X[1])] * 4, spatial=0, momentum=0.5),
    case(12, "BatchNormalization", *STATISTICS),
    *(case(7, "Upsample", scales=[1.0, 1.0, 2.0, 1.5], mode=mode) for mode in ("nearest", "linear")),
    case(9, "Upsample", F([1, 1, 3, 2.5])),
    *(case(10, "Resize", F([1, 1, 0.6, 2.5]), mode=mode) for mode in ("nearest", "linear")),
    case(10, "Resize", F([1, 1, 2, 2])),
    case(11, "Resize", EMPTY, EMPTY, [2, 3, 7, 5], mode="cubic"),
    case(11, "Resize", EMPTY, F([1, 1, 2, 2]), mode="linear"),
    *(
        case(11, "Resize", EMPTY, F([1, 1, 2, 0.5]), coordinate_transformation_mode="tf_half_pixel_for_nn", **rounding)
        for rounding in ({}, {"nearest_mode": "floor"})
    ),
    case(9, "Scatter", np.ones((1, 3, 4, 6), int), X[:1]),
    case(9, "OneHot", [3], F([0, 1]), x=np.array([0, -1, 2]), rank=2, dtype=F, oracles=[ferrule]),
    case(10, "RoiAlign", F([[0, 0, 3, 2]]), [1], output_height=2, output_width=2, oracles=[ferrule]),
    *(case(8, "MeanVarianceNormalization", across_channels=a, normalize_variance=n) for a, n in ((0, 1), (1, 0))),
    case(14, "LayerNormalization", X[0, 0, 0], x=X.astype(np.float16), dtype=F),
    case(7, "ImageScaler", scale=0.5, bias=[1.0, 2.0, 3.0]),
    case(7, "Affine", alpha=2.0, beta=1.0),
    case(7, "Scale", scale=3.0),
    case(7, "ScaledTanh", alpha=2.0, beta=0.5),
    case(7, "ParametricSoftplus", alpha=2.0, beta=0.5),
    case(7, "Crop", border=[1, 2, 0, 1]),
    case(7, "Crop", border=[1, 2, 0, 0], scale=[2, 3]),
    case(9, "DynamicSlice", [1], [3], [2]),
    case(6, "Add", F([1, 2, 3]), broadcast=1, axis=1, oracles=[ferrule]),
    case(6, "Mul", X[0, 0], broadcast=1, oracles=[ferrule]),
    case(6, "PRelu", F([1, 2, 3]), oracles=[ferrule]),
    case(6, "BatchNormalization", *STATISTICS, is_test=1, oracles=[ferrule]),
    case(4, "Reshape", shape=[0, -1], consumed_inputs=[0], rank=2, oracles=[ferrule]),
    case(3, "Concat", X, oracles=[ferrule]),
    case(5, "Selu", oracles=[ferrule]),
]


@pytest.mark.parametrize("model, x, oracles", CASES)
def test_operators(model, x, oracles):
    check_upgrade(model, x, oracles)


@pytest.mark.parametrize(
    "model, x, oracles",
    [
        case(17, "DFT", x=X[..., :2].copy()),
        case(17, "DFT", x=X[..., :1].copy(), axis=2),
        *(case(16, "GridSample", X[..., :2].copy(), mode=mode) for mode in ("bilinear", "bicubic", "nearest")),
        case(11, "ReduceMean", axes=[1]),
    ],
)
def test_up_to_the_decoder(model, x, oracles):
    wrapped = wrap(model, "decode", input="picture")
    assert (wrapped.opset_import[0].version, wrapped.ir_version) == (20, 9)
    onnx.utils.extract_model("wrapped.onnx", "part.onnx", ["x"], ["y"])
    expected = run(onnxruntime, x, pixels(2, 2, 3), path="model.onnx")["y"]
    for runtime in oracles:
        np.testing.assert_allclose(run(runtime, x, path="part.onnx")["y"], expected, atol=1e-5)


def test_subgraphs():
    def branch(*nodes):
        return helper.make_graph(nodes, "branch", [], [value("r", F, [None] * 4)])

    # `t` has another rank in each branch.
    first = branch(node("Relu", ["x"], ["t"]), node("Softmax", ["t"], ["r"]))
    second = branch(
        node("Flatten", ["x"], ["t"]), node("Softmax", ["t"], ["s"]), node("Unsqueeze", ["s"], ["r"], axes=[0, 1])
    )
    for taken in (True, False):
        nodes = [node("If", ["taken"], ["y"], then_branch=first, else_branch=second)]
        check_upgrade(with_picture(nodes, [constant("taken", taken)], 11))


def test_a_scan_over_a_batch():
    row = [None, None]
    steps = [node("Add", ["sum", "row"], ["next"]), node("Clip", ["next"], ["out"], min=0.0)]
    body = helper.make_graph(
        steps, "body", *([value(name, F, row) for name in names] for names in (["sum", "row"], ["next", "out"]))
    )
    scan = node("Scan", ["", "start", "x"], ["total", "y"], body=body, num_scan_inputs=1, directions=[1])
    check_upgrade(with_picture([scan], [constant("start", X[:, 0])], 8))


def with_function(body, calls):
    opsets = [helper.make_opsetid("", 11), helper.make_opsetid("local", 1)]
    function = helper.make_function("local", "F", ["a"], ["b"], body, opsets[:1], ["which"])
    return with_picture(calls, [], 11, opset_imports=opsets, functions=[function])


def referring(op_type, attribute, kind, inputs, outputs):
    made = node(op_type, inputs, outputs)
    made.attribute.add(name=attribute, type=kind, ref_attr_name="which")
    return made


def test_functions():
    body = [
        node("Softmax", ["a"], ["x"], axis=2),
        referring("ReduceMax", "axes", onnx.AttributeProto.INTS, ["x"], ["b"]),
    ]
    calls = [node("F", ["x"], ["t"], domain="local", which=[0]), node("F", ["t"], ["y"], domain="local", which=[3])]
    check_upgrade(with_function(body, calls))


def test_weights_that_old_files_list_as_inputs():
    model = with_picture([node("Mul", ["x", "w"], ["y"])], [constant("w", F([2]))], 7, ir_version=3)
    model.graph.input.append(value("w", F, [1]))
    check_upgrade(model)
    assert [each.name for each in onnx.load("wrapped.onnx").graph.input] == ["x", "picture"]


@pytest.mark.parametrize(
    "model, reason",
    [
        (case(9, "BatchNormalization", *STATISTICS, outputs=["a", "b", "c", "y", "d"]).values[0], "saved_mean"),
        (case(7, "ATen").values[0], "no such operator"),
        (
            with_function(
                [referring("Softmax", "axis", onnx.AttributeProto.INT, ["a"], ["b"])],
                [node("F", ["x"], ["y"], domain="local", which=2)],
            ),
            "the attribute 'axis'",
        ),
    ],
    ids=["statistics", "dropped", "reference"],
)
def test_refusals_say_why(model, reason):
    with pytest.raises(ferrule.errors.NotImplemented, match=f"center-crop needs a newer opset.* to 18: .*{reason}"):
        wrap(model, "center-crop=2,2", input="picture")
