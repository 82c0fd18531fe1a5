import numpy as np
from harness import HALVES, fuzz


def packed(heads):
    """[batch, heads, length, size] as [batch, length, heads * size]."""
    batch, count, length, size = heads.shape
    return heads.swapaxes(1, 2).reshape(batch, length, count * size)


def draw_heads(draw, dtype):
    batch, shared, size = draw.randint(1, 2), draw.randint(1, 2), draw.choice([1, 4, 6, 16])
    queries, keys = (draw.choice([1, 2, 3, 5, 35]) for _ in range(2))
    shapes = [shared * draw.randint(1, 3), queries, size], [shared, keys, size], [shared, keys, draw.size(False)]
    return [draw.tensor(dtype, [batch, *shape], -1, 1) for shape in shapes]


@fuzz("Attention", cases=60)
def test_attention(draw):
    dtype = draw.dtype()
    q, k, v = draw_heads(draw, dtype)
    attributes = draw.optional(
        is_causal=draw.randint(0, 1),
        scale=0.25,
        softcap=draw.choice([0.0, 0.5]),
        qk_matmul_output_mode=draw.randint(0, 3),
    )
    attributes |= draw.optional(left_window_size=draw.randint(-1, 3), right_window_size=draw.randint(-1, 3))
    past = draw.randint(0, 4) if draw.chance(0.4) else None
    pasts = [None if past is None else draw.tensor(dtype, [*x.shape[:2], past, x.shape[3]], -1, 1) for x in (k, v)]
    keys = k.shape[2] + (past or 0)
    counts = (
        draw.tensor(np.int64, q.shape[:1], 0, keys) if past is None and draw.opset >= 24 and draw.chance(0.4) else None
    )
    covered = draw.randint(1, keys) if draw.opset >= 24 and draw.chance(0.2) else keys
    shape = [*draw.broadcast_to(q.shape[:2]), q.shape[2], covered]
    mask = draw.tensor(draw.choice([dtype, bool]), shape) if draw.chance(0.6) else None
    if draw.chance():
        attributes |= {"q_num_heads": q.shape[1], "kv_num_heads": k.shape[1]}
        q, k, v = map(packed, (q, k, v))
    outputs = draw.choice([3, 4] if past is not None else [1] if dtype in HALVES else [1, 4])
    # The evaluator takes the square root of the scale in float32.
    tolerance = 1e-6 if dtype == np.float64 else None
    case = draw.case([q, k, v, mask, *pasts, counts], attributes, outputs=outputs, tolerance=tolerance)
    stage = attributes.get("qk_matmul_output_mode", 0) if outputs == 4 else None
    case.distrust("reference", when=stage == 0 and attributes.get("softcap"))  # It gives the capped scores.
    case.distrust("ort", when=attributes.get("is_causal") and q.shape[-2] == 1)  # It lets a lone query see every key.
    return case.distrust("ort", when=stage == 2)  # It masks with the lowest finite number.


@fuzz("FlexAttention", domain="ai.onnx.preview")
def test_flex_attention(draw):
    return draw.case(draw_heads(draw, draw.dtype()), {"scale": draw.choice([0.25, 1.0])})


@fuzz("RotaryEmbedding")
def test_rotary_embedding(draw):
    dtype, batch, heads, length, pairs = draw.dtype(), *(draw.size(False) for _ in range(4))
    x = draw.tensor(dtype, [batch, heads, length, 2 * pairs], -1, 1)
    attributes = draw.optional(interleaved=draw.randint(0, 1), rotary_embedding_dim=2 * draw.randint(0, pairs))
    pairs = attributes.get("rotary_embedding_dim", 0) // 2 or pairs
    positions = draw.tensor(np.int64, [batch, length], 0, 8) if draw.chance() else None
    cosines, sines = draw.tensor(dtype, [2, batch, length, pairs] if positions is None else [2, 9, pairs], -1, 1)
    if draw.chance():
        x, attributes["num_heads"] = packed(x), heads
    return draw.case([x, cosines, sines, positions], attributes)


@fuzz("LinearAttention")
def test_linear_attention(draw):
    dtype, batch, length, key_size, value_size = (
        draw.dtype(),
        draw.randint(1, 2),
        draw.size(),
        draw.size(False),
        draw.size(False),
    )
    rule, keys = draw.choice(["linear", "gated", "delta", "gated_delta"]), draw.randint(1, 2)
    attributes = {"update_rule": rule, "kv_num_heads": keys} | draw.optional(
        scale=0.5, v_num_heads=keys * draw.randint(0, 2)
    )
    states = attributes.get("v_num_heads") or keys
    attributes["q_num_heads"] = queries = keys * (1 if attributes.get("v_num_heads") else draw.randint(1, 3))

    def per_token(size, low=-0.5, high=0.5):
        return draw.tensor(dtype, [batch, length, size], low, high)

    inputs = [per_token(queries * key_size), per_token(keys * key_size), per_token(states * value_size)]
    inputs.append(draw.tensor(draw.dtype("S"), [batch, states, key_size, value_size], -1, 1) if draw.chance() else None)
    inputs.append(per_token(states * draw.choice([1, key_size]), -1, 0) if "gated" in rule else None)
    inputs.append(per_token(draw.choice([1, states]), 0, 1) if "delta" in rule else None)
    return draw.case(inputs, attributes, outputs=draw.randint(2, len(draw.schema.outputs)))
