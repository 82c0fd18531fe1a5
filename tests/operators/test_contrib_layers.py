"""ONNX Runtime's operators for mixtures of experts and hybrid language models."""

import ferrule
import numpy as np
import onnxruntime
import pytest
from contrib_oracle import check, evaluate
from test_contrib_attention import rotary_tables

SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
ACTIVATIONS = [
    {"activation_type": "relu"},
    {"activation_type": "gelu"},
    {"activation_type": "silu"},
    {"activation_type": "identity"},
    SWIGLU,
    SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.8},
]


@pytest.mark.parametrize("attributes", ACTIVATIONS, ids=str)
@pytest.mark.parametrize(("k", "normalizes"), [(1, 0), (2, 0), (3, 1)])
def test_experts(attributes, k, normalizes, seeded):
    inner = 24 * (1 + attributes.get("swiglu_fusion", 0))
    first, second = (
        [0.3 * seeded.floats(5, inner, 16), seeded.floats(5, inner)],
        [seeded.floats(5, 16, 24), seeded.floats(5, 16)],
    )
    inputs = [seeded.floats(2, 7, 16), seeded.floats(14, 5), *first, *second]
    check("MoE", inputs, fed=(0, 1), k=k, normalize_routing_weights=normalizes, **attributes)


def unpacked(packed, bits):
    return ((packed[..., None] >> np.arange(0, 8, bits)) % 2**bits).reshape(*packed.shape[:-1], -1)


def dequantized(codes, scales, zero_points, bits):
    points = (
        2 ** (bits - 1)
        if zero_points is None
        else unpacked(zero_points, bits)[..., : scales.shape[-1]].reshape(*codes.shape[:2], -1, 1)
    )
    scales = scales.reshape(*codes.shape[:2], -1, 1)
    return (
        ((unpacked(codes, bits).reshape(*scales.shape[:3], -1) - points) * scales)
        .reshape(*codes.shape[:2], -1)
        .astype(np.float32)
    )


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block", [0, 32])
@pytest.mark.parametrize("tokens", [1, 19])
@pytest.mark.parametrize("is_symmetric", [False, True])
def test_quantised_experts(bits, block, tokens, is_symmetric, seeded):
    inputs = [seeded.floats(tokens, 64), seeded.floats(tokens, 4)]
    floats, zero_points = inputs.copy(), []
    for columns, depth in (256, 64), (64, 128):
        scales = seeded.scales(4, columns, *[depth // block] if block else []) * 16 / 2**bits
        inputs += [seeded.codes(np.uint8, 4, columns, depth * bits // 8), scales, seeded.floats(4, columns)]
        zero_points.append(
            None if is_symmetric else seeded.codes(np.uint8, *scales.shape[:-1], -(-scales.shape[-1] * bits // 8))
        )
        floats += [dequantized(inputs[-3], scales, zero_points[-1], bits), inputs[-1]]
    routing = SWIGLU | {"k": 2, "normalize_routing_weights": 1}
    attributes = routing | {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    inputs += [None, None, None, *zero_points]
    # ONNX Runtime rounds the activations of blocks of 2 and 8 bits to bytes, so there its float experts are the oracle.
    expected = evaluate(onnxruntime, "MoE", floats, **routing) if block and bits != 4 else None
    check("QMoE", inputs, fed=(0, 1), expected=expected, **attributes)


def test_experts_that_no_token_chooses_are_not_read(seeded):
    router, first, second = np.array([[9, 0, 8]] * 5, np.float32), seeded.floats(3, 8, 16), seeded.floats(3, 16, 8)
    first[1] = second[1] = np.nan
    assert np.isfinite(evaluate(ferrule, "MoE", [seeded.floats(5, 16), router, first, None, second], k=2)[0]).all()


@pytest.mark.parametrize("is_normal", [0, 1])
@pytest.mark.parametrize(("rows", "depth", "columns", "block"), [(1, 64, 48, 32), (9, 128, 33, 64), (3, 21, 7, 16)])
def test_bnb4(is_normal, rows, depth, columns, block, seeded):
    weights = [seeded.codes(np.uint8, -(-depth * columns // 2)), seeded.scales(-(-depth * columns // block))]
    check(
        "MatMulBnb4",
        [seeded.floats(2, rows, depth), *weights],
        K=depth,
        N=columns,
        block_size=block,
        quant_type=is_normal,
    )


@pytest.mark.parametrize("activation", ["none", "silu"])
@pytest.mark.parametrize("tokens", [1, 6])
def test_causal_convolution(activation, tokens, seeded):
    inputs = [seeded.floats(2, 5, tokens), seeded.floats(5, 1, 4), seeded.floats(5), seeded.floats(2, 5, 3)]
    check("CausalConvWithState", inputs, (0, 1), fed=(0, 3), activation=activation)
    check("CausalConvWithState", inputs[:2], (0, 1), activation=activation)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("heads", "key_heads"), [(2, 2), (4, 2), (2, 4)])
@pytest.mark.parametrize("size", [5, 32])
def test_linear_attention(rule, heads, key_heads, size, seeded):
    query, key = seeded.floats(2, 7, heads * 8), 0.3 * seeded.floats(2, 7, min(heads, key_heads) * 8)
    decay = -np.abs(seeded.floats(2, 7, key_heads)) if "gated" in rule else None
    rate = 30 * seeded.scales(2, 7, key_heads) if "delta" in rule else None
    inputs = [query, key, seeded.floats(2, 7, key_heads * size), seeded.floats(2, key_heads, 8, size), decay, rate]
    check("LinearAttention", inputs, (0, 1), fed=range(6), q_num_heads=heads, kv_num_heads=key_heads, update_rule=rule)


def test_gates(seeded):
    x, y = seeded.floats(2, 2, 3, 12)
    check("LinearAttentionGate", [x, *seeded.floats(2, 12), y], (0, 1), fed=(0, 3))
    check("GatedAdd", [x, y, seeded.floats(2, 3, 1)], fed=(0, 1, 2))
    for activation in "silu", "sigmoid":
        check("GatedRMSNorm", [x, seeded.floats(4), y], fed=(0, 2), epsilon=0.1, activation=activation)


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize("interleaved", [0, 1])
def test_multimodal_rotary_embedding(layout, interleaved, seeded):
    others = [seeded.below(16, 3, 2, 5, dtype=np.int64), *rotary_tables(seeded, 8)]
    attributes = {"mrope_section": [4, 2, 2], "mrope_layout": layout, "interleaved": interleaved}
    check("MRotaryEmbedding", [seeded.floats(2, 3, 5, 16), *others], fed=(0, 1), scale=0.7, **attributes)
    check(
        "MRotaryEmbedding",
        [seeded.floats(2, 5, 48), *others],
        fed=(0, 1),
        num_heads=2,
        rotary_embedding_dim=16,
        **attributes,
    )
