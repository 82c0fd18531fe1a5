import json
import re
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest

from bench import models

HERE = Path(__file__).resolve().parent
SILERO = models.shared_folder() / "silero"

# What get_speech_timestamps of silero-vad 6.3 finds on ONNX Runtime, by "MODEL RATE OPTIONS". The 8 kHz audio is every
# second sample. In these cases, moving the probabilities by their tolerance (v6: 1e-4, v4: 5e-3) moves no segment.
RECORDED = json.loads((HERE / "speech_segments.json").read_text())


def read_wav(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2"), file.getframerate()


def write_wav(path, samples, rate):
    with wave.open(str(path), "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return path


def times(result):
    assert result.returncode == 0, result.stderr
    return re.findall(r"speech from +(\S+) s to +(\S+) s", result.stdout)


@pytest.fixture
def vad(build_folder):
    def run(audio, *options, model=None, **keywords):
        command = [build_folder / "bin/vad", model or models.fetch("silero-packaged"), audio, *options]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **keywords)

    return run


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("vad") / "sample.wav"
    subprocess.run(["espeak-ng", "-m", "-f", HERE.parents[1] / "examples/vad/sample.ssml", "-w", path], check=True)
    return path


@pytest.mark.skipif(not SILERO.exists(), reason="needs the shared folder")
@pytest.mark.parametrize("case", RECORDED)
def test_agrees_with_the_silero_vad_package(vad, tmp_path, case):
    model, rate, *options = case.split()
    samples, _ = read_wav(SILERO / "speech_16k.wav")
    audio = write_wav(tmp_path / "speech.wav", samples[:: 16000 // int(rate)], int(rate))
    found = times(vad(audio, *options, model=SILERO / f"silero_vad_{model}.onnx"))
    assert ["-".join(pair) for pair in found] == RECORDED[case].split()


@pytest.mark.parametrize("form", ["as made", "at 8 kHz", "one channel of three", "48 kHz", "standard input"])
def test_finds_the_sentences_of_the_demo(vad, sample, tmp_path, form):
    samples, rate = read_wav(sample)
    # The synthesiser's pauses are true silence, so the sentences can be found without a model.
    sound = np.flatnonzero(np.abs(samples) > 300) / rate
    pauses = np.flatnonzero(np.diff(sound) > 1)
    sentences = np.stack([sound[np.r_[0, pauses + 1]], sound[np.r_[pauses, -1]]], axis=1)
    assert len(sentences) == 3

    audio, options = sample, ["--min-silence", "500"]
    if form == "at 8 kHz":
        options += ["--rate", "8000"]
    elif form == "one channel of three":
        audio = write_wav(tmp_path / "a.wav", np.outer(samples, [0, 0, 1]), rate)
    elif form == "48 kHz":
        at = np.arange(0, len(samples), rate / 48000)
        audio = write_wav(tmp_path / "a.wav", np.interp(at, np.arange(len(samples)), samples), 48000)
    with open(sample, "rb") as stdin:
        found = times(vad("-" if form == "standard input" else audio, *options, stdin=stdin))
    np.testing.assert_allclose(np.array(found, float), sentences, atol=0.25)


@pytest.mark.parametrize("length", [0, 100, 16000])
def test_silence(vad, tmp_path, length):
    result = vad(write_wav(tmp_path / "a.wav", np.zeros(length), 16000))
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "no speech found\n")


def test_failures_name_their_cause(vad, sample):
    for result, cause in [
        (vad("absent.wav"), "No such file"),
        (vad(__file__), "Format not recognised"),
        (vad(sample, model=HERE.parent / "cases/unsorted-nodes/model.onnx"), "not Silero VAD"),
        (vad(sample, "--end-threshold", "0.9"), "may not be above"),
    ]:
        assert result.returncode == 1
        assert cause in result.stderr
