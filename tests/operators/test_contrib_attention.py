"""ONNX Runtime's own attention operators and rotary embedding."""

import ferrule
import numpy as np
import onnxruntime
import pytest
from contrib_oracle import assert_close, check, evaluate


def integers(values):
    return np.array(values, np.int32)


def mask_of(form, queries, keys, seeded):
    """For a batch of two."""
    if form in ("keys", "pairs"):
        mask = seeded.below(2, 2, *[queries] * (form == "pairs"), keys)
        mask[..., 0] = 1
        return mask
    return {"none": None, "ends": integers([keys, 2]), "ends and starts": integers([keys, keys - 1, 1, 0])}[form]


every_mask = pytest.mark.parametrize("form", ["none", "ends", "ends and starts", "keys", "pairs"])


@every_mask
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_attention(form, unidirectional, seeded):
    inputs = [seeded.floats(2, 4, 10), 0.3 * seeded.floats(10, 36), seeded.floats(36)]
    attributes = {"num_heads": 3, "unidirectional": unidirectional}
    check("Attention", [*inputs, mask_of(form, 4, 4, seeded)], **attributes)
    past = seeded.floats(2, 2, 3, 5, 4)
    check("Attention", [*inputs, mask_of(form, 4, 9, seeded), past], (0, 1), fed=(0, 3, 4), **attributes)


def test_attention_options(seeded):
    inputs = [seeded.floats(2, 4, 10), 0.3 * seeded.floats(10, 30), seeded.floats(30), integers([4, 1]), None]
    attributes = {"num_heads": 3, "qkv_hidden_sizes": [12, 12, 6], "scale": 0.7, "mask_filter_value": -1.5}
    check("Attention", [*inputs, seeded.floats(1, 3, 4, 4)], **attributes)
    check("Attention", [inputs[0], *inputs[1:3], integers([[1], [1]])], num_heads=2)


@pytest.mark.parametrize("columns", [(), (36,)])
def test_quantised_attention(columns, seeded):
    inputs = [seeded.codes(np.uint8, 2, 4, 10), seeded.codes(np.int8, 10, 36) // 2, seeded.floats(36)]
    inputs += [
        seeded.scales(),
        seeded.scales(*columns) / 4,
        integers([4, 2]),
        np.uint8(120),
        np.zeros(columns, np.int8),
    ]
    check("QAttention", inputs, num_heads=3)
    inputs[5] = None
    check("QAttention", [*inputs, seeded.floats(2, 2, 3, 5, 4)], (0, 1), num_heads=3, unidirectional=1)


@pytest.mark.parametrize("form", ["none", "ends", "keys", "pairs"])
def test_multi_head_attention(form, seeded):
    query, key, value = seeded.floats(2, 3, 12), seeded.floats(2, 5, 12), seeded.floats(2, 5, 6)
    inputs = [query, key, value, seeded.floats(30), mask_of(form, 3, 5, seeded), seeded.floats(2, 1, 3, 5)]
    check("MultiHeadAttention", inputs, fed=(0, 1, 2, 4), num_heads=3, scale=0.4)


@pytest.mark.parametrize("queries", [1, 3])
@pytest.mark.parametrize("cached", [0, 4])
def test_multi_head_attention_with_a_past(queries, cached, seeded):
    mask = mask_of("keys", queries, queries + cached, seeded)
    inputs = [*seeded.floats(3, 2, queries, 12), seeded.floats(36), mask, None, *seeded.floats(2, 2, 3, cached, 4)]
    check("MultiHeadAttention", inputs, (0, 1, 2), fed=(0, 1, 2, 4, 6, 7), num_heads=3, unidirectional=1)


def test_multi_head_attention_on_cached_keys(seeded):
    inputs = [seeded.floats(2, 3, 12), *seeded.floats(2, 2, 3, 7, 4)]
    check("MultiHeadAttention", inputs, num_heads=3)
    check("MultiHeadAttention", [*inputs, seeded.floats(36), integers([7, 4])], num_heads=3)


def test_multi_head_attention_scores(seeded):
    inputs = [*seeded.floats(3, 2, 3, 12), None, None, seeded.floats(2, 3, 3, 3)]
    check("MultiHeadAttention", inputs, (0, 1, 2, 3), num_heads=3)


@pytest.mark.parametrize(("queries", "keys"), [(1, 4), (1, 1), (2, 4), (3, 3)])
@pytest.mark.parametrize("past", [0, 2])
def test_unidirectional_hides_nothing_from_the_last_query(queries, keys, past, seeded):
    inputs = [seeded.floats(2, length, 8) for length in (queries, keys, keys)]
    if past:
        inputs += [None, None, None, seeded.floats(2, 2, past, 4), seeded.floats(2, 2, past, 4)]
    check("MultiHeadAttention", inputs, (0, 1, 2) if past else (0,), fed=(0, 1, 2), num_heads=2, unidirectional=1)


def rotary_tables(seeded, half):
    angles = seeded.floats(16, half)
    return [np.cos(angles), np.sin(angles)]


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [[3], [[0, 5, 2], [7, 8, 15]]])
def test_rotary_embedding(interleaved, positions, seeded):
    whole, partial = ([np.array(positions), *rotary_tables(seeded, half)] for half in (4, 2))
    flat, heads = seeded.floats(2, 3, 16), seeded.floats(2, 2, 3, 8)
    check("RotaryEmbedding", [flat, *whole], interleaved=interleaved)
    check("RotaryEmbedding", [heads, *whole], interleaved=interleaved)
    for x in (flat, heads):
        check("RotaryEmbedding", [x, *whole], fed=(0, 1), interleaved=interleaved)
        check("RotaryEmbedding", [x, *partial], interleaved=interleaved, num_heads=2, rotary_embedding_dim=4)


HEADS = {"num_heads": 4, "kv_num_heads": 2}
# The count of queries, the cache's capacity, and each sequence's length afterwards.
STEPS = {
    "prompt": (5, 0, [5, 5]),
    "token": (1, 6, [7, 7]),
    "tokens at different positions": (1, 6, [7, 3]),
    "token in a roomy cache": (1, 12, [6, 9]),
    "later prompt": (3, 4, [7]),
}
every_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)


def grouped_inputs(seeded, queries, capacity, lengths, dtype=np.float32):
    batch = len(lengths)
    floats = [seeded.floats(batch, queries, 128), *seeded.floats(2, batch, queries, 64)]
    floats += [*seeded.floats(2, batch, 2, capacity, 32)]
    return [*(array.astype(dtype) for array in floats), integers(lengths) - 1, integers([max(lengths)])]


def check_grouped(inputs, **attributes):
    check("GroupQueryAttention", inputs, (0, 1, 2), fed=range(7), **HEADS, **attributes)


@every_step
@pytest.mark.parametrize(
    "attributes", [{}, {"scale": 0.3, "softcap": 1.5}, {"local_window_size": 3}, {"smooth_softmax": 1}, {"causal": 0}]
)
def test_group_query_attention(step, attributes, seeded):
    check_grouped(grouped_inputs(seeded, *step), **attributes)


@every_step
@pytest.mark.parametrize(("half", "interleaved"), [(16, 0), (8, 1)])
def test_group_query_attention_packed_and_rotated(step, half, interleaved, seeded):
    inputs = grouped_inputs(seeded, *step)
    inputs[:3] = [np.concatenate(inputs[:3], -1), None, None]
    check_grouped([*inputs, *rotary_tables(seeded, half)], do_rotary=1, rotary_interleaved=interleaved)


@every_step
def test_group_query_attention_with_positions_bias_and_sinks(step, seeded):
    queries, _, lengths = step
    positions = seeded.below(8, len(lengths), queries, dtype=np.int64)
    extras = [*rotary_tables(seeded, 16), positions, seeded.floats(1, 4, queries, max(lengths)), seeded.floats(4)]
    check_grouped([*grouped_inputs(seeded, *step), *extras], do_rotary=1)


def test_group_query_attention_variants(seeded):
    check_grouped(grouped_inputs(seeded, 1, 6, [7, 4], np.float16))
    inputs = grouped_inputs(seeded, 5, 0, [5, 5])
    check_grouped([*inputs[:3], None, None, *inputs[5:]])


def test_group_query_attention_on_a_padded_prompt(seeded):
    inputs = grouped_inputs(seeded, 5, 0, [5, 3])
    (found,), (expected,) = (
        evaluate(side, "GroupQueryAttention", inputs, (0, 1, 2), **HEADS)[:1] for side in (ferrule, onnxruntime)
    )
    # The padding's own results are unspecified.
    assert_close(found[0], expected[0])
    assert_close(found[1, :3], expected[1, :3])


def test_empty_batch(seeded):
    x, tables = seeded.floats(0, 3, 16), rotary_tables(seeded, 4)
    no_lengths = [None, None, integers([]), integers(3)]
    for op_type, inputs, attributes in [
        ("Attention", [x, seeded.floats(16, 48), None, integers([])], {"num_heads": 2}),
        ("MultiHeadAttention", [x, *seeded.floats(2, 0, 2, 5, 8)], {"num_heads": 2}),
        ("GroupQueryAttention", [x, x[..., :8], x[..., :8], *no_lengths, *tables], {"num_heads": 2, "kv_num_heads": 1}),
        ("RotaryEmbedding", [x, np.array([0]), *tables], {}),
    ]:
        assert evaluate(ferrule, op_type, inputs, **attributes)[0].shape == x.shape


def test_refusals(seeded):
    attention = [seeded.floats(2, 4, 10), seeded.floats(10, 36), seeded.floats(36)]
    grouped = grouped_inputs(seeded, 1, 6, [7, 7])
    for op_type, inputs, attributes, message in [
        ("Attention", [*attention, seeded.below(2, 2, 5)], {}, r"mask must have the shape .* found \[2, 5\]"),
        ("Attention", attention, {"do_rotary": 1}, "'do_rotary' is not supported"),
        ("Attention", attention, {"num_heads": 0}, "num_heads must lie in"),
        ("MultiHeadAttention", [seeded.floats(1, 2, 4, 3, 8)], {}, "packed inputs are not supported"),
        ("GroupQueryAttention", [*grouped[:5], integers([9, 6]), grouped[6]], HEADS, r"lie in \[1, 7\], found 10"),
        ("GroupQueryAttention", [*grouped[:5], integers([6]), grouped[6]], HEADS, "seqlens_k must have the shape"),
        (
            "GroupQueryAttention",
            [*grouped, *[None] * 5, seeded.scales(1)],
            HEADS,
            "scale must be given with k_quant_type",
        ),
    ]:
        with pytest.raises(Exception, match=message):
            evaluate(ferrule, op_type, inputs, **({"num_heads": 4} | attributes))
