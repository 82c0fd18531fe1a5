"""One library of custom operators on both runtimes, and onnxruntime-extensions. Java's turn is in its own suite."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import ferrule
import numpy as np
import pytest

HERE = Path(__file__).parent


def on_both_runtimes(program, *arguments):
    """Each in a process of its own, since a library keeps the table of the first runtime that loads it."""

    def run(runtime):
        command = [sys.executable, HERE / "programs" / program, runtime, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run("ferrule"), run("onnxruntime")


@pytest.mark.conda("ort-headers")
def test_from_c(run_from_c, made):
    ours, theirs = run_from_c(made / "models/custom.onnx", 1, "operators", made / "libtest_operators.so")
    assert ours.size == 3
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.conda("ort-headers")
def test_from_cpp(build_folder, runtimes):
    """ctest runs these on ferrule."""
    command = [build_folder / "bin" / "ort_tests", "--gtest_filter=CustomOperators.*"]
    environment = {**os.environ, "LD_PRELOAD": str(runtimes[1])}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert "[  PASSED  ] 4 tests" in result.stdout, result.stdout + result.stderr


@pytest.mark.conda("ort-headers")
def test_from_python(made):
    ours, theirs = on_both_runtimes("operators.py", made)
    assert ours == theirs == [[[17, 26, 33]], ["AB", ""]]


@pytest.mark.conda("ort-headers")
def test_a_pickle_takes_the_library_along(made):
    options = ferrule.SessionOptions()
    options.register_custom_ops_library(made / "libtest_operators.so")
    session = pickle.loads(pickle.dumps(ferrule.InferenceSession(made / "models/custom_faulty.onnx", options)))
    with pytest.raises(ferrule.errors.Fail, match="the kernel gave up"):
        session.run(None, {"x": [1, 0]})
    assert session.run(None, {"x": [0, 5]})[0].tolist() == [0, 5]


def test_extensions_tokenize_decode_and_call_python(made):
    ours, theirs = on_both_runtimes("extensions.py", made)
    assert ours == theirs
    assert ours["bert"] == [1, 4, 5, 6, 7, 0, 2]
    assert ours["clip"][0][:3] == [516, 513, 515]
    assert ours["python"] == [2, 1]
    assert ours["picture"] == [[[30, 20, 10]] * 2]
