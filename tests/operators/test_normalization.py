import numpy as np
from harness import fuzz, ints


def standardized(x, axes, epsilon):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@fuzz("Softmax", "LogSoftmax", "Hardmax", "LpNormalization")
def test_along_axis(draw):
    x = draw.tensor(draw.dtype(), draw.shape(2), -20, 20)
    case = draw.case([x], draw.optional(axis=draw.axis(x.ndim), p=draw.randint(1, 2)))
    # The evaluator does not flatten the later axes, as opsets before 13 do.
    return case.distrust("reference", when=draw.opset < 13 and draw.op != "LpNormalization")


@fuzz("BatchNormalization")
def test_batch_normalization(draw):
    x = draw.tensor(draw.dtype(), draw.shape(2, 5, empty=False))
    attributes = {"epsilon": 0.25, "momentum": 0.75} | draw.optional(
        training_mode=draw.randint(0, 1), spatial=draw.randint(0, 1)
    )
    shape = x.shape[1:2] if attributes.get("spatial", 1) else x.shape[1:]
    scale, bias = draw.tensor(draw.dtype(1) if draw.opset >= 15 else x.dtype, [2, *shape], -1, 1)
    mean, variance = draw.tensor(draw.dtype(3) if draw.opset >= 14 else x.dtype, [2, *shape], 0, 2)
    s, b, m, v = (
        p.astype(np.float64).reshape(shape + (1,) * (x.ndim - 1 - len(shape))) for p in (scale, bias, mean, variance)
    )
    wide, others = x.astype(np.float64), (0, *range(2, x.ndim))
    expected = [((wide - m) / np.sqrt(v + 0.25) * s + b).astype(x.dtype)]
    if attributes.get("training_mode"):
        running = 0.75 * m.ravel() + 0.25 * wide.mean(others), 0.75 * v.ravel() + 0.25 * wide.var(others)
        expected = [(standardized(x, others, 0.25) * s + b).astype(x.dtype), *(r.astype(mean.dtype) for r in running)]
    return draw.case([x, scale, bias, mean, variance], attributes, outputs=len(expected), expected=expected)


@fuzz("LayerNormalization", "RMSNormalization")
def test_layer_normalization(draw):
    x = draw.tensor(draw.dtype(), draw.shape(1, empty=False))
    axis = draw.axis(x.ndim)
    shapes = [
        draw.choice([x.shape[axis:], draw.broadcast_to(x.shape)])
        for _ in range(draw.randint(1, len(draw.schema.inputs) - 1))
    ]
    inputs = [x, *(draw.tensor(x.dtype, shape, -1, 1) for shape in shapes)]
    # By default the oracles compute even float64 in float32.
    tolerance = 1e-5 if x.dtype == np.float64 else None
    return draw.case(
        inputs, {"axis": axis, "epsilon": 0.25}, outputs=draw.randint(1, len(draw.schema.outputs)), tolerance=tolerance
    )


@fuzz("InstanceNormalization", "GroupNormalization")
def test_group_normalization(draw):
    groups, members = draw.size(False), draw.size(False) if draw.op == "GroupNormalization" else 1
    x = draw.tensor(draw.dtype(), [draw.size(False), groups * members, *draw.shape(1, 3, empty=False)])
    scale, bias = draw.tensor(x.dtype, [2, groups * members], -1, 1)
    y = standardized(x.reshape(len(x), groups, -1), 2, 0.25).reshape(len(x), groups * members, -1)
    y = (y * scale[:, None].astype(np.float64) + bias[:, None].astype(np.float64)).reshape(x.shape).astype(x.dtype)
    attributes = {"epsilon": 0.25} | ({"num_groups": groups} if draw.op == "GroupNormalization" else {})
    return draw.case([x, scale, bias], attributes, expected=[y]).distrust(
        "ort", when=x.dtype != np.float32
    )  # It rounds each step.


@fuzz("MeanVarianceNormalization")
def test_mean_variance_normalization(draw):
    x = draw.tensor(draw.dtype(), [draw.randint(2, 5) for _ in range(4)])
    attributes = draw.optional(axes=draw.axes(4, 2), epsilon=0.25)
    axes, wide = tuple(attributes.get("axes", [0, 2, 3])), x.astype(np.float64)
    y = (wide - wide.mean(axes, keepdims=True)) / (
        wide.std(axes, keepdims=True) + attributes.get("epsilon", float(np.float32(1e-9)))
    )
    return draw.case([x], attributes, expected=[y.astype(x.dtype)]).distrust(
        "ort", when=x.dtype != np.float32
    )  # Likewise.


@fuzz("LRN")
def test_lrn(draw):
    attributes = {"size": draw.randint(1, 6), "alpha": 0.9375} | draw.optional(beta=0.5, bias=2.0)
    return draw.case([draw.tensor(draw.dtype(where=lambda dtype: dtype.itemsize <= 4), draw.shape(3, 5))], attributes)


@fuzz("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def test_loss(draw):
    x = draw.tensor(draw.dtype(), draw.shape(2, empty=False), -1, 0)
    labels = draw.tensor(draw.dtype(1), x.shape[:1] + x.shape[2:], 0, x.shape[1] - 1)
    attributes = draw.optional(reduction=draw.choice(["none", "sum", "mean"]), ignore_index=draw.choice([-100, 1]))
    if "ignore_index" in attributes:
        labels.flat[1::3] = attributes["ignore_index"]
        labels.flat[0] = 0
    weights = draw.tensor(x.dtype, x.shape[1:2], 0.5, 1) if draw.chance() else None
    return draw.case([x, labels, weights], attributes, outputs=draw.randint(1, len(draw.schema.outputs)))


@fuzz("Adagrad", "Adam", "Momentum", domain="ai.onnx.preview.training")
def test_optimizer(draw):
    shapes, lists = [draw.shape() for _ in range(draw.randint(1, 2))], 4 if draw.op == "Adam" else 3
    numbers = {name: draw.randint(1, 7) / 8 for name in sorted(draw.schema.attributes)}
    attributes = numbers | ({"mode": draw.choice(["standard", "nesterov"])} if "mode" in numbers else {})
    tensors = [draw.tensor(np.float32, shape, -1 if kind < 2 else 0, 1) for kind in range(lists) for shape in shapes]
    return draw.case(
        [np.array(0.5, np.float32), ints(draw.randint(0, 3)), *tensors], attributes, outputs=(lists - 1) * len(shapes)
    )


def test_a_written_out_norm_keeps_a_third_operand_of_max(load):
    session = load("""g (float[1, 2] x) => (y)
    <int64[1] last = {-1}, float zero = {0}, float floor = {3}, float one = {1}> {
        mean = ReduceMean(x, last)
        squares = Mul(x, x)
        mean_square = ReduceMean(squares, last)
        squared_mean = Mul(mean, mean)
        variance = Sub(mean_square, squared_mean)
        bounded = Max(variance, zero, floor)
        stable = Add(bounded, one)
        deviation = Sqrt(stable)
        centered = Sub(x, mean)
        y = Div(centered, deviation) }""")
    assert session.run(None, {"x": [[1, 3]]})[0].tolist() == [[-0.5, 0.5]]
