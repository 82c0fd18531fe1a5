"""ONNX Runtime's stock clients, unchanged, on ferrule's libonnxruntime.

Each program takes Silero's path, audio samples, MiniLM's path and token ids, with commas between numbers. It prints a
line of speech probabilities and a line of hidden states. Rust and Go run only with `-m toolchains`.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from bench import models

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("FERRULE_BUILD", HERE.parents[1] / "build" / "dev")).resolve()
LIBRARY = BUILD / "lib" / "ferrule" / "libonnxruntime.so.1"
JAR = "com.microsoft.onnxruntime:onnxruntime:1.29.0"
TOKENS = [101, 1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 102]


def run(*command, cwd=None, **environment):
    result = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def project(name):
    """A copy in the build folder, which keeps what is installed and locked out of the source tree."""
    return shutil.copytree(HERE / name, BUILD / "clients" / name, dirs_exist_ok=True)


@pytest.fixture(scope="module")
def check():
    """Runs a client, and compares what it prints with ONNX Runtime's results."""
    # A vowel-like buzz that starts after a silence, so that the probabilities move.
    time = np.arange(64 + 512 * 20) / 16000
    phase = 2 * np.pi * (110 * time + 60 * time**2)
    buzz = sum(np.sin(k * phase) * np.exp(-(((k - 5) / 6) ** 2)) for k in range(1, 25))
    audio = np.round(0.08 * buzz * (time > 0.15), 4)
    silero, minilm = models.fetch("silero-packaged"), models.fetch("minilm")

    session, state, probabilities = onnxruntime.InferenceSession(silero), np.zeros((2, 1, 128), np.float32), []
    for start in range(0, len(audio) - 575, 512):
        window = audio[None, start : start + 576].astype(np.float32)
        output, state = session.run(None, {"input": window, "state": state, "sr": np.array(16000)})
        probabilities.append(output.item())
    assert np.ptp(probabilities) > 0.1
    ids = np.array([TOKENS])
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    hidden = onnxruntime.InferenceSession(minilm).run(None, feed)[0]

    def check_client(*command, **environment):
        arguments = [silero, ",".join(map(str, audio)), minilm, ",".join(map(str, TOKENS))]
        result = run(*command, *arguments, LD_DEBUG="files", **environment)
        loaded = re.findall(r"calling init: (.*/libonnxruntime\.so.*)", result.stderr)
        assert {Path(path).resolve() for path in loaded} == {LIBRARY.resolve()}
        assert "no version information" not in result.stderr
        for line, expected in zip(result.stdout.splitlines(), [probabilities, hidden.ravel()], strict=True):
            np.testing.assert_allclose(np.array(line.split(), float), expected, atol=1e-4)

    return check_client


def test_the_library_exports_only_the_entry_points_and_needs_only_the_c_runtime():
    symbols = run("nm", "--dynamic", "--defined-only", LIBRARY).stdout.splitlines()
    providers = [f"OrtSessionOptionsAppendExecutionProvider_{name}" for name in ("CPU", "CUDA", "Tensorrt")]
    assert {line.split()[-1] for line in symbols if " A " not in line} == {"OrtGetApiBase", *providers}
    dynamic = run("readelf", "--dynamic", LIBRARY, LC_ALL="C").stdout
    assert "soname: [libonnxruntime.so.1]" in dynamic
    assert "NODELETE" in dynamic
    for needed in re.findall(r"Shared library: \[(.*)\]", dynamic):
        assert re.match(r"(libc|libm|libdl|libpthread|ld-linux.*)\.so", needed)


def test_of_the_main_table_only_training_is_absent():
    slots = (HERE.parents[1] / "src" / "ort" / "slots.inc").read_text()
    assert re.findall(r"SLOT\(Absent, [^,]+, (\w+)", slots) == ["GetTrainingApi"]


def test_node(check):
    folder = project("node")
    # The package's script would download a GPU build.
    run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)
    check("node", folder / "client.mjs", LD_LIBRARY_PATH=str(LIBRARY.parent))


def test_java(check):
    folder = project("java")
    run("mvn", "--batch-mode", "dependency:copy", f"-Dartifact={JAR}", "-DoutputDirectory=lib", cwd=folder)
    swap = f"-Donnxruntime.native.onnxruntime.path={LIBRARY}"
    check("java", swap, "--class-path", folder / "lib" / "*", folder / "Client.java")


@pytest.mark.toolchains
def test_rust(check):
    folder = project("rust")
    run("cargo", "build", cwd=folder, CARGO_TARGET_DIR="target")
    check(folder / "target" / "debug" / "client", ORT_DYLIB_PATH=str(LIBRARY))


@pytest.mark.toolchains
def test_go(check):
    folder = project("go")
    run("go", "build", "-mod=mod", "-buildvcs=false", cwd=folder)
    check(folder / "client", ORT_LIBRARY=str(LIBRARY))


@pytest.mark.toolchains
def test_declarations_match_the_newer_header_that_the_go_client_has():
    folder = project("go")
    run("go", "mod", "tidy", cwd=folder)
    headers = run("go", "list", "-m", "-f", "{{.Dir}}", "github.com/yalue/onnxruntime_go", cwd=folder).stdout.strip()
    includes = ["-I", headers, "-I", HERE.parents[1] / "src"]
    run("c++", "-std=c++20", "-fsyntax-only", *includes, HERE.parent / "ort" / "signature_test.cpp")
