"""Cases for products, convolutions, pools, recurrent layers and attention, in floats and in bytes."""

from collections.abc import Iterator
from typing import Any

from bench.operators.case import (
    BYTES,
    IMAGE,
    TOKENS,
    Case,
    case,
    constant,
    fed,
    given,
    indices,
    quantized,
    small,
    weights,
)

MS = "com.microsoft."
PADDED: dict[str, Any] = {"pads": [1] * 4}
WINDOW: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], **PADDED}


def products() -> Iterator[Case]:
    rows, matrix = fed(128, 384), weights(384, 384)
    yield case("MatMul", "computed", fed(128, 256), fed(256, 256))
    yield case("MatMul", "constant", rows, matrix, types=["float32", "float16", "float64"])
    yield case("MatMul", "one row", fed(1, 768), weights(768, 768), types=["float32", "float64"])
    yield case("MatMul", "one row, computed", fed(1, 768), fed(768, 768))
    yield case("MatMul", "by a vector", fed(768, 768), fed(768))
    yield case("MatMul", "constant on the left", matrix, fed(384, 128))
    yield case("MatMul", "heads", fed(12, 128, 64), fed(12, 64, 128))
    yield case("MatMul", "many 4x4", fed(8192, 4, 4), fed(8192, 4, 4))
    yield case("Gemm", "", rows, matrix, weights(384), transB=1)
    yield case("Gemm", "computed, transposed", fed(384, 128), fed(384, 384), fed(128, 384), transA=1, alpha=0.5)
    yield case("Einsum", "scores", fed(8, 128, 64), fed(8, 128, 64), equation="hqd,hkd->hqk")
    yield case("Einsum", "positions", fed(12, 14, 14, 64), fed(14, 14, 64), equation="bhwc,hkc->bhwk")
    yield case("Einsum", "dots", fed(256, 768), fed(256, 768), equation="ij,ij->i")
    yield case("Einsum", "outer", fed(512), fed(512), equation="i,j->ij")
    yield case("Det", "", fed(2048, 4, 4))
    yield case(MS + "FusedGemm", "", rows, matrix, weights(384), activation="Relu")
    for name in "FusedMatMul", "TransposeMatMul":
        yield case(MS + name, "", fed(12, 128, 64), fed(12, 128, 64), transB=1, alpha=0.125)


def convolutions() -> Iterator[Case]:
    x = fed(1, 64, 28, 28)
    yield case("Conv", "3x3", x, weights(64, 64, 3, 3), weights(64), **PADDED)
    yield case("Conv", "3x3, computed", x, small(64, 64, 3, 3), **PADDED)
    yield case("Conv", "1x1", x, weights(128, 64, 1, 1))
    yield case("Conv", "1x1, computed", x, small(128, 64, 1, 1))
    yield case("Conv", "first layer", fed(1, 3, 224, 224), weights(32, 3, 3, 3), **WINDOW)
    yield case("Conv", "depthwise", fed(*IMAGE), weights(64, 1, 3, 3), group=64, **PADDED)
    yield case("Conv", "depthwise, computed", fed(*IMAGE), small(64, 1, 3, 3), group=64, **PADDED)
    yield case("Conv", "groups", x, weights(64, 16, 3, 3), group=4, **PADDED)
    yield case("Conv", "blur", fed(1, 1, 256, 256), weights(1, 1, 5, 5), pads=[2] * 4)
    yield case("Conv", "1-D, dilated", fed(1, 64, 1000), weights(64, 64, 7), dilations=[3], pads=[9, 9])
    yield case("Conv", "3-D", fed(1, 16, 8, 24, 24), weights(16, 16, 3, 3, 3), pads=[1] * 6)
    yield case(MS + "FusedConv", "", x, weights(64, 64, 3, 3), weights(64), activation="Relu", **PADDED)
    yield case("ConvTranspose", "4x4", x, weights(64, 32, 4, 4), strides=[2, 2], **PADDED)
    yield case("ConvTranspose", "4x4, computed", x, small(64, 32, 4, 4), strides=[2, 2], **PADDED)
    yield case("ConvTranspose", "1-D", fed(1, 128, 200), weights(128, 64, 16), strides=[8], pads=[4, 4])
    yield case("ConvTranspose", "depthwise", x, weights(64, 1, 4, 4), group=64, strides=[2, 2], **PADDED)
    yield case("ConvTranspose", "3-D", fed(1, 32, 8, 16, 16), weights(32, 16, 2, 2, 2), strides=[2] * 3)
    yield case("DeformConv", "", x, weights(64, 64, 3, 3), fed(1, 18, 28, 28), **PADDED)
    yield case("CausalConvWithState", "", fed(1, 512, 256), weights(512, 1, 4), outputs=2)


def pools() -> Iterator[Case]:
    for name in "MaxPool", "AveragePool", "LpPool":
        yield case(name, "3x3", fed(*IMAGE), **WINDOW)
        yield case(name, "2x2", fed(*IMAGE), kernel_shape=[2, 2], strides=[2, 2])
        yield case(name, "1-D", fed(1, 64, 4000), kernel_shape=[4], strides=[4])
        yield case(name, "3-D", fed(1, 16, 16, 32, 32), kernel_shape=[2] * 3, strides=[2] * 3)
        yield case(name, "9x9, one channel", fed(1, 1, 120, 160), kernel_shape=[9, 9], pads=[4] * 4)
    yield case("MaxPool", "indices", fed(*IMAGE), outputs=2, **WINDOW)
    yield case(MS + "NhwcMaxPool", "", quantized(1, 56, 56, 64), **WINDOW)


def recurrent() -> Iterator[Case]:
    for name, gates, others in ("RNN", 1, ["Relu"]), ("GRU", 3, ["HardSigmoid", "Tanh"]), ("LSTM", 4, ["Softsign"] * 3):
        size = gates * 128
        one_way = weights(1, size, 128), weights(1, size, 128), weights(1, 2 * size)
        both_ways = weights(2, size, 128), weights(2, size, 128), weights(2, 2 * size)
        x = fed(50, 1, 128)
        yield case(name, "", x, *one_way, hidden_size=128)
        yield case(name, "batch of 16", fed(20, 16, 128), *one_way, hidden_size=128)
        yield case(name, "both ways", x, *both_ways, hidden_size=128, direction="bidirectional")
        yield case(name, "other activations", x, *one_way, hidden_size=128, activations=others)
        yield case(name, "computed", x, small(1, size, 128), small(1, size, 128), hidden_size=128)


def attention() -> Iterator[Case]:
    heads, merged, hidden = fed(1, 12, 128, 64), fed(1, 128, 768), fed(1, 128, 384)
    cache = fed(1, 4, 512, 64)
    yield case("Attention", "", heads, heads, heads)
    yield case("Attention", "causal", heads, heads, heads, is_causal=1)
    yield case("Attention", "one query", fed(1, 12, 1, 64), cache, cache)
    yield case(MS + "Attention", "", hidden, weights(384, 1152), weights(1152), num_heads=12)
    yield case(MS + "MultiHeadAttention", "", merged, merged, merged, num_heads=12)
    for variant, count, past in ("prompt", 128, None), ("one token", 1, cache):
        total, entries = count + 512 * bool(past), fed(1, count, 256)
        lengths = given([total - 1], "int32"), given(total, "int32")
        inputs = fed(1, count, 768), entries, entries, past, past, *lengths
        yield case(MS + "GroupQueryAttention", variant, *inputs, outputs=3, num_heads=12, kv_num_heads=4)
    angles, positions = weights(512, 32), indices(512, 1, 128)
    yield case("RotaryEmbedding", "", heads, angles, angles, positions)
    yield case(MS + "RotaryEmbedding", "", heads, positions, angles, angles)
    few = small(1, 64, 256)
    yield case("LinearAttention", "", few, few, few, outputs=2, q_num_heads=4, kv_num_heads=4, update_rule="linear")
    ids, tables = indices(2000, 2, 128, dtype="int32"), (weights(2000, 384), weights(128, 384), None)
    yield case(MS + "EmbedLayerNormalization", "", ids, None, *tables, weights(384), weights(384), outputs=2)


def integer_products() -> Iterator[Case]:
    scale, zero, signed_zero = given(0.02, "float32"), given(3), given(0, "int8")
    result = given(0.5, "float32"), given(64)
    rows, matrix, floats = quantized(128, 384), constant(quantized(384, 384, dtype="int8")), fed(128, 384)
    keys = quantized(12, 64, 128, dtype="int8")
    for variant, left, right in ("constant", rows, matrix), ("heads", quantized(12, 128, 64), keys):
        yield case("MatMulInteger", variant, left, right, zero, types=BYTES)
        yield case(
            "QLinearMatMul", variant, left, scale, zero, right, scale, signed_zero, *result, types=BYTES, slack=1
        )
    yield case(MS + "MatMulIntegerToFloat", "", rows, matrix, scale, scale, zero)
    yield case(MS + "DynamicQuantizeMatMul", "", floats, matrix, scale)
    yield case(MS + "QGemm", "", rows, scale, zero, matrix, scale, signed_zero, None, *result, slack=1)
    x = quantized(1, 64, 28, 28)
    for variant, shape, options in [
        ("3x3", (64, 64, 3, 3), PADDED),
        ("1x1", (128, 64, 1, 1), {}),
        ("depthwise", (64, 1, 3, 3), {"group": 64, **PADDED}),
    ]:
        yield case("ConvInteger", variant, x, constant(quantized(*shape)), zero, zero, types=["uint8"], **options)
        filters = constant(quantized(*shape, dtype="int8")), scale, signed_zero
        yield case("QLinearConv", variant, x, scale, zero, *filters, *result, types=BYTES, slack=1, **options)
    last = quantized(1, 28, 28, 64), scale, zero, constant(quantized(64, 64, 3, 3, dtype="int8")), scale, signed_zero
    yield case(MS + "QLinearConv", "", *last, *result, channels_last=1, slack=1, **PADDED)
    packed, scales = constant(indices(256, 768, 24, 16, dtype="uint8")), weights(768, 24)
    for variant, count in ("one row", 1), ("128 rows", 128):
        yield case(MS + "MatMulNBits", variant, fed(count, 768), packed, scales, K=768, N=768, block_size=32)
    gates = constant(quantized(1, 128, 512, dtype="int8"))
    ranges = [given([0.001], "float32"), given([0], "int8")] * 2
    yield case(MS + "DynamicQuantizeLSTM", "", fed(50, 1, 128), gates, gates, *[None] * 5, *ranges, hidden_size=128)
    projection = constant(quantized(384, 1152, dtype="int8")), weights(1152, dtype="float32")
    yield case(MS + "QAttention", "", quantized(1, 128, 384), *projection, scale, given(1e-3, "float32"), num_heads=12)


def byte_functions() -> Iterator[Case]:
    limits = given(0.05, "float32"), given(3)
    x, result = (quantized(*IMAGE), *limits), (given(0.1, "float32"), given(0))
    for name in "QLinearAdd", "QLinearMul":
        yield case(MS + name, "", *x, *x, *result, slack=1)
    for name in "QLinearLeakyRelu", "QLinearSigmoid", "QLinearGlobalAveragePool":
        yield case(MS + name, "", *x, *result, slack=1)
    yield case(MS + "QLinearAveragePool", "", *x, *result, slack=1, **WINDOW)
    yield case(MS + "QLinearSoftmax", "", *x, given(1 / 256, "float32"), given(0), types=["uint8"], slack=1, opset=13)
    yield case(MS + "QLinearConcat", "", *result, *x, *x, types=BYTES, slack=1, axis=1)
    yield case(MS + "QLinearWhere", "", fed(*IMAGE, dtype="bool"), *x, *x, *result, slack=1)
    table, scales = constant(indices(256, 2000, 384, dtype="uint8")), weights(2000, 24)
    yield case(MS + "GatherBlockQuantized", "", table, indices(2000, *TOKENS[:2]), scales, block_size=32)
    tables = [constant(quantized(*shape)) for shape in ((2000, 384), (128, 384), (2, 384), (384,), (384,))]
    ids = indices(2000, 2, 128, dtype="int32"), indices(2, 2, 128, dtype="int32")
    ranges = [limits[0]] * 5 + [limits[1]] * 5
    yield case(MS + "QEmbedLayerNormalization", "", *ids, *tables, None, *ranges, outputs=2)


def cases() -> Iterator[Case]:
    for family in products, convolutions, pools, recurrent, attention, integer_products, byte_functions:
        yield from family()
