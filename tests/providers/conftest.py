import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest


@pytest.fixture(scope="session")
def made(build_folder):
    """The folder of the libraries and the models that tests/ort builds."""
    return build_folder / "tests" / "ort"


@pytest.fixture(scope="session")
def runtimes(build_folder):
    (theirs,) = (Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so.*")
    return build_folder / "lib" / "ferrule" / "libonnxruntime.so.1", theirs


@pytest.fixture(scope="session")
def run_from_c(build_folder, runtimes):
    """Gives the first output on ferrule, and on ONNX Runtime."""

    def run(runtime, arguments):
        command = [build_folder / "bin" / "c_runner", runtime, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return np.array(result.stdout.split(), np.float32)

    return lambda *arguments: [run(runtime, arguments) for runtime in runtimes]
