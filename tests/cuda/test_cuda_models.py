"""Whole models, with the CPU left only the arithmetic on shapes."""

import ferrule
import numpy as np
import pytest
from on_gpu import DRIVER, ROOT, load, needs_stand_in, relative_error, session

from bench import models

RANDOM = np.random.default_rng(0)
# By use_tf32. TF32 keeps ten bits of each operand's fraction.
TOLERANCES = {0: 1e-4, 1: 1e-2}


def fetched(name):
    if not (ROOT / "src").exists() and not (models.cache_folder() / f"{name}.onnx").exists():
        pytest.skip(f"{name} is too large for the kit")
    try:
        return str(models.fetch(name))
    except models.UnavailableError as error:
        pytest.skip(f"{name}: {error}")


def exact_session(model):
    """By default the CPU rounds a 4-bit product's rows to bytes, where the model allows it."""
    options = ferrule.SessionOptions()
    options.precision = "exact"
    return ferrule.InferenceSession(model, options)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


@pytest.fixture(params=TOLERANCES, ids=["float32", "tf32"])
def compare(request):
    def start(model):
        on_gpu, on_cpu = session(model, alone=True, use_tf32=request.param), exact_session(model)

        def run(feed):
            found, expected = on_gpu.run(None, feed), on_cpu.run(None, feed)
            assert max(map(relative_error, found, expected)) < TOLERANCES[request.param]
            return found

        return run

    return start


def test_silero(compare):
    run, state = compare(fetched("silero-v6")), np.zeros((2, 1, 128), np.float32)
    for rate, length in [(16000, 576)] * 4 + [(8000, 288)]:
        _, state = run({"input": 0.1 * floats(1, length), "state": state, "sr": np.array(rate)})


def test_minilm(compare):
    ids, mask = RANDOM.integers(1000, 2000, (2, 7)), np.array([[1] * 7, [1] * 4 + [0] * 3])
    compare(fetched("minilm"))({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})


def test_mobilenetv2(compare):
    model = fetched("mobilenetv2")
    compare(model)({ferrule.InferenceSession(model).get_inputs()[0].name: floats(1, 3, 224, 224)})


def test_vision_transformer(compare):
    run = compare(load("model", "vit"))
    # The second run records its launches, and the third replays them.
    for _ in range(3):
        run({"image": floats(1, 3, 32, 32)})


def pasts_of(made):
    return [arg.name for arg in made.get_inputs() if arg.name.startswith("past")]


def test_four_bit_decoder(compare):
    model = load("model", "decoder")
    run, on_cpu = compare(model), ferrule.InferenceSession(model)
    cache, total = dict.fromkeys(pasts_of(on_cpu), np.zeros((2, 2, 0, 32), np.float32)), 0
    for count in (9, 1, 1):
        total += count
        results = run(
            {"input_ids": RANDOM.integers(0, 320, (2, count)), "attention_mask": np.ones((2, total), np.int64), **cache}
        )
        by_name = dict(zip((arg.name for arg in on_cpu.get_outputs()), results, strict=True))
        cache = {name: by_name[name.replace("past_key_values", "present")] for name in cache}


def test_a_cache_stays_in_place_on_the_gpu():
    model, ids = load("model", "decoder"), RANDOM.integers(0, 320, (1, 8))
    made = session(model, alone=True, use_tf32=0)
    binding = made.io_binding()
    for name in pasts_of(made):
        cache = ferrule.OrtValue.ortvalue_from_numpy(np.zeros((1, 2, 16, 32), np.float32), "cuda")
        binding.bind_ortvalue_input(name, cache)
        binding.bind_ortvalue_output(name.replace("past_key_values", "present"), cache)
    for first, last in (0, 6), (6, 7), (7, 8):
        binding.bind_cpu_input("input_ids", ids[:, first:last])
        binding.bind_cpu_input("attention_mask", np.ones((1, last), np.int64))
        binding.bind_output("logits")
        made.run_with_iobinding(binding)
    empty = dict.fromkeys(pasts_of(made), np.zeros((1, 2, 0, 32), np.float32))
    (expected,) = exact_session(model).run(["logits"], {"input_ids": ids, "attention_mask": np.ones_like(ids), **empty})
    assert relative_error(binding.copy_outputs_to_cpu()[-1], expected[:, -1:]) < TOLERANCES[0]


@needs_stand_in
def test_a_steady_run_is_one_launch():
    made, feed = session(load("model", "vit")), {"image": floats(1, 3, 32, 32)}
    for _ in range(3):
        made.run(None, feed)
    before = DRIVER.stand_in_launches(False), DRIVER.stand_in_launches(True)
    made.run(None, feed)
    assert (DRIVER.stand_in_launches(False), DRIVER.stand_in_launches(True)) == (before[0], before[1] + 1)
