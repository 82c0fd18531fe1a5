"""Runs the JUnit suite of java/ on the default JDK, and on the newest one that is installed beside it."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from bench import models

PROJECT = Path(__file__).resolve().parents[2] / "java"
JNI_WARNING = re.compile(r"(WARNING|FATAL ERROR) in native method|WARNING: JNI|Warning: Calling other JNI")


def run(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    assert result.returncode == 0, result.stdout[-8000:]
    return result.stdout


def major_version(jdk):
    return int(re.search(r'JAVA_VERSION="(\d+)', (jdk / "release").read_text())[1])


def newer_jdk():
    default = Path(shutil.which("javac")).resolve().parents[1]
    newest = max((release.parent for release in default.parent.glob("*/release")), key=major_version, default=default)
    if newest == default or major_version(newest) <= major_version(default):
        pytest.skip(f"no JDK beside {default} is newer")
    return newest


@pytest.fixture(scope="module")
def maven(build_folder):
    def check(*arguments):
        settings = [f"-Dferrule.build={build_folder}", f"-Dsilero={models.fetch('silero-packaged')}"]
        output = run("mvn", "--batch-mode", "--no-transfer-progress", "--file", PROJECT, *settings, *arguments)
        assert not JNI_WARNING.search(output), output
        skipped = int(re.findall(r"Tests run: \d+, Failures: 0, Errors: 0, Skipped: (\d+)", output)[-1])
        # The two of LibrariesTest need ONNX Runtime's headers.
        return skipped if (PROJECT.parent / "build/ort-headers").exists() else skipped - 2

    return check


def test_the_suite_and_the_jars(maven, tmp_path):
    speech = tmp_path / "speech.wav"
    phrases = '<speak>Good morning everybody<break time="2s"/>the meeting will now begin</speak>'
    run("espeak-ng", "-m", "-w", speech, phrases)
    # An old JDK skips the test of MemorySegment.
    assert maven("package", f"-Dspeech={speech}") <= 1
    for pattern in ("ferrule-*[0-9].jar", "ferrule-*-sources.jar", "ferrule-*-javadoc.jar"):
        assert list((PROJECT / "target").glob(pattern))


def test_the_suite_on_a_newer_jdk(maven):
    assert maven("test", f"-Djvm={newer_jdk() / 'bin' / 'java'}", "-DexcludedGroups=clients") <= 1


def test_the_library_exports_only_its_entry_point_and_needs_only_the_c_runtime(build_folder):
    (library,) = build_folder.glob("java/resources/ferrule/native/*/*.so")
    assert run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split() == ["JNI_OnLoad"]
    for needed in re.findall(r"NEEDED +(\S+)", run("objdump", "--private-headers", library)):
        assert re.match(r"(libc|libm|libdl|libpthread|ld-linux.*)\.so", needed)
