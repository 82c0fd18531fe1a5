"""With FERRULE_REQUIRE_MODELS, as in .ci/run, a test of a real model fails where it would be skipped."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run_without_models(command, folder, is_required):
    settings = {"FERRULE_MODELS": str(folder), "FERRULE_SHARED": str(folder), "HF_HUB_OFFLINE": "1"}
    settings |= {"HF_HUB_CACHE": str(folder), "FERRULE_REQUIRE_MODELS": "1" if is_required else ""}
    return subprocess.run(command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("is_required", [False, True])
def test_python_tests(tmp_path, is_required):
    tests = ["tests/models/test_encoders.py", "tests/models/test_silero.py::test_recorded_speech"]
    tests += ["tests/examples/test_vad.py::test_agrees_with_the_silero_vad_package"]
    result = run_without_models([sys.executable, "-m", "pytest", "-q", "--tb=no", *tests], tmp_path, is_required)
    counts = result.stdout.splitlines()[-1]
    assert (result.returncode, "skipped" in counts) == ((1, False) if is_required else (0, True)), result.stdout


@pytest.mark.parametrize("is_required", [False, True])
def test_cpp_tests(build_folder, tmp_path, is_required):
    command = [build_folder / "bin/allocation_tests", "--gtest_filter=*SileroV4"]
    assert run_without_models(command, tmp_path, is_required).returncode == int(is_required)


def test_ci_asks_for_it():
    assert "\nexport FERRULE_REQUIRE_MODELS=1\n" in (ROOT / ".ci/run").read_text()
