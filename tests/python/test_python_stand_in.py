"""`import onnxruntime` gives ferrule when it is asked to, and only then."""

import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest
from tiny_models import python

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")


def test_nothing_is_shadowed_unasked():
    assert python(code="import ferrule, onnxruntime; print(onnxruntime.InferenceSession.__module__)").startswith("onnx")


def test_one_call_replaces_every_form_of_import():
    printed = python(
        code="""
        import importlib.util, sys, ferrule
        ferrule.replace_onnxruntime()
        ferrule.replace_onnxruntime()
        import onnxruntime.backend
        import onnxruntime.capi.onnxruntime_pybind11_state
        from onnxruntime import InferenceSession
        from onnxruntime.capi._pybind_state import SessionOptions
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        from onnxruntime.datasets import get_example
        from onnxruntime.quantization import quantize_dynamic

        assert (InferenceSession, SessionOptions) == (ferrule.InferenceSession, ferrule.SessionOptions)
        assert InvalidArgument is onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument
        assert importlib.util.find_spec("onnxruntime")
        assert "onnxruntime_pybind11_state.cpython" not in open("/proc/self/maps").read()
        print(onnxruntime.__version__, onnxruntime.backend.run(get_example("mul_1.onnx"), [[[1, 1]] * 3])[0].sum())
        """
    )
    assert printed == "1.32.0 21.0"


def test_a_late_call_warns():
    printed = python(
        code="""
        import warnings, onnxruntime, ferrule
        with warnings.catch_warnings(record=True) as caught:
            ferrule.replace_onnxruntime()
        import onnxruntime
        print(onnxruntime.InferenceSession is ferrule.InferenceSession, caught[0].message)
        """
    )
    assert printed.startswith("True onnxruntime is already imported")


SCRIPT = """
import multiprocessing, sys, onnxruntime, neighbour

def engine():
    return onnxruntime.InferenceSession.__module__.partition(".")[0]

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(engine(), pool.apply(engine), sys.argv[1:])
"""


@pytest.mark.parametrize("form", ["script", "module"])
def test_python_m_runs_a_whole_program(form, tmp_path):
    (tmp_path / "program.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").touch()
    program, folder = ([tmp_path / "program.py"], ROOT) if form == "script" else (["-m", "program"], tmp_path)
    assert python("-m", "ferrule", *program, "-m", "a b", cwd=folder) == "ferrule ferrule ['-m', 'a b']"


def test_python_m_runs_code():
    assert python("-m", "ferrule", code="import onnxruntime; print(onnxruntime.get_build_info())").startswith("ferrule")


def speech():
    for path in (
        Path(os.environ.get("FERRULE_SHARED", ROOT.parent / "shared"), "silero/speech_16k.wav"),
        ROOT / "build/sample.wav",
    ):
        if path.exists():
            return path
    pytest.skip("`make test` makes the sample of speech")


@pytest.mark.parametrize("package", ["faster_whisper", "piper", "rapidocr", "silero_vad"])
def test_an_unchanged_package_gives_onnx_runtimes_results(package, tmp_path):
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")
    arguments = [
        PROGRAMS / "use_package.py",
        package,
        *([speech()] if package in ("faster_whisper", "silero_vad") else []),
    ]
    assert python(*arguments, cwd=tmp_path) == "onnxruntime"
    expected = dict(np.load(tmp_path / "results.npz"))
    assert python("-m", "ferrule", *arguments, cwd=tmp_path) == "ferrule"
    for name, found in np.load(tmp_path / "results.npz").items():
        assert found.size > 0
        if found.dtype.kind == "f":  # probabilities, and samples of sound within [-1, 1]
            np.testing.assert_allclose(found, expected[name], rtol=0, atol=1e-3, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(found, expected[name], err_msg=name, strict=True)
