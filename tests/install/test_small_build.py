"""Libraries with only what Silero needs."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import onnx
from bench import agreement, models
from bench.web_projects import Project


def run(*command):
    return subprocess.run(command, cwd=models.ROOT, capture_output=True, text=True, check=False)


def build(folder, preset, ferrule, *targets):
    needed = run(ferrule, "inspect", "--operators", models.fetch("silero-v6"), "--json")
    option = json.loads(needed.stdout)["cmake_option"]
    for step in ("--preset", preset, "-B", folder, option), ("--build", folder, "--target", *targets):
        done = run("cmake", *step)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def test_it_runs_silero_and_names_what_it_lacks(build_folder, tmp_path):
    ferrule, silero = build_folder / "bin" / "ferrule", models.fetch("silero-v6")
    # With the usual flags, and beside the other build folders, so that ccache has nearly every object.
    build("build/few-operators", "release", ferrule, "ferrule_ort")
    library = models.ROOT / "build/few-operators/lib/ferrule/libonnxruntime.so.1"
    for rate, length in (16000, 576), (8000, 288):
        done = run(ferrule, "check", silero, f"sr={rate}", "--shape", f"input=1,{length}", "--against", library)
        assert done.returncode == 0, done.stderr
    symbols = run("nm", library).stdout
    assert "OrtGetApiBase" in symbols and not [name for name in ("jpeg_read", "png_read", "3re2") if name in symbols]

    for graph, words in (
        ("g (float[2, 2] x) => (float y) { y = Det(x) }", ("Det", "ferrule inspect --operators")),
        ("g (float[2] x) => (float[2] y) { y = Sin(x) }", ("Sin", "ferrule inspect --operators")),
        ("g (float16[2] x) => (float16[2] y) { y = Relu(x) }", ("'float16' in FERRULE_OPERATORS",)),
    ):
        onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}'), tmp_path / "more.onnx")
        refusal = run(ferrule, "check", tmp_path / "more.onnx", "--against", library).stderr
        assert all(word in refusal for word in words), refusal


@pytest.mark.small
def test_the_small_preset_gives_under_1_5_megabytes(build_folder, tmp_path):
    ferrule, folder = build_folder / "bin/ferrule", models.ROOT / "build/small/lib"
    build("build/small", "small", ferrule, "ferrule", "ferrule_ort")
    run("strip", "-o", tmp_path / "libferrule.so.0", folder / "libferrule.so")
    assert (tmp_path / "libferrule.so.0").stat().st_size < 1.5e6

    silero, shape = models.fetch("silero-v6"), ("--shape", "input=1,576")
    done = run(ferrule, "check", silero, "sr=16000", *shape, "--against", folder / "ferrule/libonnxruntime.so.1")
    assert done.returncode == 0, done.stderr
    (tmp_path / "twice.onnx").write_bytes(
        onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["": 21]> g (float[1, 3] x) => (float[1, 3] y) { y = Add(x, x) }'
        ).SerializeToString()
    )
    linking = (tmp_path / "libferrule.so.0", f"-Wl,-rpath,{tmp_path}", "-o", tmp_path / "hello")
    done = run("c++", "-std=c++20", "-Iinclude", "examples/hello/hello.cpp", *linking)
    assert done.returncode == 0, done.stderr
    assert run(tmp_path / "hello", tmp_path / "twice.onnx").stdout.endswith("2\n4\n6\n")


@pytest.mark.small
def test_the_web_modules_have_under_1_megabyte(build_folder):
    build("build/web-small", "web", build_folder / "bin/ferrule", "all")
    modules = models.ROOT / "build/web-small/modules"
    sizes = [path.stat().st_size for path in modules.glob("*.wasm")]
    assert len(sizes) == 4 and max(sizes) < 1e6

    project = Project("ferrule")
    shutil.copytree(modules, project.folder / "node_modules/onnxruntime-web/dist", dirs_exist_ok=True)
    project.serve("silero-v6.onnx", models.fetch("silero-v6"))
    feed = {"input": np.full((1, 576), 0.25, "f"), "state": np.zeros((2, 1, 128), "f"), "sr": np.array(16000)}
    expected = agreement.reference_session(models.fetch("silero-v6")).run(None, feed)[0].item()
    inputs = [(value.dtype.name, value.shape, value.flat[0].item()) for value in feed.values()]
    for place in ("node", "built"):
        found = project.run(place, "timing.js", model="silero-v6.onnx", inputs=inputs, seconds=0.1)["result"]
        assert found["value"] == pytest.approx(expected, abs=1e-5)
