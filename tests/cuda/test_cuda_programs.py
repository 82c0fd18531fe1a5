"""The backend from C, from Java and from the command. The kit for real GPUs has none of these."""

import subprocess

import pytest
from on_gpu import HERE


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def model(build_folder):
    return build_folder / "tests" / "ort" / "models" / "split.onnx"


def test_c(build_folder):
    output_of(build_folder / "bin" / "cuda_tests")


def test_java(build_folder, model):
    providers, result = output_of(
        "java", "-cp", build_folder / "java" / "ferrule.jar", HERE / "OnGpu.java", model
    ).splitlines()
    assert "CUDA" in providers and result == "[[-9.0, 0.0, -49.0]]"


def test_command(build_folder, model):
    assert "CUDAExecutionProvider" in output_of(build_folder / "bin" / "ferrule", "check", "--provider", "cuda", model)
