"""Installs the package as users do, into a clean environment outside the checkout. Run with `-m wheel`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

pytestmark = pytest.mark.wheel

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = """
import sys, numpy as np, ferrule as ort
print(ort.InferenceSession(sys.argv[1]).run(None, dict(np.load("inputs.npz")))[0].item())
"""


def run(*command, cwd):
    # With the compiler that CMake picks, ccache has the engine's objects already.
    environment = {"CXX": "c++", **{name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_silero_and_the_command(source, tmp_path):
    silero = run(sys.executable, "-m", "bench.models", "silero-packaged", cwd=ROOT).strip()
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip, python, command = (tmp_path / "env" / "bin" / name for name in ("pip", "python", "ferrule"))
    if source == "wheel":
        run(pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
        run(pip, "install", *tmp_path.glob("ferrule-*.whl"), cwd=tmp_path)
    else:
        run(pip, "install", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    installed = {line.split()[0].partition("=")[0] for line in run(pip, "freeze", cwd=tmp_path).splitlines()}
    assert installed == {"ferrule", "numpy"}
    assert list(tmp_path.glob("env/lib/*/site-packages/ferrule/py.typed"))

    samples = np.sin(np.arange(576, dtype=np.float32) / 9)[None]
    feed = {"input": samples, "state": np.zeros((2, 1, 128), np.float32), "sr": np.array(16000)}
    np.savez(tmp_path / "inputs.npz", **feed)
    expected = onnxruntime.InferenceSession(silero).run(None, feed)[0].item()
    assert float(run(python, "-c", PROGRAM, silero, cwd=tmp_path)) == pytest.approx(expected, abs=1e-5)
    run(command, "run", silero, "inputs.npz", "--output", "outputs.npz", cwd=tmp_path)
    assert np.load(tmp_path / "outputs.npz")["output"].item() == pytest.approx(expected, abs=1e-5)
