"""Speech for the models that hear it."""

import shutil
import subprocess
import tempfile
import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.models import UnavailableError

SAMPLE = 'The ferry leaves at nine. <break time="1500ms"/> Please bring a coat, as it may rain. <break time="1s"/>'


def read_audio(path: Path, rate: int) -> NDArray[np.float32]:
    """Takes a mono WAV file of 16-bit samples."""
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        positions = np.arange(0, len(samples), file.getframerate() / rate)
    return np.array(np.interp(positions, np.arange(len(samples)), samples), np.float32)


def synthesise(rate: int) -> NDArray[np.float32]:
    """Two sentences, each followed by a pause."""
    if not shutil.which("espeak-ng"):
        raise UnavailableError("espeak-ng is not installed")
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder) / "clip.wav"
        subprocess.run(["espeak-ng", "-m", "-w", clip, SAMPLE], check=True)
        return read_audio(clip, rate)


def whisper_features() -> NDArray[np.float32]:
    """A true spectrogram. On random numbers, a last-bit change moves ONNX Runtime's own result by 6e-5."""
    from transformers import WhisperFeatureExtractor

    thirty_seconds = np.resize(synthesise(16000), 30 * 16000)
    return np.array(WhisperFeatureExtractor()(thirty_seconds, sampling_rate=16000).input_features, np.float32)
