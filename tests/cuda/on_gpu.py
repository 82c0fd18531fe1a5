"""What the tests of the CUDA backend share. Like them, it needs only NumPy."""

import ctypes
import os
import pickle
import subprocess
import sys
from pathlib import Path

import ferrule
import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CASES = ROOT / "build" / "cuda-cases"
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
HAS_GPU = CUDA in ferrule.get_available_providers()
DRIVER = ctypes.CDLL("libcuda.so.1") if HAS_GPU else None

needs_stand_in = pytest.mark.skipif(not hasattr(DRIVER, "stand_in_launches"), reason="it steers the stand-in")


def names(group):
    return sorted(path.name for path in (CASES / group).iterdir())


def load(group, name):
    return pickle.loads((CASES / group / name).read_bytes())


def session(model, alone=False, **provider_options):
    """With `alone`, loading fails if the CPU would have to compute."""
    options = ferrule.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
    made = ferrule.InferenceSession(model, options, providers=[(CUDA, provider_options)])
    made.disable_fallback()
    assert made.get_providers()[0] == CUDA
    return made


def plain_session(model):
    options = ferrule.SessionOptions()
    options.add_session_config_entry("ferrule.plain", "1")
    return ferrule.InferenceSession(model, options)


def providers_of(made):
    return [part.ep_name for part in made.get_provider_graph_assignment_info()]


def relative_error(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    return np.abs(found - expected).max() / np.abs(expected).max()


def in_new_process(code, **environment):
    """What the code prints, with this module's names at hand."""
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(HERE)!r})\nfrom on_gpu import *\n{code}"]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr
