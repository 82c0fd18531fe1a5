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
