"""Many kinds of model, from both of PyTorch's exporters: `pytest tests/models -m zoo`."""

import numpy as np
import pytest
from peers import RANDOM, TRAINED, Peers, check_quantized, model_path

from bench.cuts import cut_model, values_at
from bench.rows import image, kokoro_cuts, normal
from bench.speech import whisper_features

pytestmark = pytest.mark.zoo
both_exporters = pytest.mark.parametrize("exporter", ["", "-dynamo"], ids=["torchscript", "dynamo"])


@pytest.fixture
def random():
    return np.random.default_rng(0)


def generate(peers, prompt, other_inputs, steps=4):
    """Decodes greedily from an empty cache, and feeds back the cache that ferrule gave."""
    past = [value for value in peers.theirs.get_inputs() if value.name.startswith("past.")]
    cache = [np.zeros((len(prompt), value.shape[1], 0, value.shape[3]), np.float32) for value in past]
    ids = np.array(prompt)
    for _ in range(steps):
        feed = {value.name: array for value, array in zip(past, cache, strict=True)}
        logits, *cache = peers.check({"input_ids": ids, **other_inputs(cache[0].shape[2] + ids.shape[1]), **feed})
        ids = logits[:, -1:].argmax(-1)


def left_padded(total):
    """A mask for two prompts, the second of them a token shorter."""
    return {"attention_mask": np.array([[1] * total, [0] + [1] * (total - 1)])}


@both_exporters
def test_whisper(exporter):
    (encoded,) = Peers("whisper-encoder" + exporter).check({"features": whisper_features()})
    transcribe_english = [[50258, 50259, 50359, 50363]]
    generate(Peers("whisper-decoder" + exporter), transcribe_english, lambda _total: {"encoded": encoded})


@pytest.mark.parametrize("model", ["gpt2", "gpt2-dynamo", "smollm2-4bit"])
def test_generation_with_a_cache(model):
    generate(Peers(model), [[464, 3139, 286, 4881, 318], [0, 7454, 2402, 257, 640]], left_padded)


@both_exporters
def test_t5(exporter, random):
    peers = Peers("t5" + exporter)
    for lengths, decoded in [((12, 7), 4), ((21,), 1)]:
        mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
        ids = random.integers(3, 30000, mask.shape) * mask
        peers.check({"input_ids": ids, "attention_mask": mask, "decoder_input_ids": ids[:, :decoded].copy()})


def prompt_points(random, _batch):
    points = 256 * random.random((1, 1, 3, 2), np.float32)
    return {"embeddings": normal(random, 1, 256, 16, 16), "points": points, "labels": np.array([[[1, 0, -1]]])}


def noisy_latents(random, _batch):
    return {"latents": normal(random, 2, 4, 16, 24), "time": np.array([321]), "text": normal(random, 2, 77, 48)}


IMAGE_MODELS = {
    "detr": (image(128, 160), TRAINED),
    "dinov2": (image(98, 126), TRAINED),
    "small-sam-encoder": (image(256, 256), RANDOM),
    "small-sam-decoder": (prompt_points, RANDOM),
    "small-unet": (noisy_latents, RANDOM),
    "small-vae": (image(32, 48), RANDOM),
    "hourglass": (image(128, 96), RANDOM),
}


@both_exporters
@pytest.mark.parametrize("model", IMAGE_MODELS)
def test_image_model(model, exporter, random):
    inputs, tolerance = IMAGE_MODELS[model]
    Peers(model + exporter).check(inputs(random, 1), tolerance)


def test_dynamically_quantised_segment_anything(random):
    check_quantized("small-sam-encoder-int8", "small-sam-encoder", image(256, 256)(random, 1))


def test_piper(random):
    # Phonemes alternate with padding. The first and last scales weigh the random draws.
    ids = np.array([[1, 0, *np.ravel([(phoneme, 0) for phoneme in random.integers(14, 39, 12)]), 2]])
    scales = np.array([0, 1, 0], np.float32)
    Peers("piper").check({"input": ids, "input_lengths": np.array([ids.shape[1]]), "scales": scales})


def test_kokoro(random):
    """Each part of the cut model starts from ONNX Runtime's values, and all must agree."""
    ids = np.array([[0, *random.integers(43, 69, 8), 0]])
    feed = {"input_ids": ids, "style": 0.1 * normal(random, 1, 256), "speed": np.ones(1, np.float32)}
    path = model_path("kokoro")
    Peers(cut_model(path, kokoro_cuts)).check(feed | values_at(path, kokoro_cuts, feed))
