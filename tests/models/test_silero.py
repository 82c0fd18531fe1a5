"""Silero VAD, streamed: each runtime carries its own state along, so differences may build up."""

import shutil

import numpy as np
import pytest
from peers import Peers
from streaming import stream

from bench.models import shared_folder
from bench.speech import read_audio, synthesise

every_rate = pytest.mark.parametrize("rate", [16000, 8000])
every_rate_shape = pytest.mark.parametrize("rate_shape", [(), (1,)], ids=["scalar", "vector"])


def check_stream(model, audio, rate, rate_shape, tolerance):
    peers = Peers(model)
    expected = stream(peers.theirs, audio, rate, rate_shape)
    assert expected.min() < 0.1 and expected.max() > 0.9, "the clip should hold both silence and speech"
    assert np.abs(stream(peers.ours, audio, rate, rate_shape) - expected).max() <= tolerance


# A last-bit change to the audio moves ONNX Runtime's own result for v4 by 3e-4.
@pytest.mark.parametrize(("model", "tolerance"), [("silero-v4", 5e-3), ("silero-v6", 1e-4)])
@every_rate
@every_rate_shape
def test_recorded_speech(model, tolerance, rate, rate_shape):
    clip = shared_folder() / "silero" / "speech_16k.wav"
    if not clip.exists():
        pytest.skip(f"{clip} is absent")
    check_stream(model, read_audio(clip, rate), rate, rate_shape, tolerance)


@every_rate
@every_rate_shape
def test_synthesised_speech_with_the_packaged_model(rate, rate_shape):
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng is not installed")
    check_stream("silero-packaged", synthesise(rate), rate, rate_shape, 1e-4)
