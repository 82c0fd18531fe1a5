"""Loop: when it stops, what its body is given, and what it gives after no turns."""

import numpy as np
import pytest

COUNT_TO_TWO = """body = b (int64 i, bool go) => (bool again, int64 turn) <int64 two = {2}> {
    again = Less(i, two)
    turn = Identity(i) }"""


@pytest.mark.parametrize(
    ("controls", "trips", "start", "turns"),
    [
        ("n, c", 5, True, 3),
        ("n, c", 2, True, 2),
        ("n, c", 5, False, 0),
        ("n, c", -1, True, 0),
        (", c", 1, True, 3),
        ("n, ", 5, False, 5),  # Without a condition input, the body's condition does not count.
    ],
)
def test_when_it_stops(load, controls, trips, start, turns):
    session = load(f"g (int64 n, bool c) => (y) {{ y = Loop<{COUNT_TO_TWO}>({controls}) }}")
    assert session.run(None, {"n": trips, "c": start})[0].tolist() == list(range(turns))


@pytest.mark.parametrize(("declared", "shape"), [("", (2,)), ("[]", (2,)), ("[1]", (2, 1))])
def test_the_body_gets_its_controls_at_the_rank_that_it_declares(load, declared, shape):
    session = load(f"""g (int64 n, bool c) => (turns, conditions) {{
        turns, conditions = Loop<body = b (int64{declared} i, bool{declared} go) => (again, turn, condition) {{
            again = Identity(go)
            turn = Identity(i)
            condition = Identity(go) }}>(n, c) }}""")
    turns, conditions = session.run(None, {"n": 2, "c": True})
    np.testing.assert_array_equal(turns, np.arange(2).reshape(shape), strict=True)
    np.testing.assert_array_equal(conditions, np.ones(shape, bool), strict=True)


def test_each_turn_draws_anew(load):
    session = load("""g (int64 n, bool c, float[8] x) => (y) {
        y = Loop<body = b (int64 i, bool go) => (again, noise) {
            again = Identity(go)
            noise = RandomUniformLike(x) }>(n, c) }""")
    [noise] = session.run(None, {"n": 3, "c": True, "x": np.zeros(8, np.float32)})
    assert len(np.unique(noise, axis=0)) == 3


@pytest.mark.parametrize(
    ("declared", "node", "shape"),
    [
        ("float[]", "Neg(x)", (0, 3)),
        ("float[9]", "Neg(x)", (0, 3)),  # The declaration is out of date.
        ("float[6]", "Concat<axis = 0>(x, x)", (0, 6)),
        ("float[3, 1]", "Reshape(x, s)", (0, 3, 1)),
    ],
)
def test_the_shape_of_a_scan_output_after_no_turns(load, declared, node, shape):
    session = load(f"""g (int64 n, bool c, float[?] x, int64[?] s, float[0] none) => (y, z) {{
        y = Loop<body = b (int64 i, bool go) => (again, {declared} o) {{ again = Identity(go) o = {node} }}>(n, c)
        z = Scan<num_scan_inputs = 1, body = b (float item) => ({declared} o) {{ o = {node} }}>(none) }}""")
    outputs = session.run(None, {"n": 0, "c": True, "x": [1, 2, 3], "s": [3, 1], "none": []})
    assert [(output.dtype, output.shape) for output in outputs] == [(np.float32, shape)] * 2


# Copying the sequence in each turn would take minutes.
@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("after = SequenceInsert(before, i)", lambda n: [0, *range(n)]),
        ("after = SequenceInsert(before, i, front)", lambda n: [*reversed(range(n)), 0]),
        (
            "a = SequenceInsert(before, i) b = SequenceInsert(a, i) after = SequenceErase(b, front)",
            lambda n: [turn // 2 for turn in range(n - 1, 2 * n)],
        ),
    ],
    ids=["append", "prepend", "queue"],
)
def test_a_long_loop_grows_a_sequence(load, nodes, expected):
    session = load(f"""g (int64 n, bool c) => (y) <int64 front = {{0}}> {{
        start = SequenceConstruct(front)
        s = Loop<body = b (int64 i, bool go, before) => (again, after) {{ again = Identity(go) {nodes} }}>(n, c, start)
        y = ConcatFromSequence<axis = 0, new_axis = 1>(s) }}""")
    for turns in 3, 30_000, 5:
        assert session.run(None, {"n": turns, "c": True})[0].tolist() == expected(turns)


@pytest.mark.parametrize("position", ["", ", front"])
def test_sequences_that_grow_from_one_stay_apart(load, position):
    nodes = f"""minus = Neg(i)
        after = SequenceInsert(before, i{position})
        other = SequenceInsert(before, minus{position})
        shorter = SequenceErase(other{position})
        last = SequenceInsert(shorter, minus{position})
        joined = ConcatFromSequence<axis = 0, new_axis = 1>(last)
        total = ReduceSum<keepdims = 0>(joined)"""
    session = load(f"""g (int64 n, bool c) => (s, totals) <int64 front = {{0}}> {{
        start = SequenceConstruct(front)
        s, totals = Loop<body = b (int64 i, bool go, before) => (again, after, total) {{
            again = Identity(go) {nodes} }}>(n, c, start) }}""")
    items, totals = session.run(None, {"n": 9, "c": True})
    assert items == [0, *range(9)][:: -1 if position else 1]
    assert totals.tolist() == [sum(range(turn)) - turn for turn in range(9)]
