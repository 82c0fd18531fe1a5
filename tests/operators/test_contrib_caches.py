"""The caches of ONNX Runtime's attention operators: shared, windowed, quantised and sparse."""

import ferrule
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from contrib_oracle import assert_close, check, evaluate, model_of
from test_contrib_attention import HEADS, STEPS, every_step, grouped_inputs, integers, rotary_tables

MEMORY_LIMIT = 4 << 20


def check_grouped(inputs, outputs=(0, 1, 2), **attributes):
    check("GroupQueryAttention", inputs, outputs, fed=range(7), **HEADS, **attributes)


@every_step
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("scaling", ["PER_TENSOR", "PER_CHANNEL"])
def test_quantised_caches(step, bits, scaling, seeded):
    inputs = grouped_inputs(seeded, *step)
    inputs[3:5] = seeded.codes(np.int8 if bits == 8 else np.uint8, 2, *inputs[3].shape[:3], 4 * bits)
    scales = seeded.scales(2, 64 if scaling == "PER_CHANNEL" else 1) * (1 if bits == 8 else 16)
    check_grouped([*inputs, *[None] * 5, *scales], k_quant_type=scaling, v_quant_type=scaling, kv_cache_bit_width=bits)


@every_step
def test_normalised_queries_and_keys(step, seeded):
    """ONNX Runtime has this only on GPUs, so it is given heads that are normalised already."""
    inputs, gains = [*grouped_inputs(seeded, *step), *rotary_tables(seeded, 16)], seeded.floats(2, 32)
    found = evaluate(
        ferrule,
        "GroupQueryAttention",
        [*inputs, *[None] * 5, *gains],
        (0, 1, 2),
        do_rotary=1,
        qk_norm_epsilon=0.1,
        **HEADS,
    )
    for index, gain in enumerate(gains):
        heads = inputs[index].reshape(-1, 32)
        inputs[index] = (heads / np.sqrt((heads**2).mean(1, keepdims=True) + 0.1) * gain).reshape(inputs[index].shape)
    for ours, theirs in zip(
        found, evaluate(onnxruntime, "GroupQueryAttention", inputs, (0, 1, 2), do_rotary=1, **HEADS), strict=True
    ):
        assert_close(ours, theirs)


@pytest.mark.parametrize("step", ["prompt", "token", "later prompt"])
@pytest.mark.parametrize("stage", [1, 2])
def test_scores(step, stage, seeded):
    check_grouped(grouped_inputs(seeded, *STEPS[step]), (0, 1, 2, 3), qk_output=stage)


class Conversation:
    """Runs a node whose past and present are one buffer."""

    def __init__(self, runtime, model, caches):
        options = runtime.SessionOptions()
        options.add_session_config_entry("ferrule.memory_limit", str(MEMORY_LIMIT))
        self.runtime, self.session = runtime, runtime.InferenceSession(model, options)
        self.caches = {index: cache.copy() for index, cache in caches.items()}

    def step(self, inputs):
        binding, wrap = self.session.io_binding(), self.runtime.OrtValue.ortvalue_from_numpy
        for index, array in enumerate(inputs):
            if array is not None and index not in self.caches:
                binding.bind_cpu_input(f"x{index}", array)
        binding.bind_output("y0")
        for output, (index, cache) in enumerate(self.caches.items(), 1):
            value = wrap(cache)
            binding.bind_ortvalue_input(f"x{index}", value)
            binding.bind_ortvalue_output(f"y{output}", value)
        self.session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()


def converse(op_type, steps, caches, **attributes):
    first = steps[0]
    model, _ = model_of(op_type, first, (0, 1, 2), attributes, range(len(first)), lambda shape: [None] * len(shape))
    pasts = {index: first[index] for index in caches}
    ours, theirs = (Conversation(runtime, model, pasts) for runtime in (ferrule, onnxruntime))
    for inputs in steps:
        assert_close(ours.step(inputs), theirs.step(inputs))
    return ours, theirs


def grouped_steps(seeded, counts, capacity, dtype=np.float32):
    return [
        grouped_inputs(seeded, count, capacity, [total], dtype)
        for count, total in zip(counts, np.cumsum(counts), strict=True)
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_shared_cache(dtype, seeded):
    # A copy of this cache would pass the memory limit.
    capacity = MEMORY_LIMIT // 100
    ours, theirs = converse(
        "GroupQueryAttention", grouped_steps(seeded, [70, 1, 1, 33, 1], capacity, dtype), (3, 4), **HEADS
    )
    for index in 3, 4:
        assert_close(ours.caches[index][:, :, :106], theirs.caches[index][:, :, :106])


@pytest.mark.parametrize("capacity", [6, 9])
def test_a_cache_that_holds_only_a_window(capacity, seeded):
    steps = grouped_steps(seeded, [4, *[1] * 12, 11, 1, 3, 1], capacity)
    converse("GroupQueryAttention", steps, (3, 4), local_window_size=6, sliding_window_cache=1, **HEADS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda seeded: grouped_inputs(seeded, 9, 12, [14]), r"expected float32\[1, 2, 14, 32\], found"),
        (lambda seeded: [*grouped_inputs(seeded, 1, 12, [6])[:5], integers([20]), integers([6])], "seqlens_k"),
        (lambda seeded: grouped_inputs(seeded, 1, 12, [6, 6]), "past_key"),
    ],
    ids=["past the capacity", "wrong length", "wrong shape"],
)
def test_a_refused_step_leaves_the_cache_whole(change, message, seeded):
    prompt, token = grouped_steps(seeded, [5, 1], 12)
    ours, theirs = converse("GroupQueryAttention", [prompt], (3, 4), **HEADS)
    before = [cache.copy() for cache in ours.caches.values()]
    with pytest.raises(Exception, match=message):
        ours.step(change(seeded))
    np.testing.assert_array_equal(list(ours.caches.values()), before)
    assert_close(ours.step(token), theirs.step(token))


@pytest.mark.parametrize("has_beams", [False, True])
def test_decoder_masked_attention(has_beams, seeded):
    steps = []
    for held in range(3, 7):
        beams = [integers([2]), seeded.below(2, 2, 2, 8)] if has_beams else [None, None]
        inputs = [*seeded.floats(3, 4, 1, 64), None, None, *seeded.floats(2, 4, 2, 8, 32), integers([held]), *beams]
        steps.append([*inputs, seeded.floats(192)])
    converse("DecoderMaskedMultiHeadAttention", steps, (5, 6), num_heads=2, past_present_share_buffer=1)


def test_multi_head_attention_on_a_shared_cache(seeded):
    steps = [
        [
            *seeded.floats(3, 2, 1, 64),
            None,
            None,
            None,
            *seeded.floats(2, 2, 2, 8, 32),
            integers([held]),
            np.zeros((2, 1, 8), np.int32),
        ]
        for held in range(3, 7)
    ]
    converse("MultiHeadAttention", steps, (6, 7), num_heads=2, unidirectional=1)


@pytest.mark.parametrize("rotates", [0, 1])
def test_sparse_attention(rotates, seeded):
    # Two layouts of four blocks each. A block always sees itself.
    rows, columns = (
        integers([[0, 1, 3, 5, 7], [0, 1, 2, 4, 7]]),
        integers([[0, 0, 1, 0, 2, 2, 3], [0, 1, 1, 2, 0, 1, 3]]),
    )
    steps = [
        [*inputs[:5], rows, columns, inputs[6], inputs[5] + 1, *rotary_tables(seeded, 16)[: 2 * rotates]]
        for inputs in grouped_steps(seeded, [11, 1, 1, 1], 16)
    ]
    converse("SparseAttention", steps, (3, 4), sparse_block_size=4, do_rotary=rotates, **HEADS)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_standard_operators_update_a_cache_in_place(dtype, seeded):
    real, cache = {np.float32: "float", np.float16: "float16"}[dtype], f"[1, 2, {MEMORY_LIMIT // 100}, 32]"
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 24]>
        step ({real}[1, 4, n, 32] x0, {real}[1, 2, n, 32] x1, {real}[1, 2, n, 32] x2, {real}{cache} x3,
              {real}{cache} x4, int64[1] x5, int64[1] x6)
          => ({real}[1, 4, n, 32] y0, {real}{cache} y1, {real}{cache} y2) {{
            y1 = TensorScatter(x3, x1, x5)
            y2 = TensorScatter(x4, x2, x5)
            y0 = Attention<is_causal=1>(x0, y1, y2, "", "", "", x6)
        }}""").SerializeToString()
    caches = dict(enumerate(np.zeros((2, 1, 2, MEMORY_LIMIT // 100, 32), dtype), 3))
    ours, theirs = (Conversation(runtime, model, caches) for runtime in (ferrule, onnxruntime))
    for held, count in (0, 9), (9, 1), (10, 1):
        heads = [seeded.floats(1, number, count, 32).astype(dtype) for number in (4, 2, 2)]
        inputs = [*heads, None, None, np.array([held]), np.array([held + count])]
        assert_close(ours.step(inputs), theirs.step(inputs))
