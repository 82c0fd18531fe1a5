"""Sequences, optionals, Scan and SequenceMap."""

import itertools

import ferrule
import numpy as np
import pytest

import onnx
from onnx import helper

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def run(load):
    """Runs nodes in onnx's text form. The outputs are y and, if it is there, z."""

    def type_of(value):
        if isinstance(value, list):
            return helper.make_sequence_type_proto(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), [None] * value.ndim)

    def run_nodes(nodes, opset=21, **feed):
        feed = {name: value if isinstance(value, list) else np.asarray(value) for name, value in feed.items()}
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g () => () {{ {nodes} }}')
        model.graph.input.extend(helper.make_value_info(name, type_of(value)) for name, value in feed.items())
        outputs = sorted({"y", "z"} & {name for node in model.graph.node for name in node.output})
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        results = load(model).run(None, feed)
        return results[0] if len(results) == 1 else results

    return run_nodes


def assert_same(found, expected):
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("position", range(-3, 3))
def test_positions(run, position):
    items = [X, X[0], X[1, 0]]
    inserted, erased = list(items), list(items)
    inserted.insert(position, -X)
    del erased[position]
    assert_same(run("y = SequenceAt(s, p)", s=items, p=position), items[position])
    assert_same(run("y = SequenceInsert(s, x, p)", s=items, x=-X, p=np.int32(position)), inserted)
    assert_same(run("y = SequenceErase(s, p)", s=items, p=position), erased)


@pytest.mark.parametrize(
    "x", [X, X.astype(str).astype(object), X.astype(np.int8), X[:, :0]], ids=lambda x: str(x.dtype)
)
@pytest.mark.parametrize("axis", [0, -1])
def test_split_and_join(run, x, axis):
    nodes = f"y = SplitToSequence<axis = {axis}, keepdims = 0>(x) z = ConcatFromSequence<axis = 1, new_axis = 1>(y)"
    assert_same(run(nodes, x=x), [list(np.moveaxis(x, axis, 0)), np.moveaxis(x, axis, 1)])
    nodes = f"y = SplitToSequence<axis = {axis}, keepdims = 0>(x, p) z = ConcatFromSequence<axis = {axis}>(y)"
    assert_same(run(nodes, x=x, p=3), [np.split(x, range(3, x.shape[axis], 3), axis), x])
    assert_same(run(nodes, x=x, p=np.array([0, 1, x.shape[axis] - 1])), [np.split(x, [0, 1], axis), x])


def test_item_of_a_split_feeds_shapes(run):
    nodes = "s = SplitToSequence<axis = 1, keepdims = 0>(x) t = SequenceAt(s, p) y = Shape(t) z = Neg(t)"
    assert_same(run(nodes, x=X, p=-1), [np.array([2, 4]), -X[:, -1]])


SUM = "body = b (float[] sum, float[] a) => (float[] next, float[] out) { next = Add(sum, a) out = Identity(next) }"
ZIP = "body = b (float[] a, float[] c) => (float[] out) { out = Add(a, c) }"


@pytest.mark.parametrize(
    ("nodes", "feed", "message"),
    [
        ("y = SequenceAt(s, p)", {"s": [X], "p": 1}, "position 1 is out of bounds for a sequence of 1"),
        ("y = SequenceAt(s, p)", {"s": [], "p": 0}, "out of bounds for a sequence of 0"),
        ("y = SequenceAt(s, p)", {"s": [X], "p": np.zeros(0, np.int64)}, "one number"),
        ("y = SequenceErase(s)", {"s": []}, "out of bounds"),
        ("y = SequenceInsert(s, x, p)", {"s": [X], "x": X, "p": -2}, "out of bounds"),
        ("y = SequenceInsert(s, x)", {"s": [X], "x": 1}, "must be float32, found int64"),
        ("y = SequenceLength(x)", {"x": X}, "must be a sequence"),
        ("y = SplitToSequence(x, p)", {"x": X, "p": 0}, "positive"),
        ("y = SplitToSequence(x, p)", {"x": X, "p": np.array([3, -1])}, "negative"),
        ("y = SplitToSequence(x, p)", {"x": X, "p": np.array([1, 2])}, "add up"),
        ("y = SplitToSequence(x)", {"x": np.zeros([2**40, 0])}, "limit"),
        ("y = ConcatFromSequence<axis = 0>(s)", {"s": []}, "empty"),
        ("y = ConcatFromSequence<axis = 0>(s)", {"s": [X, X[:, 1:]]}, "cannot join"),
        ("o = Optional<type = float[]>() y = OptionalGetElement(o)", {}, "optional is empty"),
        (f"y = Scan<num_scan_inputs = 2, {ZIP}>(a, c)", {"a": X[:1], "c": X}, "one length, found 1 and 2"),
        (f"y = Scan<num_scan_inputs = 3, {ZIP}>(a, c)", {"a": X, "c": X}, "num_scan_inputs"),
        (f"y = Scan<num_scan_inputs = 1, {ZIP}>(a)", {"a": X}, "body must have 1 inputs"),
        (f"y = SequenceMap<{ZIP}>(a, c)", {"a": [X], "c": [X, X]}, "one length"),
    ],
)
def test_errors(run, nodes, feed, message):
    with pytest.raises(ferrule.errors.Error, match=message):
        run(nodes, **feed)


def test_optionals(run):
    assert_same(
        run("o = Optional(x) y = OptionalHasElement(o) t = OptionalGetElement(o) z = Neg(t)", x=X), [np.array(True), -X]
    )
    assert_same(run("o = Optional(s) y = OptionalGetElement(o)", s=[X]), [X])
    assert run("y = Optional<type = seq(float[])>() z = OptionalHasElement(y)") == [None, False]


@pytest.mark.parametrize(
    ("axis", "backward", "to", "prepends"), list(itertools.product([0, 1, -1], [0, 1], [0, 1, -1], [0, 1]))
)
def test_scan_axes_and_directions(run, axis, backward, to, prepends):
    settings = f"scan_input_axes = [{axis}], scan_input_directions = [{backward}], "
    settings += f"scan_output_axes = [{to}], scan_output_directions = [{prepends}]"
    steps = np.moveaxis(X, axis, 0)[:: -1 if backward else 1]
    sums = steps.cumsum(0) + 1
    found = run(f"y, z = Scan<num_scan_inputs = 1, {settings}, {SUM}>(s, x)", s=np.ones_like(steps[0]), x=X)
    assert_same(found, [sums[-1], np.moveaxis(sums[:: -1 if prepends else 1], 0, to)])


def test_scan_of_nothing(run):
    state, sums = run(f"y, z = Scan<num_scan_inputs = 1, {SUM}>(s, x)", s=X[0], x=X[:0])
    assert_same(state, X[0])
    assert (sums.dtype, sums.ndim, len(sums)) == (X.dtype, 3, 0)


def test_nested_scans_see_outer_values(run):
    inner = "body = i (float[] e) => (float[] f) { f = Mul(e, k) }"
    outer = f"body = o (float[] row) => (float[] out) {{ out = Scan<num_scan_inputs = 1, {inner}>(row) }}"
    assert_same(run(f"y = Scan<num_scan_inputs = 1, {outer}>(x)", x=X, k=np.float32(2)), 2 * X)


@pytest.mark.parametrize("backward", [0, 1])
@pytest.mark.parametrize("lengths", [[3, 3], [1, 2]])
def test_batched_scan_of_opset_8(run, backward, lengths):
    sums = np.zeros_like(X)
    for entry, length in enumerate(lengths):
        sums[entry, :length] = X[entry, :length][:: -1 if backward else 1].cumsum(0)
    nodes = f"y, z = Scan<num_scan_inputs = 1, directions = [{backward}], {SUM}>(n, s, x)"
    assert_same(run(nodes, 8, n=np.array(lengths), s=np.zeros_like(X[:, 0]), x=X), [sums.max(1), sums])


@pytest.mark.parametrize("items", [[], [X, X[0]]], ids=len)
def test_sequence_map(run, items):
    assert_same(run(f"y = SequenceMap<{ZIP}>(s, x)", s=items, x=X[1]), [item + X[1] for item in items])
    body = "body = b (float[] a) => (int64[] shape, same) { shape = Shape(a) same = Identity(a) }"
    assert_same(run(f"y, z = SequenceMap<{body}>(s)", s=items), [[np.array(item.shape) for item in items], items])


def test_each_run_maps_a_sequence_of_its_own_length(load):
    session = load(f"g (seq(float[]) s) => (y) {{ y = SequenceMap<{ZIP}>(s, s) }}")
    for length in 1, 3, 0, 2:
        assert_same(session.run(None, {"s": [X] * length}), [[2 * X] * length])
