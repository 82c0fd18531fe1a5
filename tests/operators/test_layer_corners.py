"""Corners of the network layers that the oracles cannot judge, and input that must be refused."""

import ferrule
import numpy as np
import pytest
from harness import assert_close, ints, make_model, run_ferrule
from test_corners import INF, NAN, case, floats, texts, zeros

HUGE = 2**31 - 1
LINE = floats([[[1, 2, 3, 4, 5]]])
IMAGE = floats([[[[1, 2], [3, 4]]]])


def ones(*shape):
    return np.ones(shape, np.float32)


def lstm(*inputs, **attributes):
    return case("LSTM", *inputs, **({"hidden_size": 1} | attributes))


# The expected value is that of the last output.
ANSWERS = {
    "a kernel of mostly padding": (
        case("MaxPool", LINE, kernel_shape=[HUGE], auto_pad="SAME_UPPER"),
        ones(1, 1, 5) * 5,
    ),
    "a window of padding alone": (
        case("MaxPool", ones(1, 1, 1), kernel_shape=[2], dilations=[2], pads=[1, 1]),
        floats([[[-INF]]]),
    ),
    "VALID takes whole windows": (
        case("MaxPool", LINE, kernel_shape=[2], strides=[2], ceil_mode=1, auto_pad="VALID"),
        floats([[[2, 4]]]),
    ),
    "NaN wins a window": (case("MaxPool", floats([[[1, NAN, 2]]]), kernel_shape=[2]), floats([[[NAN, NAN]]])),
    "NaN wins a channel": (case("GlobalMaxPool", floats([[[1, NAN], [NAN, 1]]])), floats([[[NAN], [NAN]]])),
    "a NaN query is not a masked one": (
        case("Attention", floats([[[[NAN], [1]]]]), ones(1, 1, 2, 1), ones(1, 1, 2, 1)),
        floats([[[[NAN], [1]]]]),
    ),
    "no channels leave the bias": (case("Conv", zeros(1, 0, 2), zeros(1, 0, 1), floats([3])), floats([[[3, 3]]])),
    "no pixels leave the bias": (
        case("Conv", zeros(1, 1, 0), ones(1, 1, 1), floats([3]), pads=[1, 1]),
        floats([[[3, 3]]]),
    ),
    "a beta of 0 hides NaN": (case("Gemm", ones(1, 1), ones(1, 1), floats([NAN]), beta=0.0), ones(1, 1)),
    "wide Gemm": (case("Gemm", ints([[2**61 + 1]]), ints([[1]]), ints([1]), alpha=2.0), ints([[2**62 + 3]])),
    "Einsum broadcasts a summed axis": (case("Einsum", ones(2, 1), ones(3, 2), equation="ij,jk"), ones(2, 2) * 3),
    "one scale for each group": (
        case(
            "GroupNormalization",
            floats([[[0], [2], [1], [3]]]),
            floats([1, 2]),
            floats([0, 1]),
            num_groups=2,
            epsilon=0.0,
            opset=18,
        ),
        floats([[[-1], [1], [-1], [3]]]),
    ),
    "a norm too large to square": (case("LpNormalization", np.array([2.0**600, 0])), np.array([1.0, 0])),
    "no steps keep the state": (
        lstm(zeros(0, 1, 1), ones(1, 4, 1), ones(1, 4, 1), None, None, ones(1, 1, 1), outputs=2),
        ones(1, 1, 1),
    ),
    "quantising saturates": (
        case("QuantizeLinear", floats([INF, -INF, 3e38, 2.5]), floats(1), np.int8([1])),
        np.int8([127, -128, 127, 3]),
    ),
    "no range to quantise": (case("DynamicQuantizeLinear", zeros(0), outputs=3), np.array(0, np.uint8)),
    "0.7 of 10 is 7": (case("Resize", ones(10), None, floats([0.7])), ones(7)),
    "a third takes every third": (
        case(
            "Resize",
            np.arange(9),
            None,
            floats([1 / 3]),
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        ),
        ints([0, 3, 6]),
    ),
    "sizes give exact coordinates": (
        case(
            "Resize",
            np.arange(28),
            None,
            None,
            ints([2]),
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        ),
        ints([0, 14]),
    ),
    "a scale that keeps the size": (
        case("Resize", floats([0, 5]), None, floats([1.25]), mode="linear"),
        floats([0, 3.5]),
    ),
    "integers round": (case("Resize", np.uint8([0, 3]), None, floats([2]), mode="linear"), np.uint8([0, 1, 2, 3])),
    "strings repeat": (case("Resize", texts(["a", "b"]), None, floats([2])), texts(["a", "a", "b", "b"])),
    "points at infinity": (case("GridSample", IMAGE, floats([[[[INF, 0], [NAN, 0], [0, -1e30]]]])), zeros(1, 1, 1, 3)),
    "a vast region": (case("RoiAlign", IMAGE, floats([[-1e30, -1e30, 1e30, 1e30]]), ints([0])), zeros(1, 1, 1, 1)),
    "a window of one": (case("HannWindow", ints(1), periodic=0), ones(1)),
}

REFUSALS = [
    (case("MatMul", zeros(2, 3), zeros(2, 3)), "inner sizes"),
    (case("Gemm", zeros(2, 2), zeros(2, 2), zeros(3)), "cannot broadcast C"),
    (case("GroupedMatMul", zeros(1, 1), zeros(2, 1, 1), ints([[-1]])), "out of bounds"),
    (case("Einsum", zeros(2), equation="i->j"), "in an input"),
    (case("Einsum", zeros(2), equation="ij"), "2 letters"),
    (case("Einsum", zeros(2, 3), zeros(2, 2), equation="ij,jk"), "must have the size 3"),
    (case("Det", zeros(2, 3)), "square"),
    (case("Conv", zeros(1, 3, 4), zeros(2, 2, 1)), "expect 2 channels"),
    (case("Conv", zeros(1, 2, 4), zeros(3, 1, 1), group=2), "multiple of 2"),
    (case("Conv", zeros(1, 1, 1), zeros(1, 1, 4)), "does not fit"),
    (case("Conv", LINE, zeros(1, 1, 1), strides=[0]), "strides must lie"),
    (case("ConvTranspose", LINE, zeros(1, 1, 1), pads=[9, 9]), "negative size"),
    (case("MaxPool", LINE, kernel_shape=[1, 1]), "rank 4"),
    (case("MaxUnpool", ones(1, 1, 1), ints([[[2]]]), kernel_shape=[2]), "out of bounds"),
    (case("Col2Im", zeros(1, 4, 2), ints([2, 2]), ints([2, 2])), "holds 1 blocks"),
    (case("BatchNormalization", LINE, *[ones(2)] * 4), "must have the shape"),
    (case("LayerNormalization", LINE, ones(4)), "cannot broadcast the scale"),
    (case("NegativeLogLikelihoodLoss", zeros(1, 3), ints([3])), "out of bounds"),
    (lstm(zeros(1, 1, 1), ones(1, 4, 1), ones(1, 4, 1), None, np.int32([2])), "sequence_lens"),
    (lstm(zeros(1, 1, 1), ones(1, 4, 1), ones(1, 4, 1), direction="bidirectional"), "must have the shape"),
    (lstm(zeros(1, 1, 1), ones(1, 4, 1), ones(1, 4, 1), activations=["Tanh", "Tanh", "Gelu"]), "no activation"),
    (case("Attention", zeros(1, 3, 1, 1), zeros(1, 2, 1, 1), zeros(1, 2, 1, 1)), "multiple of 2"),
    (case("Attention", *[zeros(1, 1, 1, 1)] * 3, None, None, None, ints([2])), "nonpad_kv_seqlen"),
    (case("RotaryEmbedding", zeros(1, 1, 1, 2), zeros(2, 1), zeros(2, 1), ints([[2]])), "out of bounds"),
    (case("DequantizeLinear", np.uint8([[1, 2]]), ones(3)), "must have the shape"),
    (case("DequantizePacked", np.uint8([0] * 17), format="gguf:q4_0", shape=[32]), r"shape \[18\]"),
    (case("Resize", LINE, None, floats([1, 1, NAN])), "positive and finite"),
    (case("Resize", zeros(0), None, None, ints([2])), "empty shape"),
    (case("Resize", zeros(1), None, floats([2]), ints([2])), "both"),
    (case("RoiAlign", IMAGE, zeros(1, 4), ints([1])), "out of bounds"),
    (case("RoiAlign", IMAGE, zeros(1, 4), ints([0]), sampling_ratio=HUGE), "over the limit"),
    (case("DFT", zeros(1, 4, 1), ints(0)), "dft_length"),
    (case("STFT", zeros(1, 4, 1), ints(1), ones(5)), "do not fit"),
    (case("MelWeightMatrix", ints(4), ints(16), ints(100), floats(0), floats(8000)), "too high"),
]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", ANSWERS)
def test_layer_answer(name, optimize):
    given, expected = ANSWERS[name]
    assert_close(run_ferrule(given, optimize)[-1], expected, 0)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(("given", "message"), REFUSALS, ids=lambda value: getattr(value, "op", value))
def test_layer_refusal(given, message, optimize):
    with pytest.raises(ferrule.errors.Error, match=message):
        run_ferrule(given, optimize)


@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), ("LSTM", 4)])
def test_a_sequence_of_no_length_ends_in_zeros(load, op, gates):
    session = load(f"""g (float[1, 2, 1] x, int32[2] lengths, float[1, 2, 1] state) => (last)
    <float[1, {gates}, 1] w = {{{", ".join("1" * gates)}}}> {{
        y, last = {op}<hidden_size = 1>(x, w, w, "", lengths, state) }}""")
    (last,) = session.run(None, {"x": ones(1, 2, 1), "lengths": [0, 1], "state": ones(1, 2, 1)})
    assert (last.ravel() > 0).tolist() == [False, True]


def test_a_long_prime_transform_matches_numpy():
    """By the definition, this would take 10^10 products."""
    signal = np.random.default_rng(0).standard_normal(100003)
    spectrum = np.fft.fft(signal)
    assert_close(*run_ferrule(case("DFT", signal[:, None])), np.stack([spectrum.real, spectrum.imag], -1), 1e-10)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("MatMul", [(70, 300), (300, 70)], {}),
        ("MatMul", [(4, 70, 300), (300, 3)], {}),
        ("Conv", [(2, 16, 20, 20), (8, 16, 3, 3)], {}),
        ("ConvTranspose", [(2, 16, 20, 20), (16, 7, 3, 3)], {"strides": [2, 2], "group": 2}),
        ("AveragePool", [(1, 16, 40, 40)], {"kernel_shape": [3, 3]}),
        ("Attention", [(1, 2, 70, 16)] * 3, {"is_causal": 1}),
        ("LSTM", [(3, 2, 200), (1, 400, 200), (1, 400, 100)], {"hidden_size": 100}),
    ],
)
def test_plain_results_do_not_depend_on_the_thread_count(seeded, op, shapes, attributes):
    model, feed = make_model(case(op, *(seeded.floats(*shape) for shape in shapes), **attributes))
    options, results = ferrule.SessionOptions(), []
    options.add_session_config_entry("ferrule.plain", "1")
    for options.intra_op_num_threads in (1, 3):
        results += ferrule.InferenceSession(model.SerializeToString(), options).run(None, feed)
    np.testing.assert_array_equal(*results)
