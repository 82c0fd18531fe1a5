"""Models that ONNX Runtime saved after optimising them, in ONNX's format and in its own."""

import json
from collections import Counter

import ferrule
import numpy as np
import onnxruntime
import pytest
from peers import model_path

RANDOM = np.random.default_rng(0)
TOKENS = {"input_ids": RANDOM.integers(0, 999, (1, 16)), "token_type_ids": np.zeros((1, 16), int)}
FEEDS = {
    "silero-v6": {"input": RANDOM.random((1, 576), "f"), "state": np.zeros((2, 1, 128), "f"), "sr": np.array(16000)},
    "minilm": {**TOKENS, "attention_mask": np.ones((1, 16), int)},
    "mobilenetv2": {"": RANDOM.random((1, 3, 224, 224), "f")},
}


def run(path, feed, folder):
    """Gives the first output, and the kernels of its run."""
    options = ferrule.SessionOptions(enable_profiling=True, profile_file_prefix=str(folder / "profile"))
    session = ferrule.InferenceSession(path, options)
    output = session.run(None, {name or session.get_inputs()[0].name: value for name, value in feed.items()})[0]
    with open(session.end_profiling()) as file:
        steps = Counter(event["args"]["kernel"] for event in json.load(file) if event["cat"] == "Node")
    return output, steps


@pytest.mark.parametrize("suffix", [".ort", ".onnx"])
@pytest.mark.parametrize("name", FEEDS)
def test_it_runs_on_the_same_tuned_kernels(name, suffix, tmp_path):
    original, saved = model_path(name), tmp_path / f"saved{suffix}"
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(saved), 3
    onnxruntime.InferenceSession(original, options)

    (expected, usual), (found, steps) = (run(path, FEEDS[name], tmp_path) for path in (original, saved))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    assert steps <= usual
    assert usual - steps <= Counter(copy=1)


def test_a_damaged_file_is_an_error_or_a_model(build_folder):
    whole = (build_folder / "tests/ort/models/affine.ort").read_bytes()
    refused = 0
    for position in range(0, len(whole), 3):
        try:
            ferrule.InferenceSession(whole[:position] + bytes([whole[position] ^ 0x91]) + whole[position + 1 :])
        except ferrule.errors.Error:
            refused += 1
    assert refused > len(whole) // 30
