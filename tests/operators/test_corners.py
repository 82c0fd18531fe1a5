"""What the oracles cannot judge: values that they get wrong or leave open, and input that must be refused."""

import ferrule
import ml_dtypes
import numpy as np
import pytest
from harness import Case, assert_close, ints, run_ferrule

from onnx import TensorProto

MIN, MAX = np.iinfo(np.int64).min, np.iinfo(np.int64).max
ODD = 2**62 + 1  # No double holds it.
INF, NAN = np.inf, np.nan


def floats(values):
    return np.array(values, np.float32)


def texts(values):
    return np.array(values, object)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def case(op, *inputs, opset=29, outputs=1, **attributes):
    return Case(op, opset, list(inputs), attributes, outputs)


ANSWERS = {
    "lowest over -1 wraps": (case("Div", ints([MIN, -7]), ints([-1, 2])), ints([MIN, -3])),
    "lowest modulo -1": (case("Mod", ints([MIN, -7]), ints([-1, 2])), ints([0, 1])),
    "wide power": (case("Pow", ints([3, ODD, 3]), ints([39, 1, 41])), ints([3**39, ODD, 3**41 - 2 * 2**64])),
    "wide power, float exponent": (case("Pow", ints([3, ODD, 9]), floats([39, 1, 0.5])), ints([3**39, ODD, 3])),
    "negative power": (case("Pow", ints([2, 1, -1, -1]), ints([-1, -5, -5, MIN])), ints([0, 1, -1, 1])),
    "huge odd exponent": (case("Pow", floats([-1]), ints([ODD])), floats([-1])),
    "wide shrink": (case("Shrink", ints([ODD, -ODD, 1]), bias=1.5), ints([ODD - 2, 2 - ODD, 0])),
    "wide mean": (case("ReduceMean", ints([MAX, MAX - 4]), keepdims=0), ints(MAX - 2)),
    "wide sum": (case("ReduceSum", ints([ODD, 2]), keepdims=0), ints(ODD + 2)),
    "wide scatter mean": (
        case("ScatterND", ints([MAX, -1]), ints([[0], [1]]), ints([MAX - 2, -2]), reduction="mean"),
        ints([MAX - 1, -2]),
    ),
    "wide range": (case("Range", ints(MIN), ints(MAX), ints(MAX)), ints([MIN, -1, MAX - 1])),
    "long float sum": (case("ReduceSum", floats([2**24] + [1] * 1000), keepdims=0), floats(2**24 + 1000)),
    "NaN wins a maximum": (case("ReduceMax", floats([[1, NAN], [NAN, 1]]), ints([1])), floats([[NAN], [NAN]])),
    "NaN passes Relu": (case("Relu", floats([NAN, -INF, INF])), floats([NAN, 0, INF])),
    "NaN ranks highest": (case("TopK", floats([1, NAN, INF, -1]), ints([3])), floats([NAN, INF, 1])),
    "NaNs are one value": (case("Unique", floats([NAN, 1, NAN, 0])), floats([0, 1, NAN])),
    "no overflow in Softplus": (case("Softplus", floats([1000, -1000])), floats([1000, 0])),
    "no overflow in a log of sums": (
        case("ReduceLogSumExp", floats([[1000, -INF], [INF, INF], [-INF, -INF]]), ints([1]), keepdims=0),
        floats([1000, INF, -INF]),
    ),
    "log of sums of integers": (case("ReduceLogSumExp", ints([4, 4, 4]), keepdims=0, opset=18), ints(5)),
    "repeated axes": (case("ReduceSum", floats([[1, 2]]), ints([1, -1])), floats([[3]])),
    "the last update stays": (case("ScatterND", zeros(2), ints([[1], [-1]]), floats([1, 2])), floats([0, 2])),
    "an index of no coordinates": (case("ScatterND", zeros(2), ints([[]]), floats([[1, 2]])), floats([1, 2])),
    "cropping past the data": (case("Pad", floats([1, 2]), ints([-3, 3]), floats(7)), floats([7, 7])),
    "reflecting more than once": (
        case("Pad", floats([1, 2, 3]), ints([9, 5]), mode="reflect"),
        np.pad(floats([1, 2, 3]), (9, 5), "reflect"),
    ),
    "strings pad with nothing": (case("Pad", texts(["a"]), ints([1, 0])), texts(["", "a"])),
    "strings off the triangle": (case("Trilu", texts([["a", "b"], ["c", "d"]])), texts([["a", "b"], ["", "d"]])),
    "any byte is true": (case("Xor", np.uint8([2, 2]).view(bool), np.array([True, False])), np.array([False, True])),
    "four bits round to even": (
        case("Cast", floats([-1.6, 0.5, 1.5, 2.5, 7.4, NAN]), to=TensorProto.INT4),
        np.array([-2, 0, 2, 2, 7, 0], ml_dtypes.int4),
    ),
    "infinities keep their sign as int32": (
        case("Cast", floats([-INF, INF, NAN]), to=TensorProto.INT32),
        np.int32([-(2**31), 2**31 - 1, 0]),
    ),
    "text to float": (
        case("Cast", texts(["+inf", "-INF", "nAn", " 1E2 ", "1e999", "-0.1e-999", "0.1"]), to=TensorProto.FLOAT),
        floats([INF, -INF, NAN, 100, INF, 0, 0.1]),
    ),
    "text to integer": (
        case("Cast", texts([str(ODD), "+5", "-100.9", "1e3"]), to=TensorProto.INT64),
        ints([ODD, 5, -100, 1000]),
    ),
    "float to text": (
        case("Cast", floats([0.1, 100000, 314.15927, 1e-10, NAN, -INF]), to=TensorProto.STRING),
        texts(["0.1", "100000", "314.15927", "1e-10", "NaN", "-INF"]),
    ),
    "integer to text": (case("Cast", np.uint64([2**64 - 1]), to=TensorProto.STRING), texts([str(2**64 - 1)])),
}

REFUSALS = [
    (case("Add", zeros(2), zeros(3)), "cannot broadcast"),
    (case("Add", zeros(2), ints([1, 2])), "must be float32, found int64"),
    (case("Div", ints([1]), ints([0])), "division by zero"),
    (case("Mod", ints([1]), ints([0])), "division by zero"),
    (case("Pow", ints([0]), ints([-1])), "division by zero"),
    (case("PRelu", zeros(1), zeros(2)), "slope"),
    (case("SwiGLU", zeros(2), zeros(1)), "must have the shape"),
    (case("Clip", zeros(2), zeros(0)), "one element"),
    (case("Cast", texts(["one"]), to=TensorProto.FLOAT), "expected a number, found the string 'one'"),
    (case("BitCast", zeros(2), to=TensorProto.DOUBLE), "one width"),
    (case("ReduceSum", zeros(2), ints([1])), "axis 1 is out of range"),
    (case("ArgMax", zeros(0, 2)), "no element"),
    (case("CumSum", zeros(2), ints(1)), "axis 1 is out of range"),
    (case("TopK", zeros(2), ints([3])), "k must be"),
    (case("Reshape", zeros(6), ints([4, -1])), "cannot reshape"),
    (case("Reshape", zeros(6), ints([-1, -1])), "one -1"),
    (case("Reshape", zeros(0, 2), ints([0, -1])), "cannot reshape"),
    (case("Reshape", zeros(6), ints([6, 0])), "no size there"),
    (case("Squeeze", zeros(2), ints([0])), "must have size 1"),
    (case("Unsqueeze", zeros(2), ints([0, -3])), "twice"),
    (case("Unsqueeze", zeros(2), ints(range(16))), "over the limit"),
    (case("Slice", zeros(2), ints([0]), ints([1]), None, ints([0])), "must not be 0"),
    (case("Slice", zeros(2, 2), ints([0, 0]), ints([1])), "expected 2 ends"),
    (case("Concat", zeros(2, 2), zeros(2, 3), axis=0), "must be equal"),
    (case("Split", zeros(2), ints([3, -1]), outputs=2), "negative size"),
    (case("Split", zeros(3), ints([1, 1]), outputs=2), "add up to 2"),
    (case("Split", zeros(3), opset=13, outputs=2), "equal parts"),
    (case("Expand", zeros(1), ints([-2])), "negative size"),
    (case("Tile", zeros(4), ints([MAX])), "overflows"),
    (case("Pad", zeros(2), ints([MAX, 1])), "overflows"),
    (case("Pad", zeros(0), ints([1, 1]), mode="edge"), "no elements"),
    (case("DepthToSpace", zeros(1, 3, 1, 1), blocksize=2), "multiple of 4"),
    (case("Gather", zeros(2), ints([-3])), "out of bounds"),
    (case("GatherElements", zeros(2, 2), ints([[0, 0, 0]])), "do not fit"),
    (case("GatherND", zeros(2, 2), ints([[0, 2]])), "out of bounds"),
    (case("GatherND", zeros(2), ints([[0, 0]])), "at most 1 coordinates"),
    (case("ScatterElements", zeros(2), ints([2]), zeros(1)), "out of bounds"),
    (case("ScatterND", zeros(2, 2), ints([[0]]), zeros(1, 1)), "must have the shape"),
    (case("TensorScatter", zeros(1, 4, 1), zeros(1, 2, 1), ints([3])), "out of bounds"),
    (case("Compress", zeros(1), np.array([False, True])), "out of bounds"),
    (case("ReverseSequence", zeros(2, 1), ints([3])), "out of bounds"),
    (case("OneHot", ints([0]), ints(-1), zeros(2)), "negative size"),
    (case("Pack", np.uint8([4]), bits=2), "below 4"),
    (case("Unpack", np.uint8([4]), ints(5), bits=2), "take 2 words"),
    (case("Range", ints(0), ints(1), ints(0)), "must not be 0"),
    (case("Range", floats(0), floats(NAN), floats(1)), "cannot count"),
    (case("Dropout", zeros(1), floats(1), np.array(True)), "ratio"),
    (case("Multinomial", zeros(1, 0)), "no class"),
]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", ANSWERS)
def test_answer(name, optimize):
    given, expected = ANSWERS[name]
    assert_close(*run_ferrule(given, optimize), expected, 0)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(("given", "message"), REFUSALS, ids=lambda value: getattr(value, "op", value))
def test_refusal(given, message, optimize):
    with pytest.raises(ferrule.errors.Error, match=message):
        run_ferrule(given, optimize)


@pytest.mark.parametrize(
    ("declared", "node", "other", "message"),
    [
        ("float[3] x, int64[1] s", "Expand(x, s)", ints([5]), "cannot broadcast"),
        ("float[0] x, int64[1] s", "Tile(x, s)", ints([-1]), "must not be negative"),
        ("float[0, n] x, float[0, m] s", "Concat<axis = 0>(x, s)", zeros(0, 5), "must be equal"),
        ("float[] x, float s", "Concat<axis = 2>(x)", zeros(), "out of range"),
        ("float[] x, float s", "Pad(x, none)", zeros(), "expected 4 pads"),
        ("float[3] x, float[n] s", "Pad(x, none, s)", zeros(2), "one element"),
        ("float[3] x, float[n] s", "Dropout(x, s)", zeros(2), "one element"),
    ],
)
def test_an_invalid_node_is_refused_though_it_would_change_nothing(load, declared, node, other, message):
    session = load(f"g ({declared}) => (y) <int64[2] none = {{0, 0}}> {{ y = {node} }}")
    shape = [size if isinstance(size, int) else 3 for size in session.get_inputs()[0].shape or [2, 3]]
    with pytest.raises(ferrule.errors.Error, match=message):
        session.run(None, {"x": zeros(*shape), "s": other})


@pytest.mark.parametrize(("op", "attributes"), [("MatMul", {}), ("Einsum", {"equation": "ij,jk->"}), ("Einsum", None)])
def test_long_sums_do_not_drift(op, attributes):
    count = 2**21
    inputs = [np.full((1, count), 0.1, np.float32), np.ones((count, 1), np.float32)]
    case = Case(op, 21, inputs[:1], {"equation": "ij->i"}) if attributes is None else Case(op, 21, inputs, attributes)
    assert run_ferrule(case)[0].item() == pytest.approx(0.1 * count, rel=3e-6)


def test_a_deep_product_puts_each_sum_in_its_place():
    a, b = (np.random.default_rng(0).integers(-3, 4, shape) for shape in ((33, 8200), (8200, 35)))
    np.testing.assert_array_equal(run_ferrule(Case("MatMul", 21, [a.astype("f"), b.astype("f")]))[0], a @ b)
