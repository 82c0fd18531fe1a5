"""Tiny decoders and encoders with random weights, as the search operators take them. Two heads of size four."""

import numpy as np
import onnx.parser

from onnx import numpy_helper

VOCABULARY = 24
TOKENS = {"pad_token_id": 0, "eos_token_id": 3}


def _graph(text: str, **shapes: tuple[int, ...]) -> onnx.GraphProto:
    """A weight's values depend on its name alone, so that an encoder and its decoder share them."""
    graph = onnx.parser.parse_graph(text)
    for name, shape in shapes.items():
        values = np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32)
        graph.initializer.append(numpy_helper.from_array(values * 0.6, name))
    return graph


def gpt_decoder() -> onnx.GraphProto:
    return _graph(
        """decoder (int32[b, s] input_ids, int32[b, s] position_ids, int32[b, t] attention_mask,
                    float[2, b, 2, p, 4] past_0) => (float[b, s, 24] logits, float[2, b, 2, t, 4] present_0) {
            words = Gather(table, input_ids)
            places = Gather(positions, position_ids)
            x = Add(words, places)
            y, present_0 = com.microsoft.Attention<num_heads=2, unidirectional=1>(x, qkv, bias, attention_mask, past_0)
            z = Add(x, y)
            logits = MatMul(z, head)
        }""",
        table=(VOCABULARY, 8),
        positions=(64, 8),
        qkv=(8, 24),
        bias=(24,),
        head=(8, VOCABULARY),
    )


_OWN = "float[b, 2, t, 4] present_key_self_0, float[b, 2, t, 4] present_value_self_0"
_CROSS = "float[b, 2, e, 4] {0}_key_cross_0, float[b, 2, e, 4] {0}_value_cross_0"
_LAYER = """
    x = Gather(table, {tokens})
    v = MatMul(x, values)
    y, present_key_self_0, present_value_self_0 =
        com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, v {past})
    heard = com.microsoft.MultiHeadAttention<num_heads=2>(y, {cross}_key_cross_0, {cross}_value_cross_0 {mask})
    z = Sum(x, y, heard)
    logits = MatMul(z, head)
"""
_WEIGHTS: dict[str, tuple[int, ...]] = {"table": (VOCABULARY, 8), "values": (8, 8), "head": (8, VOCABULARY)}


def encoder_and_decoder(hears: bool) -> dict[str, onnx.GraphProto]:
    """As T5 has them or, with `hears`, as Whisper has them, which takes 8 features for each frame."""
    masks, mask = ("", "") if hears else ("int32[b, e] encoder_attention_mask,", ', "", encoder_attention_mask')
    source = "float[b, 8, e]" if hears else "int32[b, e]"
    embed = "Transpose<perm=[0, 2, 1]>(encoder_input_ids)" if hears else "Gather(table, encoder_input_ids)"
    encoder = f"""encoder ({source} encoder_input_ids, {masks} int32[b, t] decoder_input_ids)
        => (float[b, t, 24] logits, float[b, e, 8] encoder_hidden_states, {_OWN}, {_CROSS.format("present")})
        <int64[4] heads = {{0, 0, 2, 4}}> {{
            encoder_hidden_states = {embed}
            split = Reshape(encoder_hidden_states, heads)
            present_key_cross_0 = Transpose<perm=[0, 2, 1, 3]>(split)
            present_value_cross_0 = Sin(present_key_cross_0)
            {_LAYER.format(tokens="decoder_input_ids", past="", cross="present", mask=mask)}
        }}"""
    past = ', "", "", "", past_key_self_0, past_value_self_0'
    decoder = f"""decoder (int32[b, 1] input_ids, {masks} float[b, 2, p, 4] past_key_self_0,
        float[b, 2, p, 4] past_value_self_0, {_CROSS.format("past")}) => (float[b, 1, 24] logits, {_OWN}) {{
            {_LAYER.format(tokens="input_ids", past=past, cross="past", mask=mask)}
        }}"""
    return {"encoder": _graph(encoder, **_WEIGHTS), "decoder": _graph(decoder, **_WEIGHTS)}
