import numpy as np
import pytest
from harness import HALVES, Case, assert_close, fuzz, ints, is_float, make_model, run_ferrule, run_ort

import onnx

DRAWS = 20_000
# Five standard errors of a mean of DRAWS values whose deviation is 1.
MARGIN = 5 / DRAWS**0.5


@fuzz("ConstantOfShape")
def test_constant_of_shape(draw):
    value = onnx.numpy_helper.from_array(draw.tensor(draw.dtype("T2"), [1], extremes=True))
    return draw.case([ints(draw.shape())], draw.optional(value=value), tolerance=0)


@fuzz("Range")
def test_range(draw):
    dtype = draw.dtype()
    unit = 0.25 if is_float(dtype) else 1
    steps = [draw.randint(-30, 30), draw.randint(-30, 30), draw.choice([-7, -2, -1, 1, 2, 3])]
    return draw.case([np.array(step * unit, dtype) for step in steps], tolerance=0)


@fuzz("EyeLike")
def test_eye_like(draw):
    attributes = draw.optional(k=draw.randint(-8, 8), dtype=onnx.helper.np_dtype_to_tensor_dtype(draw.dtype("T2")))
    return draw.case([draw.tensor(draw.dtype(), draw.shape(2, 2))], attributes, tolerance=0)


@pytest.mark.parametrize("dtype", [np.dtype(np.float32), np.dtype(np.float64), *HALVES], ids=str)
@pytest.mark.parametrize(
    ("op", "attributes", "mean", "deviation"),
    [("RandomNormal", {"mean": 1.0, "scale": 2.0}, 1, 2), ("RandomUniform", {"low": -1.0, "high": 5.0}, 2, 3**0.5)],
)
def test_noise_has_its_distribution(op, attributes, mean, deviation, dtype):
    attributes = {"seed": 7.0, **attributes}
    [like] = run_ferrule(Case(f"{op}Like", 22, [np.zeros(DRAWS, dtype)], attributes))
    number = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    [noise] = run_ferrule(Case(op, 22, [], {"shape": [DRAWS], "dtype": number, **attributes}))
    assert noise.dtype == dtype
    assert_close(like, noise, 0)
    assert noise.astype(float).mean() == pytest.approx(mean, abs=deviation * MARGIN)
    assert noise.astype(float).std() == pytest.approx(deviation, abs=deviation * MARGIN)


@pytest.mark.parametrize("op", ["RandomNormal", "RandomUniform"])
def test_a_seed_gives_the_noise_that_it_gives_in_ort(op):
    case = Case(op, 21, [], {"shape": [3, 5], "seed": 42.0})
    assert_close(*run_ferrule(case, optimize=True), *run_ort(case))


HALF = np.full((32, 2), 0.5, np.float32)


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("RandomNormal", []),
        ("RandomUniform", []),
        ("RandomNormalLike", [HALF]),
        ("RandomUniformLike", [HALF]),
        ("Bernoulli", [HALF]),
        ("Multinomial", [HALF]),
        ("Dropout", [HALF, None, np.array(True)]),
    ],
)
def test_each_run_draws_anew_and_only_a_seed_repeats_a_session(load, op, inputs, is_constant, seed):
    attributes = {} if inputs else {"shape": [64]}
    if seed:
        attributes["seed"] = seed if op == "Dropout" else float(seed)
    model, feed = make_model(Case(op, 22, inputs, attributes))
    while is_constant and feed:
        model.graph.input.pop()
        model.graph.initializer.append(onnx.numpy_helper.from_array(*reversed(feed.popitem())))
    first, second = load(model), load(model)
    [noise] = first.run(None, feed)
    assert not np.array_equal(noise, first.run(None, feed)[0])
    assert np.array_equal(noise, second.run(None, feed)[0]) == bool(seed)


def test_bernoulli_follows_its_probabilities():
    probabilities = np.tile(np.float32([0, 0.25, 1]), (DRAWS, 1))
    [drawn] = run_ferrule(Case("Bernoulli", 22, [probabilities], {"seed": 1.0, "dtype": onnx.TensorProto.BOOL}))
    assert drawn.mean(0).tolist() == [0, pytest.approx(0.25, abs=MARGIN / 2), 1]


def test_multinomial_follows_its_logits():
    logits = np.array([[1000, 1000 + np.log(3), -np.inf], [-np.inf, np.nan, -1000]])
    [drawn] = run_ferrule(Case("Multinomial", 22, [logits], {"seed": 1.0, "sample_size": DRAWS}))
    assert drawn.dtype == np.int32
    shares = [(np.bincount(row, minlength=3) / DRAWS).tolist() for row in drawn]
    assert shares == [[pytest.approx(0.25, abs=MARGIN / 2), pytest.approx(0.75, abs=MARGIN / 2), 0], [0, 0, 1]]


def test_training_dropout_scales_what_its_mask_keeps():
    inputs = [np.full(DRAWS, 3, np.float16), np.array(0.25, np.float32), np.array(True)]
    output, mask = run_ferrule(Case("Dropout", 22, inputs, {"seed": 5}, outputs=2), optimize=True)
    assert_close(output, np.where(mask, 4, 0).astype(np.float16), 0)
    assert mask.mean() == pytest.approx(0.75, abs=MARGIN / 2)
