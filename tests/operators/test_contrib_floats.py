"""ONNX Runtime's own activations, fused products and normalisations."""

import ferrule
import numpy as np
import pytest
from contrib_oracle import assert_close, check, evaluate


def test_gelu_family(seeded):
    x, bias = 3 * seeded.floats(2, 5, 19), seeded.floats(19)
    check("Gelu", [x])
    check("BiasGelu", [x, bias])
    check("FastGelu", [x])
    check("FastGelu", [x, bias])
    check("QuickGelu", [x])
    check("QuickGelu", [x], alpha=1.0)


@pytest.mark.parametrize(
    "activation",
    [
        {},
        {"activation": "Relu"},
        {"activation": "Tanh"},
        {"activation": "Sigmoid"},
        {"activation": "LeakyRelu", "activation_params": [0.3]},
        {"activation": "Clip", "activation_params": [-0.5, 2.0]},
        {"activation": "HardSigmoid", "activation_params": [0.1, 0.4]},
    ],
)
def test_fused_conv(activation, seeded):
    x, weights = seeded.floats(2, 4, 9, 8), 0.3 * seeded.floats(6, 2, 3, 3)
    check("FusedConv", [x, weights], group=2, strides=[2, 1], dilations=[1, 2], **activation)
    check("FusedConv", [x, weights, seeded.floats(6), seeded.floats(2, 6, 9, 8)], group=2, pads=[1] * 4, **activation)


@pytest.mark.parametrize(
    "activation",
    [
        {"activation": "Relu"},
        {"activation": "Softplus"},
        {"activation": "LeakyRelu", "activation_alpha": 0.2},
        {"activation": "HardSigmoid", "activation_alpha": 0.1, "activation_beta": 0.3},
        {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 0.7},
    ],
)
def test_fused_gemm(activation, seeded):
    check("FusedGemm", [seeded.floats(3, 7), seeded.floats(7, 5)], **activation)
    inputs = [seeded.floats(7, 3), seeded.floats(5, 7), seeded.floats(5)]
    check("FusedGemm", inputs, transA=1, transB=1, alpha=0.5, beta=2.0, **activation)


@pytest.mark.parametrize(
    ("a", "b", "attributes"),
    [
        ((2, 3, 4), (4, 5), {"alpha": 0.125}),
        ((2, 4, 3), (2, 5, 4), {"transA": 1, "transB": 1}),
        ((3, 2, 6, 4), (2, 6, 4, 5), {"transBatchA": 1}),
        ((4, 2, 6, 3), (5, 2, 6, 4), {"transBatchA": 1, "transA": 1, "transBatchB": 1, "transB": 1}),
        ((3, 4), (4,), {"transB": 1}),
    ],
)
def test_fused_matmul(a, b, attributes, seeded):
    for name in ("FusedMatMul",) if "transBatchA" in attributes else ("FusedMatMul", "TransposeMatMul"):
        check(name, [seeded.floats(*a), seeded.floats(*b)], **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("skip_shape", [(2, 3, 20), (1, 3, 20), (3, 20)])
def test_skip_norms(dtype, skip_shape, seeded):
    x, skip = seeded.floats(2, 3, 20).astype(dtype), seeded.floats(*skip_shape).astype(dtype)
    gamma, beta, bias = seeded.floats(3, 20).astype(dtype)
    check("SkipLayerNormalization", [x, skip, gamma])
    check("SkipLayerNormalization", [x, skip, gamma, beta, bias], (0, 3), epsilon=0.1)
    check("SkipSimplifiedLayerNormalization", [x, skip, gamma], epsilon=0.1)
    check("SkipSimplifiedLayerNormalization", [x, skip, gamma, bias], (0, 3))


def test_skip_norm_statistics(seeded):
    x, skip, gamma = seeded.floats(2, 3, 8), seeded.floats(2, 3, 8), seeded.floats(8)
    total = x + skip
    _, mean, inverse = evaluate(ferrule, "SkipLayerNormalization", [x, skip, gamma], (0, 1, 2))
    assert_close(mean, total.mean(-1, keepdims=True))
    assert_close(inverse, 1 / total.std(-1, keepdims=True))
    _, inverse = evaluate(ferrule, "SkipSimplifiedLayerNormalization", [x, skip, gamma], (0, 2))
    assert_close(inverse, 1 / np.sqrt(np.square(total).mean(-1, keepdims=True)))


@pytest.mark.parametrize("axis", [-1, -2, 1])
def test_simplified_norm(axis, seeded):
    x = seeded.floats(2, 3, 20)
    check("SimplifiedLayerNormalization", [x, seeded.floats(*x.shape[axis:])], (0, 1), axis=axis, epsilon=0.1)
    check("SimplifiedLayerNormalization", [1e-3 * x, seeded.floats(*x.shape[axis:])], axis=axis)


MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]], np.int32)


def test_embed_norm(seeded):
    ids, segment_ids = seeded.below(30, 2, 5), seeded.below(2, 2, 5)
    words, positions, segments = seeded.floats(30, 12), seeded.floats(9, 12), seeded.floats(2, 12)
    gamma, beta = seeded.floats(2, 12)
    inputs = [ids, segment_ids, words, positions, segments, gamma, beta, MASK]
    check("EmbedLayerNormalization", inputs, (0, 1, 2), fed=(0, 1, 7))
    check("EmbedLayerNormalization", [ids, None, words, positions, None, gamma, beta], (0, 1), epsilon=0.1)
    for rows in (1, 2):
        check("EmbedLayerNormalization", [*inputs, seeded.below(9, rows, 5)], (0, 1))


def test_quantised_embed_norm(seeded):
    tables = [seeded.codes(np.uint8, *shape) for shape in [(30, 12), (9, 12), (2, 12), (12,), (12,)]]
    inputs = [
        seeded.below(30, 2, 5),
        seeded.below(2, 2, 5),
        *tables,
        MASK,
        *seeded.scales(5),
        *seeded.codes(np.uint8, 5),
    ]
    check("QEmbedLayerNormalization", inputs, (0, 1))


def test_refusals(seeded):
    with pytest.raises(Exception, match="activation 'Shape' is not supported"):
        evaluate(ferrule, "FusedGemm", [seeded.floats(2, 2)] * 2, activation="Shape")
    with pytest.raises(Exception, match="Clip takes 2 activation_params, found 0"):
        evaluate(ferrule, "FusedConv", [seeded.floats(1, 1, 2)] * 2, activation="Clip")
    too_long = [seeded.below(3, 1, 4), None, seeded.floats(3, 2), seeded.floats(1, 2), None, *seeded.floats(2, 2)]
    with pytest.raises(Exception, match="out of bounds"):
        evaluate(ferrule, "EmbedLayerNormalization", too_long)
