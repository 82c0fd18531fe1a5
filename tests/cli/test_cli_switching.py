"""`ferrule exec`, and `--against`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from cli_support import assert_mentions, identity, save_model, subtraction, tensor

import onnx
from bench import models
from onnx import TensorProto, helper

(THEIRS,) = (Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so.*")
PROGRAM = """
#include <stdio.h>
struct base { void* api; const char* (*version)(void); } *OrtGetApiBase(void);
int main(int count, char** arguments) { printf("%s %s", OrtGetApiBase()->version(), arguments[count - 1]); return 42; }
"""
OLD_LIBRARY = """
static const char* version(void) { return "1.17.3"; }
void* OrtGetApiBase(void) { static void* base[] = {0, version}; return base; }
"""


@pytest.fixture
def old_program(ferrule, tmp_path):
    """It has an RPATH, and needs a name and a symbol with the version in them."""
    Path("program.c").write_text(PROGRAM)
    Path("library.c").write_text(OLD_LIBRARY)
    Path("versions").write_text("VERS_1.17.3 { global: OrtGetApiBase; };")
    name = "libonnxruntime.so.1.17.3"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "library.c", f"-Wl,-soname,{name},--version-script=versions", "-o", name], check=True
    )
    subprocess.run(["cc", "program.c", name, f"-Wl,--disable-new-dtags,-rpath,{tmp_path}", "-o", "program"], check=True)
    assert subprocess.run(["./program", "x"], capture_output=True, text=True, check=False).stdout == "1.17.3 x"
    return "./program"


def test_exec_gets_past_an_rpath_and_a_version(ferrule, old_program):
    for command in [old_program, "--help"], ["sh", "-c", f"{old_program} --help; exit $?"]:
        done = ferrule("exec", "--", *command, code=42)
        assert (done.stdout, done.stderr) == ("1.32.0 --help", "")


def test_exec_says_if_ferrule_was_never_loaded(ferrule):
    assert_mentions(ferrule("exec", "--", "true").stderr, "'true' never loaded ferrule")
    assert_mentions(ferrule("exec", "--", "./missing", code=3).stderr, "cannot run ./missing")
    assert_mentions(ferrule("exec", code=2).stderr, "which program")


def test_exec_passes_on_signals(build_folder):
    command = [build_folder / "bin/ferrule", "exec", "--", "sh", "-c", "echo started; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        os.kill(running.pid, signal.SIGTERM)
        assert running.wait(20) == 128 + signal.SIGTERM


SHERPA = """
import sys, wave, numpy, sherpa_onnx
config = sherpa_onnx.VadModelConfig()
config.silero_vad.model = sys.argv[1]
detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=30)
with wave.open("speech.wav") as file:
    samples, rate = numpy.frombuffer(file.readframes(file.getnframes()), numpy.int16) / 32768, file.getframerate()
samples = numpy.interp(numpy.arange(0, len(samples), rate / 16000), numpy.arange(len(samples)), samples)
for start in range(0, len(samples) - 512, 512):
    detector.accept_waveform(samples[start : start + 512])
detector.flush()
while not detector.empty():
    print(detector.front.start, len(detector.front.samples))
    detector.pop()
print([line.split()[-1] for line in open("/proc/self/maps") if "libonnxruntime" in line][0])
"""


def test_sherpa_onnx(ferrule, build_folder):
    phrases = '<speak>Good morning everybody<break time="2s"/>the meeting will now begin</speak>'
    subprocess.run(["espeak-ng", "-m", "-w", "speech.wav", phrases], check=True)
    command = [sys.executable, "-c", SHERPA, models.fetch("silero-v4")]
    *expected, _ = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    *found, library = ferrule("exec", "--", *command).stdout.splitlines()
    assert len(expected) == 2 and found == expected
    assert Path(library) == build_folder / "lib/ferrule/libonnxruntime.so.1"


def test_check_against(ferrule):
    assert_mentions(ferrule("check", subtraction(), "--against", THEIRS).stdout, "ferrule and ONNX Runtime 1.", "agree")
    assert_mentions(
        ferrule("check", identity(dtype=str, shape=[2]), "--against", THEIRS).stdout, "0 of 2 elements differ"
    )
    # See docs/differences.md.
    save_model(
        "m.onnx",
        [helper.make_node("NonZero", ["x"], ["y"])],
        [tensor("x", TensorProto.FLOAT, [])],
        [tensor("y", TensorProto.INT64, None)],
    )
    assert_mentions(
        ferrule("check", "m.onnx", "--against", THEIRS, code=8).stdout, "expected int64[1, 1], found int64[0, 1]"
    )


def test_check_against_takes_maps(ferrule):
    text = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>
        g (float[2, 2] x) => (seq(map(int64, float)) y) { y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 7]>(x) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    assert_mentions(ferrule("check", "m.onnx", "--against", THEIRS).stdout, "agree", "relative error 0")


def test_bench_against(ferrule):
    np.savez("x.npz", a=np.ones((2, 3), np.float32), b=np.ones((2, 3), np.float32))
    report = json.loads(ferrule("bench", subtraction(), "x.npz", "--against", THEIRS, "--runs", "23", "--json").stdout)
    assert report["runs"] == 23 and report["against"]["name"] == f"ONNX Runtime {onnxruntime.__version__}"
    assert report["against"]["speed"] == pytest.approx(
        report["against"]["latency_ms"]["p50"] / report["latency_ms"]["p50"]
    )
    assert_mentions(
        ferrule("bench", "m.onnx", "--against", THEIRS, "--runs", "1").stdout, "times the speed of ONNX Runtime"
    )


def test_against_something_else(ferrule):
    assert_mentions(ferrule("check", subtraction(), "--against", "./none.so", code=3).stderr, "cannot load './none.so'")
    assert_mentions(ferrule("check", "m.onnx", "--against", "libm.so.6", code=2).stderr, "no OrtGetApiBase")
