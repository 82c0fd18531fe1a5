"""The same answers on other platforms. Nothing here is timed: an emulator's speed says nothing."""

import json
import re
import subprocess

import numpy as np
import pytest
from emulation import PLATFORMS, RefusalError, RemoteSession

import onnx
from bench import agreement, models, speech
from tests.conformance import expectations, onnx_tests
from tests.models.streaming import stream

pytestmark = pytest.mark.emulated

RATE = 16000
# No code page has all of these, and the last takes two wide characters.
FOLDER = "modèles 模型 голос 🎤"


@pytest.fixture(params=PLATFORMS)
def platform(request):
    return PLATFORMS[request.param]


@pytest.fixture
def session(platform, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(platform.command("platform_runner"), cwd=tmp_path, **pipes) as process:
        session = RemoteSession(process, tmp_path)
        assert session.instruction_set in platform.instruction_sets
        yield session


@pytest.fixture(scope="module")
def audio():
    return speech.synthesise(RATE)


@pytest.fixture(scope="module")
def probabilities(audio):
    expected = stream(agreement.reference_session(models.fetch("silero-packaged")), audio, RATE, ())
    assert expected.min() < 0.1 and expected.max() > 0.9, "the clip should hold both silence and speech"
    return expected


@pytest.fixture
def silero(tmp_path):
    """In a folder with a foreign name, as is the file of its weights."""
    model = onnx.load(models.fetch("silero-packaged"))
    (tmp_path / FOLDER).mkdir()
    path = tmp_path / FOLDER / "силеро.onnx"
    onnx.save(model, path, save_as_external_data=True, location="重み.bin", convert_attribute=True)
    assert (tmp_path / FOLDER / "重み.bin").stat().st_size > path.stat().st_size
    return path.relative_to(tmp_path)


@pytest.mark.parametrize("name", ["aarch64_plain", "aarch64_dotprod", "sse2"])
def test_kernels(name):
    report = PLATFORMS[name].run("engine_tests", "--gtest_brief=1", "--gtest_filter=Cpu*")
    print(report)
    assert "[  PASSED  ] 0 tests" not in report


@pytest.mark.parametrize(("name", "way"), [("aarch64_plain", "WithWidening"), ("aarch64_dotprod", "WithDotProduct")])
def test_the_processor_decides_how_bytes_are_multiplied(name, way, tmp_path, monkeypatch):
    # QEMU then names each function that it translates.
    monkeypatch.setenv("QEMU_LOG", "in_asm")
    monkeypatch.setenv("QEMU_LOG_FILENAME", str(tmp_path / "log"))
    PLATFORMS[name].run("engine_tests", "--gtest_filter=Cpu*Int8SumsDoNotSaturate*")
    assert set(re.findall("WithWidening|WithDotProduct", (tmp_path / "log").read_text())) == {way}


@pytest.mark.parametrize("is_plain", [False, True], ids=["optimized", "plain"])
def test_nodes(session, is_plain):
    def results(test):
        session.load(test.model, is_plain)
        for inputs, expected in test.data_sets:
            feed = {value.name: given for value, given in zip(session.get_inputs(), inputs, strict=True)}
            yield session.run(None, feed), expected

    failures = []
    passed = 0
    suite = onnx_tests.suite("node")
    for name, path in suite.items():
        test = onnx_tests.load(path)
        exception = expectations.exception_for(f"node-{name}", is_plain)
        try:
            expectations.check(test, results(test), exception, RefusalError)
            passed += exception is None
        except (AssertionError, RefusalError) as error:
            # The emulated systems have no libraries for the rarer formats of pictures.
            if not (name.startswith("image_decoder") and "Debian's package" in str(error)):
                failures.append(f"{name}: {error}")
        except ChildProcessError as error:
            pytest.fail(f"{name}: {error}")
    print(f"{passed} of {len(suite)} node tests pass")
    assert not failures, "\n".join(failures)


def test_silero(session, audio, probabilities):
    session.load(models.fetch("silero-packaged").read_bytes())
    np.testing.assert_allclose(stream(session, audio, RATE, ()), probabilities, atol=1e-4)


def test_c_client_with_foreign_paths(platform, silero, audio, probabilities, tmp_path):
    audio.tofile(tmp_path / "audio.f32")
    arguments = [silero, f"{FOLDER}/простой.onnx", f"{FOLDER}/профиль"]
    lines = platform.run("platform_client", *arguments, cwd=tmp_path).splitlines()
    np.testing.assert_allclose(np.array(lines, float), probabilities, atol=1e-4)
    assert onnx.load(tmp_path / FOLDER / "простой.onnx").graph.node
    [profile] = (tmp_path / FOLDER).glob("профиль_*.json")
    assert json.loads(profile.read_bytes())


def test_command_with_foreign_paths(platform, silero, audio, tmp_path):
    feed = {"input": audio[None, 8000:8576], "state": np.zeros((2, 1, 128), np.float32), "sr": np.array(RATE)}
    np.savez_compressed(tmp_path / FOLDER / "вход.npz", **feed)
    arguments = ["run", silero, f"{FOLDER}/вход.npz", "--output", f"{FOLDER}/出力/выход.npz"]
    assert "выход.npz" in platform.run("ferrule", *arguments, cwd=tmp_path)
    expected = agreement.reference_session(models.fetch("silero-packaged")).run(None, feed)
    found = np.load(tmp_path / FOLDER / "出力/выход.npz")
    for name, value in zip(["output", "stateN"], expected, strict=True):
        np.testing.assert_allclose(found[name], value, atol=1e-4)
