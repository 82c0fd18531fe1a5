"""A libonnxruntime with only the operators that Silero needs."""

import json
import subprocess

import onnx
from bench import models


def run(*command):
    return subprocess.run(command, cwd=models.ROOT, capture_output=True, text=True, check=False)


def test_it_runs_silero_and_names_what_it_lacks(build_folder, tmp_path):
    ferrule, silero = build_folder / "bin" / "ferrule", models.fetch("silero-v6")
    option = json.loads(run(ferrule, "inspect", "--operators", silero, "--json").stdout)["cmake_option"]
    # Beside the other build folders, so that ccache has nearly every object.
    for step in (
        ("--preset", "release", "-B", "build/small", option),
        ("--build", "build/small", "--target", "ferrule_ort"),
    ):
        done = run("cmake", *step)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    library = models.ROOT / "build/small/lib/ferrule/libonnxruntime.so.1"
    for rate, length in (16000, 576), (8000, 288):
        done = run(ferrule, "check", silero, f"sr={rate}", "--shape", f"input=1,{length}", "--against", library)
        assert done.returncode == 0, done.stderr
    symbols = run("nm", library).stdout
    assert "OrtGetApiBase" in symbols and not [name for name in ("jpeg_read", "png_read", "3re2") if name in symbols]

    text = '<ir_version: 10, opset_import: ["": 21]> g (float[2, 2] x) => (float y) { y = Det(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "det.onnx")
    refusal = run(ferrule, "check", tmp_path / "det.onnx", "--against", library).stderr
    assert "Det" in refusal and "ferrule inspect --operators" in refusal
