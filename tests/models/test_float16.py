"""Models after ONNX Runtime's convert_float_to_float16: `pytest tests/models/test_float16.py -m zoo`."""

import json
from collections import Counter
from pathlib import Path

import ferrule
import numpy as np
import pytest
from peers import Peers, check_quantized, model_path

from bench.rows import image, normal, sentence

pytestmark = pytest.mark.zoo

# GPT-2's tokens for the opening of "A Tale of Two Cities".
TOKENS = [1026, 373, 262, 1266, 286, 1661, 11, 340, 373, 262, 5290, 286, 1661, 11, 340, 373, 262, 2479, 286, 11501, 11]
TOKENS += [340, 373, 262, 2479, 286, 19538, 1108, 11, 340, 373, 262, 36835, 286, 4901, 11, 340, 373, 262, 36835, 286]


def kernels_of(name, feed, folder):
    options = ferrule.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / name)
    session = ferrule.InferenceSession(model_path(name), options)
    session.run(None, feed)
    steps = [event["args"] for event in json.loads(Path(session.end_profiling()).read_text()) if event["cat"] == "Node"]
    return Counter((step["op_name"], step["kernel"].split(" (")[0]) for step in steps if step["op_name"] != "Cast")


@pytest.mark.parametrize(
    ("name", "inputs"), [("minilm", sentence(16)), ("resnet50", image(224, 224))], ids=["minilm", "resnet50"]
)
def test_it_runs_on_the_kernels_of_float32(name, inputs, tmp_path):
    feed = inputs(np.random.default_rng(0), 1)
    check_quantized(f"{name}-fp16", name, feed)
    assert kernels_of(f"{name}-fp16", feed, tmp_path) == kernels_of(name, feed, tmp_path)


def perplexity(session):
    """Reads half of the text as a prompt, and the rest through the cache."""
    past = [value for value in session.get_inputs() if value.name.startswith("past.")]
    cache = [np.zeros((1, value.shape[1], 0, value.shape[3]), np.float16) for value in past]
    rows = []
    for ids in np.array_split(np.array([TOKENS[:-1]]), 2, axis=1):
        mask = np.ones((1, cache[0].shape[2] + ids.shape[1]), np.int64)
        feed = {value.name: array for value, array in zip(past, cache, strict=True)}
        logits, *cache = session.run(None, {"input_ids": ids, "attention_mask": mask, **feed})
        rows.extend(logits[0].astype(np.float64))
    return np.exp(np.mean([np.logaddexp.reduce(row) - row[token] for row, token in zip(rows, TOKENS[1:], strict=True)]))


def test_distilgpt2_keeps_its_perplexity():
    peers = Peers("distilgpt2-fp16")
    ours, theirs = perplexity(peers.ours), perplexity(peers.theirs)
    print(f"perplexity {ours:.3f}, and {theirs:.3f} on ONNX Runtime")
    assert theirs < 100, "the tokens are no longer English"
    assert ours == pytest.approx(theirs, rel=0.01)


def test_kokoro_gives_finite_audio():
    random = np.random.default_rng(0)
    ids = np.array([[0, *random.integers(43, 69, 8), 0]])
    feed = {"input_ids": ids, "style": 0.1 * normal(random, 1, 256), "speed": np.ones(1, np.float32)}
    # ONNX Runtime is no yardstick here: it gives NaN for this input.
    (audio,) = ferrule.InferenceSession(model_path("kokoro-fp16")).run(None, feed)
    assert np.isfinite(audio).all()
    assert audio.std() > 0.01, "it is silent"
