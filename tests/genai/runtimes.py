"""Runs generate.py in a new process, since onnxruntime-genai loads its runtime once."""

import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SCRIPT = Path(__file__).with_name("generate.py")
PROMPT = [(7 * position) % 300 + 3 for position in range(21)]
# Single tokens, and a later prompt that is longer than a sliding window.
FORCED = [[token] for token in range(40, 60)] + [PROMPT] + [[5], [6]]


def generate(runtime, jobs):
    """Checks too that the process held that runtime's library, and no other."""
    with tempfile.TemporaryDirectory() as folder:
        listed, answered = Path(folder, "jobs.json"), Path(folder, "results.pickle")
        listed.write_text(json.dumps(jobs, default=str))
        launcher = ["-m", "ferrule"] if runtime == "ferrule" else []
        subprocess.run([sys.executable, *launcher, SCRIPT, listed, answered], check=True)
        results, libraries = pickle.loads(answered.read_bytes())
    assert ["ferrule" in library.parts for library in libraries] == [runtime == "ferrule"], libraries
    return results


def on_both(jobs):
    """For each job's name, ferrule's result and ONNX Runtime's."""
    pairs = zip(*(generate(runtime, list(jobs.values())) for runtime in ("ferrule", "ort")), strict=True)
    return dict(zip(jobs, pairs, strict=True))


def assert_same(pair, is_quantized=False):
    """Rounding activations to bytes moves the scores by a few percent, and each runtime rounds in its own way."""
    found, expected = pair
    assert (found.get("error"), expected.get("error")) == (None, None)
    assert found["tokens"] == expected["tokens"]
    if len(expected.get("scores", [])):
        errors = np.linalg.norm(found["scores"] - expected["scores"], axis=-1) / np.linalg.norm(
            expected["scores"], axis=-1
        )
        # A nudge can also change which experts a token gets.
        assert np.median(errors) < 0.04 if is_quantized else errors.max() < 1e-4
