"""Plain kernels that work in blocks, or change their method with the size, on inputs that take several blocks."""

import numpy as np
import pytest
from harness import assert_close, ints, run_ferrule, run_ort
from test_corners import case


@pytest.fixture
def random():
    return np.random.default_rng(0)


def expect(subject, *expected):
    for optimize in (False, True):
        for found, wanted in zip(run_ferrule(subject, optimize), expected, strict=True):
            assert_close(found, np.asarray(wanted), 0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64", "uint64"])
def test_unique(random, dtype):
    if "int" in dtype:
        choices = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 300, dtype, endpoint=True)
    else:
        choices = np.append(random.normal(0, 1e4, 300), [np.inf, -np.inf, np.nan, 0.0, -0.0, 1e-40]).astype(dtype)
    values = random.choice(choices, 3000)
    expect(case("Unique", values, outputs=4), *np.unique(values, True, True, True))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float32"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_selections(random, dtype, share):
    truths = random.random((3, 5, 131)) < share
    expect(case("NonZero", truths.astype(dtype)), np.array(truths.nonzero()))
    values = random.integers(0, 99, truths.size).astype(dtype)
    expect(case("Compress", values, truths.ravel()), values[truths.ravel()])


@pytest.mark.parametrize("inner", [1, 3, 9, 70])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_gathers_and_scatters(random, inner, dtype):
    data = random.integers(0, 9, (3, 50, inner)).astype(dtype)
    positions = random.integers(-50, 50, 1500)
    expect(case("Gather", data, positions, axis=1), data[:, positions])
    pairs = np.stack([random.integers(-3, 3, 1500), positions], 1)
    rows = data[pairs[:, 0], positions]
    expect(case("GatherND", data, pairs), rows)
    for reduction, function in {"add": np.add, "max": np.maximum}.items():
        updates = random.permutation(rows)
        changed = data.copy()
        function.at(changed, (pairs[:, 0], positions), updates)
        expect(case("ScatterND", data, pairs, updates, reduction=reduction), changed)
    for axis, shape in enumerate([(40, 49, inner), (2, 700, inner), (3, 49, 11)]):
        indices = random.integers(-data.shape[axis], data.shape[axis], shape).astype(np.int32)
        reached = data[tuple(slice(None if other == axis else size) for other, size in enumerate(shape))]
        expect(case("GatherElements", data, indices, axis=axis), np.take_along_axis(reached, indices, axis))


@pytest.mark.parametrize("size", [63, 65, 9001])
def test_filling(size):
    indices = np.arange(size) % 3
    expect(case("OneHot", indices, ints(3), ints([258, 7])), np.where(np.eye(3, dtype=bool)[indices], 7, 258))
    expect(case("Range", ints(5), ints(5 - 3 * size), ints(-3)), np.arange(5, 5 - 3 * size, -3))


@pytest.mark.parametrize("least", [0, 0.97])
def test_suppression_of_many_boxes(random, least):
    corners = random.uniform(-100, 100, (1, 900, 2))
    boxes = np.concatenate([corners, corners + random.uniform(1, 40, corners.shape)], 2).astype(np.float32)
    scores = random.random((1, 2, 900), np.float32)
    subject = case("NonMaxSuppression", boxes, scores, ints([300]), np.float32([0.3]), np.float32([least]), opset=11)
    expect(subject, *run_ort(subject))
