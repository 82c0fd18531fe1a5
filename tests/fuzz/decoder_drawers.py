"""Drawers for ONNX Runtime's operators of language models, other than the plain attention operators."""

import numpy as np
from contrib_drawers import below, codes, contrib, floats, maybe, real_type, rotary_tables, scales, sizes, some, width
from harness import ints

from bench.recipes.searches import TOKENS, VOCABULARY, encoder_and_decoder, gpt_decoder


@contrib("DecoderMaskedMultiHeadAttention")
def draw_decoder_masked_attention(draw):
    (batch, beams, heads, size, held), capacity = sizes(draw, 5), 40
    rows = batch * beams
    inputs = [*floats(draw, 3, rows, 1, heads * size), maybe(draw, below(draw, 2, rows, held + 1)), None]
    inputs += [*floats(draw, 2, rows, heads, capacity, size), ints([held], np.int32), ints([beams], np.int32)]
    inputs += [maybe(draw, below(draw, beams, batch, beams, capacity)), maybe(draw, floats(draw, 3 * heads * size))]
    return draw.case(inputs, {"num_heads": heads, "past_present_share_buffer": 1}, outputs=3)


@contrib("SparseAttention")
def draw_sparse_attention(draw):
    dtype, (batch, groups, queries) = real_type(draw), [draw.randint(1, 3) for _ in range(3)]
    lengths = below(draw, 9, batch) + queries
    inputs = [floats(draw, batch, queries, count * 8, dtype=dtype) for count in (2 * groups, groups, groups)]
    inputs += [*floats(draw, 2, batch, groups, 12, 8, dtype=dtype), ints([[0, 1, 3, 5]], np.int32)]
    inputs += [ints([[0, 0, 1, draw.randint(0, 1), 2]], np.int32), ints([max(lengths)], np.int32), lengths]
    attributes = {"num_heads": 2 * groups, "kv_num_heads": groups, "sparse_block_size": 4} | some(draw, do_rotary=1)
    return draw.case(inputs + rotary_tables(draw, 4, dtype) * attributes.get("do_rotary", 0), attributes, outputs=3)


@contrib("MRotaryEmbedding")
def draw_multimodal_rotary_embedding(draw):
    (batch, tokens, heads), sections, dtype = sizes(draw, 3), sizes(draw, 3), real_type(draw)
    x, positions = (
        floats(draw, batch, heads, tokens, 2 * sum(sections), dtype=dtype),
        below(draw, 16, 3, batch, tokens, dtype=np.int64),
    )
    attributes = {"mrope_section": sections} | some(draw, mrope_layout=1, interleaved=1, scale=0.5)
    return draw.case([x, positions, *rotary_tables(draw, sum(sections), dtype)], attributes)


@contrib("MoE", "QMoE")
def draw_experts(draw):
    dtype, tokens, experts = real_type(draw), draw.size(False), draw.randint(2, 4)
    hidden, inner, bits = draw.choice([16, 32, 64]), draw.choice([16, 48]), draw.choice([2, 4, 8])
    attributes = draw.choice(
        [{"activation_type": "swiglu", "swiglu_fusion": draw.randint(1, 2)}, {"activation_type": "silu"}]
    )
    inputs = [floats(draw, tokens, hidden, dtype=dtype), floats(draw, tokens, experts, dtype=dtype)]
    for columns, depth in (inner * (1 + ("swiglu_fusion" in attributes)), hidden), (hidden, inner):
        if draw.op == "MoE":
            inputs.append(floats(draw, experts, columns, depth, dtype=dtype))
        else:
            inputs.append(codes(draw, np.uint8, experts, columns, depth * bits // 8))
            inputs.append(scales(draw, experts, columns, *draw.choice([[], [depth // 16]]), dtype=dtype))
            attributes["expert_weight_bits"] = bits
        inputs.append(maybe(draw, floats(draw, experts, columns, dtype=dtype)))
    return draw.case(inputs, attributes | some(draw, k=2, normalize_routing_weights=1))


@contrib("MatMulBnb4")
def draw_bnb4(draw):
    dtype, depth, columns, block = real_type(draw), draw.choice([5, 32, 64]), width(draw), draw.choice([16, 32])
    inputs = [
        floats(draw, *sizes(draw, draw.randint(0, 2)), depth, dtype=dtype),
        codes(draw, np.uint8, -(-depth * columns // 2)),
    ]
    inputs.append(scales(draw, -(-depth * columns // block), dtype=dtype))
    return draw.case(inputs, {"K": depth, "N": columns, "block_size": block, "quant_type": draw.randint(0, 1)})


@contrib("CausalConvWithState")
def draw_causal_convolution(draw):
    batch, channels, tokens, taps = sizes(draw, 4)
    inputs = [
        floats(draw, batch, channels, tokens),
        floats(draw, channels, 1, taps),
        maybe(draw, floats(draw, channels)),
    ]
    return draw.case(
        [*inputs, maybe(draw, floats(draw, batch, channels, taps - 1))], some(draw, activation="silu"), outputs=2
    )


@contrib("LinearAttention")
def draw_linear_attention(draw):
    (batch, tokens, heads, depth), size = sizes(draw, 4), width(draw)
    rule = draw.choice(["linear", "gated", "delta", "gated_delta"])
    inputs = [*floats(draw, 2, batch, tokens, heads * depth) / 2, floats(draw, batch, tokens, heads * size)]
    inputs.append(maybe(draw, floats(draw, batch, heads, depth, size)))
    inputs.append(-scales(draw, batch, tokens, heads * draw.choice([1, depth])) if "gated" in rule else None)
    inputs.append(scales(draw, batch, tokens, heads) * 10 if "delta" in rule else None)
    return draw.case(inputs, {"q_num_heads": heads, "kv_num_heads": heads, "update_rule": rule}, outputs=2)


@contrib("GatedAdd", "GatedRMSNorm", "LinearAttentionGate")
def draw_gate(draw):
    shape = draw.shape(1, 3, empty=False)
    x, y = floats(draw, 2, *shape, dtype=real_type(draw))
    if draw.op == "GatedAdd":
        return draw.case([x, y, floats(draw, *shape[:-1], 1, dtype=x.dtype)])
    if draw.op == "GatedRMSNorm":
        return draw.case([x, floats(draw, shape[-1], dtype=x.dtype), y], some(draw, activation="sigmoid", epsilon=0.1))
    return draw.case([x, *floats(draw, 2, shape[-1]), y], outputs=2)


@contrib("BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch")
def draw_search(draw):
    batch, length, beams = (draw.randint(1, 3) for _ in range(3))
    source, attributes = below(draw, VOCABULARY, batch, length), {"decoder": gpt_decoder()}
    hears, has_beams = draw.op.startswith("Whisper"), "Beam" in draw.op
    if hears or (has_beams and draw.chance()):
        attributes = encoder_and_decoder(hears) | {"model_type": 1 + hears, "decoder_start_token_id": 1}
    inputs = [floats(draw, batch, 8, length) if hears else source, ints([length + draw.randint(1, 4)], np.int32), None]
    if has_beams:
        inputs += [ints([beams], np.int32), ints([draw.randint(1, beams)], np.int32), maybe(draw, scales(draw, 1) * 50)]
    inputs += [maybe(draw, scales(draw, 1) * 50), maybe(draw, np.minimum(below(draw, 4, VOCABULARY), 1))]
    if draw.op == "Sampling":
        inputs += [None, None, None, ints([7], np.int32)]
        attributes["top_p"] = 0.8
    attributes |= TOKENS | some(draw, no_repeat_ngram_size=2)
    return draw.case(inputs, attributes, outputs=draw.randint(1, 2) if has_beams else 1)
