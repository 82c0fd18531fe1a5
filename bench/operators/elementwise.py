"""Cases for functions of elements, casts, reductions and norms."""

from collections.abc import Iterator

import numpy as np

from bench.operators.case import (
    BYTES,
    COMMON_TYPES,
    FLOATS,
    IMAGE,
    TOKENS,
    Case,
    case,
    constant,
    fed,
    given,
    indices,
    ints,
    positive,
    quantized,
    weights,
)
from onnx import helper

X = fed(*TOKENS)
WIDTH = TOKENS[-1]
REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")


def functions() -> Iterator[Case]:
    for name in "Log", "Sqrt", "Reciprocal", "Log1p":
        yield case(name, "", positive(*TOKENS))
    for name in "Acos", "Asin", "Atanh", "Tan":
        yield case(name, "", fed(*TOKENS, low=-0.99, high=0.99))
    yield case("Acosh", "", fed(*TOKENS, low=1, high=9))
    for name in "Add", "Mul", "Sub", "Div", "Max", "Less", "Equal":
        right = positive if name == "Div" else fed
        types = ("float32", "int64")
        yield case(name, "", X, right(*TOKENS))
        yield case(name, "scalar", X, given(3), types=types)
        yield case(name, "row", X, constant(right(WIDTH)), types=types)
        yield case(name, "column", X, right(*TOKENS[:2], 1), types=types)
        yield case(name, "outer", fed(512, 1), right(1, 512), types=types)
        yield case(name, "3 channels last", fed(256, 256, 3), constant(right(3)))
    yield case("And", "", X, X)
    yield case("And", "masks", fed(4, 1, 1, 256), fed(1, 1, 256, 256), types=["bool"])
    for name in "Max", "Min", "Sum", "Mean":
        yield case(name, "of 3", X, X, X)
    yield case("Mod", "", X, positive(*TOKENS), types=COMMON_TYPES[3:7])
    yield case("Mod", "scalar", X, given(3), types=["int64"])
    yield case("Mod", "fmod", X, positive(*TOKENS), fmod=1, types=FLOATS)
    yield case("Pow", "", positive(*TOKENS), fed(*TOKENS, low=0, high=3))
    for exponent in 2, 3, 0.5, 1.7:
        yield case("Pow", f"to {exponent}", positive(*TOKENS), given(exponent))
    yield case("BitShift", "", X, fed(*TOKENS, low=0), direction="LEFT")
    yield case("Clip", "", X, given(1), given(3))
    yield case("PRelu", "", fed(*IMAGE), weights(IMAGE[1], 1, 1))
    yield case("Where", "", fed(*TOKENS, dtype="bool"), X, X)
    yield case("Where", "mask", fed(2, 1, 128, 128, dtype="bool"), fed(2, 12, 128, 128), given(-1e4))
    yield case("Gelu", "", X)
    yield case("Gelu", "tanh", X, approximate="tanh")
    yield case("ImageScaler", "", fed(1, 3, 224, 224), bias=[0.1, 0.2, 0.3], scale=0.5)
    for name in "Affine", "ScaledTanh", "ParametricSoftplus":
        yield case(name, "", X, alpha=0.5, beta=2.0)
    yield case("Scale", "", X, scale=0.5)
    yield case("com.microsoft.BiasGelu", "", X, weights(WIDTH))
    yield case("com.microsoft.FastGelu", "", X, weights(WIDTH))


def casts() -> Iterator[Case]:
    for target in COMMON_TYPES:
        code, sources = helper.np_dtype_to_tensor_dtype(np.dtype(target)), [t for t in COMMON_TYPES if t != target]
        yield case("Cast", f"to {target}", fed(*TOKENS, low=0, high=100), to=code, types=sources)
    yield case("CastLike", "", X, given(0, "float64"), types=["float32"])
    yield case("BitCast", "", X, to=helper.np_dtype_to_tensor_dtype(np.dtype("int32")), types=["float32"])
    scale, scales = given(0.05, "float32"), constant(fed(IMAGE[1], low=0.04, high=0.1, dtype="float32"))
    floats, zeros = fed(*IMAGE, dtype="float32"), given([0] * IMAGE[1])
    for prefix in "", "com.microsoft.":
        yield case(prefix + "QuantizeLinear", "", floats, scale, given(3), types=BYTES, slack=1)
        yield case(prefix + "DequantizeLinear", "", quantized(*IMAGE), scale, given(3), types=BYTES)
    yield case("QuantizeLinear", "by channel", floats, scales, zeros, types=BYTES, slack=1)
    yield case("DequantizeLinear", "by channel", quantized(*IMAGE), scales, zeros, types=BYTES)
    yield case("DynamicQuantizeLinear", "", X, outputs=3, slack=1)


def reductions() -> Iterator[Case]:
    axes = {"last": [3], "channels": [1], "pixels": [2, 3], "scattered": [0, 2], "all": [0, 1, 2, 3]}
    for kind in REDUCTIONS:
        low, high = {"Prod": (0.999, 1.001), "LogSum": (1, 4)}.get(kind, (-3, 4))
        for variant, chosen in axes.items():
            # ONNX Runtime rounds each term of LogSumExp to the type.
            types = FLOATS if kind == "LogSumExp" and variant == "last" else None
            yield case(f"Reduce{kind}", variant, fed(4, 32, 24, 64, low=low, high=high), ints(*chosen), types=types)
    for name in "ReduceSum", "ReduceMax":
        yield case(name, "rows of 4", fed(50000, 4), ints(1))
    for name in "ArgMax", "ArgMin":
        yield case(name, "last", fed(8, 32000, high=100), axis=-1)
        yield case(name, "channels", fed(1, 21, 128, 128), axis=1)
        yield case(name, "rows of 10", fed(20000, 10), axis=1)
    for name, operand in ("CumSum", X), ("CumProd", fed(*TOKENS, low=0.99, high=1.01)):
        yield case(name, "last", operand, given(2, "int64"))
        yield case(name, "inner", operand, given(1, "int64"))
    yield case("TopK", "50 of 32000", fed(8, 32000, high=1e4), ints(50), outputs=2)
    yield case("TopK", "1 of 1000", fed(256, 1000), ints(1), outputs=2)
    yield case("TopK", "2 of 8", fed(8192, 8), ints(2), outputs=2)
    yield case("TopK", "sort", fed(8, 4096), ints(4096), outputs=2)
    yield case("TopK", "inner", fed(1, 80, 2100), ints(5), outputs=2, axis=1)
    for name in "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool":
        yield case(name, "", fed(*IMAGE))
        yield case(name, "7x7", fed(2, 2048, 7, 7))


def norms() -> Iterator[Case]:
    for name in "Softmax", "LogSoftmax", "Hardmax", "LpNormalization":
        yield case(name, "last", X)
        yield case(name, "channels", fed(1, 21, 96, 96), axis=1)
        yield case(name, "rows of 4", fed(50000, 4))
    yield case("LpNormalization", "L1", X, p=1)
    gain, per_channel = weights(WIDTH), constant(positive(IMAGE[1]))
    yield case("LayerNormalization", "", X, gain, gain)
    yield case("LayerNormalization", "no bias", X, gain)
    yield case("LayerNormalization", "computed gain", X, fed(WIDTH), fed(WIDTH))
    yield case("LayerNormalization", "gain of each sample", X, fed(2, 1, WIDTH), fed(2, 1, WIDTH))
    yield case("LayerNormalization", "3 axes", fed(*IMAGE), weights(*IMAGE[1:]), weights(*IMAGE[1:]), axis=1)
    yield case("LayerNormalization", "statistics", X, gain, gain, outputs=3)
    yield case("RMSNormalization", "", X, gain)
    yield case("SimplifiedLayerNormalization", "", X, gain)
    yield case("com.microsoft.SkipLayerNormalization", "", X, X, gain, gain, gain)
    yield case("com.microsoft.SkipSimplifiedLayerNormalization", "", X, X, gain)
    yield case("BatchNormalization", "", fed(*IMAGE), *[per_channel] * 4)
    yield case("BatchNormalization", "rows", fed(4096, IMAGE[1]), *[per_channel] * 4)
    yield case("InstanceNormalization", "", fed(*IMAGE), per_channel, per_channel)
    yield case("InstanceNormalization", "computed gain", fed(1, 128, 2000), fed(128), fed(128))
    yield case("GroupNormalization", "", fed(*IMAGE), per_channel, per_channel, num_groups=8)
    yield case("MeanVarianceNormalization", "", fed(*IMAGE))
    yield case("LRN", "", fed(*IMAGE), size=5)
    for name in "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss":
        yield case(name, "", fed(256, 1000, low=-9, high=0), indices(1000, 256))


def cases() -> Iterator[Case]:
    for family in functions, casts, reductions, norms:
        yield from family()
