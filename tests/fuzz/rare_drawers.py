"""Drawers for ONNX Runtime's rarer operators. test_rare_operators.py compares them with it."""

import functools

import numpy as np
from contrib_drawers import below, contrib, floats, maybe, sizes, some, window
from harness import draws, ints

blocked = functools.partial(draws, domain="com.microsoft.nchwc")


@contrib("BranchwiseRMSNorm", "HyperConnectionPreMix", "HyperConnectionPostMix")
def draw_streams(draw):
    rows, streams, features = sizes(draw, 3)
    is_flat = draw.chance()
    x = floats(draw, rows, streams * features) if is_flat else floats(draw, rows, streams, features)
    attributes = {"num_branches": streams} if is_flat else {}
    if draw.op == "BranchwiseRMSNorm":
        scale = floats(draw, draw.choice([features, streams * features]))
        return draw.case([x, maybe(draw, scale)], attributes | some(draw, epsilon=0.1))
    gates = floats(draw, *draw.choice([(rows, streams), (rows, streams, features)]))
    if draw.op == "HyperConnectionPreMix":
        return draw.case([x, gates], attributes | some(draw, reduction_scale=0.5))
    return draw.case(
        [x, floats(draw, rows, features), gates, maybe(draw, floats(draw, rows, streams, streams))], attributes
    )


@contrib("EngramGate")
def draw_engram_gate(draw):
    batch, tokens, streams, features = sizes(draw, 4)
    inputs = [*floats(draw, 2, batch, tokens, streams, features), floats(draw, batch, tokens, features)]
    return draw.case([*inputs, *floats(draw, 3, streams, features)], outputs=2, tolerance=1e-3)


@contrib("ScaledSiLU", "SampleOp")
def draw_unary(draw):
    x = floats(draw, *draw.shape(1, 3, empty=False))
    return draw.case([x]) if draw.op == "SampleOp" else draw.case([x, maybe(draw, floats(draw))], some(draw, alpha=0.3))


@contrib("ConvTransposeWithDynamicPads")
def draw_transposed_convolution(draw):
    channels, filters = sizes(draw, 2)
    inputs = [floats(draw, 1, channels, 4, 5), floats(draw, channels, filters, 3, 2), below(draw, 2, 4, dtype=np.int64)]
    return draw.case([*inputs, maybe(draw, floats(draw, filters))], some(draw, strides=[2, 1]))


@contrib("ExpandDims", "GatherND", "Pad", "Trilu", "UnfoldTensor")
def draw_movement(draw):
    x = floats(draw, 3, 4, draw.randint(3, 6))
    if draw.op == "ExpandDims":
        return draw.case([x, ints(draw.randint(-4, 3), np.int32)])
    if draw.op == "GatherND":
        return draw.case([x, below(draw, 3, 2, draw.randint(1, 3), dtype=draw.choice([np.int32, np.int64]))])
    if draw.op == "Pad":
        mode = draw.choice(["constant", "reflect", "edge"])
        return draw.case([x, below(draw, 3, 6, dtype=np.int64), maybe(draw, floats(draw, 1))], {"mode": mode})
    if draw.op == "Trilu":
        return draw.case([x, maybe(draw, ints(draw.randint(-2, 2)))], some(draw, upper=0))
    return draw.case([x], {"size": draw.randint(1, 3)} | some(draw, dim=draw.randint(-3, 2), step=2))


@contrib("GridSample")
def draw_grid_sample(draw):
    attributes = some(draw, align_corners=1, mode=draw.choice(["nearest", "bicubic"]), padding_mode="border")
    return draw.case([floats(draw, 2, 2, 4, 5), floats(draw, 2, 3, 2, 2) * 1.2], attributes)


@contrib("Range")
def draw_range(draw):
    dtype = draw.choice([np.int32, np.int64, np.float32])
    return draw.case([ints(draw.randint(-3, 3), dtype), ints(draw.randint(4, 9), dtype), maybe(draw, ints(2, dtype))])


@contrib("Unique")
def draw_unique(draw):
    return draw.case([below(draw, 5, draw.randint(1, 20)).astype(np.float32)], outputs=3)


@contrib("MurmurHash3")
def draw_hash(draw):
    keys = draw.tensor(
        draw.choice([np.int32, np.uint32, np.int64, np.float32, np.float64, object]), draw.shape(1, 2, False)
    )
    return draw.case([keys], some(draw, positive=0, seed=42))


@contrib("CDist", "Inverse", "MatMulInteger16", "SparseToDenseMatMul")
def draw_matrices(draw):
    rows, depth, columns = sizes(draw, 3)
    if draw.op == "Inverse":
        return draw.case([floats(draw, rows, depth, depth) + np.eye(depth, dtype=np.float32) * 2 * depth])
    if draw.op == "CDist":
        metric = draw.choice(["euclidean", "sqeuclidean"])
        return draw.case([floats(draw, rows, depth), floats(draw, columns, depth) + 3], {"metric": metric})
    if draw.op == "MatMulInteger16":
        return draw.case([draw.tensor(np.int16, shape, -999, 999) for shape in ((rows, depth), (depth, columns))])
    return draw.case([floats(draw, rows, depth), floats(draw, columns, depth)], {"transB": 1} | some(draw, alpha=2.0))


@contrib("BifurcationDetector", "DynamicTimeWarping", "NGramRepeatBlock")
def draw_tokens(draw):
    def tokens(*shape):
        return below(draw, 3, *shape, dtype=np.int64)

    if draw.op == "DynamicTimeWarping":
        return draw.case([floats(draw, draw.randint(2, 6), draw.randint(2, 9))])
    if draw.op == "NGramRepeatBlock":
        return draw.case([tokens(2, 9), floats(draw, 2, 3)], {"ngram_size": draw.randint(1, 3)})
    start = draw.randint(0, 5)
    return draw.case(
        [tokens(8), tokens(3), ints(start), maybe(draw, tokens(9 - start))], some(draw, max_ngram_size=5), outputs=2
    )


@contrib("CropAndResize")
def draw_crop(draw):
    inputs = [floats(draw, 2, 2, 5, 6), floats(draw, 3, 4) * 0.6 + 0.5, below(draw, 2, 3), below(draw, 4, 2) + 1]
    return draw.case(inputs, some(draw, mode="nearest", extrapolation_value=2.0))


@contrib("WordConvEmbedding")
def draw_word_embedding(draw):
    # ONNX Runtime leaves the result of an empty word unwritten.
    words = (below(draw, 5, 3, 6) + 1) * (np.arange(6) <= below(draw, 6, 3, 1))
    return draw.case([words, floats(draw, 4, 1, 2, 3), floats(draw, 4), floats(draw, 6, 3)])


@blocked(
    "AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool", "Upsample", "ReorderInput", "ReorderOutput", "Conv"
)
def draw_blocked(draw):
    x = floats(draw, draw.randint(1, 2), 16 * draw.randint(1, 2), 5, 6)
    if draw.op == "Conv":
        return draw.case(
            [x, floats(draw, 16, x.shape[1], 3, 3), maybe(draw, floats(draw, 16))], some(draw, activation="Relu")
        )
    attributes = {"Upsample": {"scales": [1, 1, 2, 3]}, "ReorderOutput": {"channels": x.shape[1] - 1}}
    return draw.case([x], window(draw) if draw.op in ("AveragePool", "MaxPool") else attributes.get(draw.op))
