"""The packages of `make dist`, on old systems and under emulators. Run with `make test-dist`."""

import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from macholib import mach_o
from macholib.MachO import MachO

from bench import agreement, models
from tests.platforms.emulation import ARM, ROOT, WINE, old_system

pytestmark = pytest.mark.dist

HERE = Path(__file__).parent
PACKAGES = ROOT / "build/packages"
PROCESSORS = ["x86_64", "aarch64"]
JAR = "*[0-9].jar"
FEED = {
    "input": np.sin(np.arange(576, dtype=np.float32) / 9)[None],
    "state": np.zeros((2, 1, 128), np.float32),
    "sr": np.array(16000),
}
PYTHON = """
import numpy, ferrule
print(ferrule.InferenceSession("silero.onnx").run(None, dict(numpy.load("inputs.npz")))[0].item())
"""


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def package(pattern):
    [path] = PACKAGES.glob(pattern)
    return path


def fetched(name, platform, *wanted):
    folder = ROOT / "build" / name
    run(sys.executable, ROOT / "scripts/fetch_conda.py", "--platform", platform, folder, *wanted)
    return folder


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("silero.onnx", "模型.onnx"):
        shutil.copy(models.fetch("silero-packaged"), name)
    np.savez("inputs.npz", **FEED)


@pytest.fixture(scope="module")
def expected():
    return pytest.approx(
        agreement.reference_session(models.fetch("silero-packaged")).run(None, FEED)[0].item(), abs=1e-5
    )


def unpacked(processor):
    run("tar", "--extract", "--file", package(f"*-{processor}.tar.gz"), "--one-top-level=opt", "--strip-components=1")
    return Path("opt").resolve()


def on_old_glibc(processor):
    folder = old_system(processor) / "lib64"
    [loader] = folder.glob("ld-linux*.so.*")
    return [*(ARM if processor == "aarch64" else []), loader, "--inhibit-cache", "--library-path", folder]


def probability_from(*command):
    run(*command, "run", "silero.onnx", "inputs.npz", "--output", "outputs.npz")
    return np.load("outputs.npz")["output"].item()


@pytest.mark.parametrize("processor", PROCESSORS)
def test_tarball_runs_on_glibc_2_28_alone(processor, expected):
    prefix, loader = unpacked(processor), on_old_glibc(processor)
    command, library = prefix / "bin/ferrule", prefix / "lib/ferrule/libonnxruntime.so.1"
    assert list((old_system(processor) / "lib64").glob("libc-2.28.so"))
    for file in (command, library):
        needed = re.findall(r"=> (\S+)", run(*loader, "--list", file))
        assert needed and all(path.startswith((str(prefix), str(old_system(processor)))) for path in needed)
    assert probability_from(*loader, command) == expected
    run(*loader, command, "check", "silero.onnx", "inputs.npz", "--against", library)
    for file in [command, *prefix.rglob("*.so")]:
        assert str(ROOT) not in run("readelf", "--dynamic", file)


def test_a_program_of_another_compiler_links_to_the_tarball():
    prefix = unpacked("x86_64")
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lferrule"]
    run("c++", "-std=c++20", "-c", HERE / "two_runtimes.cpp", flags[0])
    # The last puts the system's runtime first.
    for more in (
        [],
        ["-fsanitize=address"],
        ["-static-libstdc++", "-static-libgcc"],
        ["-Wl,--no-as-needed", "-lstdc++"],
    ):
        run("c++", "two_runtimes.o", *more, *flags[1:], "-o", "program")
        for thrower in ("library", "program"):
            assert run("./program", thrower).split() == ["3", "0"], more


@pytest.mark.parametrize(("version", "tag"), [("3.10", "cp310"), ("3.11", "cp311"), ("3.12", "abi3"), ("3.14", "abi3")])
def test_wheel(version, tag, expected):
    python = fetched(
        f"python-{version}", "linux-64", f"python {version}.* *_cp{'314' if version == '3.14' else 'ython'}", "pip"
    )
    run(python / "bin/python", "-m", "venv", "venv")
    run("venv/bin/pip", "install", package(f"*-{tag}-*x86_64.whl"))
    assert float(run("venv/bin/python", "-c", PYTHON)) == expected
    assert probability_from(*on_old_glibc("x86_64"), "venv/bin/ferrule") == expected


@pytest.mark.parametrize(("version", "tag"), [("3.10", "cp310"), ("3.13", "abi3")])
def test_wheel_on_arm(version, tag, expected):
    python = fetched(f"python-{version}-arm", "linux-aarch64", f"python {version}.*")
    platforms = [f"--platform=manylinux_2_{glibc}_aarch64" for glibc in range(17, 29)]
    target = [*platforms, f"--python-version={version}", "--only-binary=:all:", "--target=."]
    run(sys.executable, "-m", "pip", "install", *target, package(f"*-{tag}-*aarch64.whl"))
    assert float(run(*ARM, python / "bin/python3", "-c", PYTHON)) == expected


def test_wheels_pass_auditwheel():
    wheels = list(PACKAGES.glob("*.whl"))
    assert len(wheels) == 6
    for wheel in wheels:
        report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
        assert int(re.search(r'platform tag: "manylinux_2_(\d+)_', report)[1]) <= 28, report


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_jar(system, expected):
    shutil.copy(package(JAR), "ferrule.jar")
    run(
        "javac", "--release", "8", "-Xlint:all,-options", "-Werror", "-cp", "ferrule.jar", "-d", ".", HERE / "Step.java"
    )
    if system == "linux":
        java = [fetched("java-8", "linux-64", "openjdk 8.*") / "bin/java", "-cp", "ferrule.jar:."]
    else:
        [program] = fetched("java-windows", "win-64", "openjdk 17.*").glob("**/jvm/bin/java.exe")
        java = [*WINE, program, "-cp", "ferrule.jar;."]
    assert float(run(*java, "Step")) == expected


def test_jar_has_a_library_for_each_platform():
    with zipfile.ZipFile(package(JAR)) as jar:
        jar.extractall()
    folder = Path("ferrule/native")
    assert {path.name for path in folder.iterdir()} == {"linux-x64", "linux-aarch64", "windows-x64", "darwin-aarch64"}
    for name, processor in ("linux-x64", "x86_64"), ("linux-aarch64", "aarch64"):
        assert "not found" not in run(*on_old_glibc(processor), "--list", folder / name / "libferrule4j.so")

    # Nothing here can run this one.
    [header] = MachO(str(folder / "darwin-aarch64/libferrule4j.dylib")).headers
    assert mach_o.CPU_TYPE_NAMES[header.header.cputype] == "ARM64"
    assert mach_o.LC_CODE_SIGNATURE in [command.cmd for command, _, _ in header.commands]
    assert [path for _, _, path in header.walkRelocatables()] == ["/usr/lib/libSystem.B.dylib"]


def notices_in(path):
    if path.suffix == ".gz":
        with tarfile.open(path) as archive:
            return [archive.extractfile(name).read() for name in archive.getnames() if name.endswith("/NOTICES.txt")]
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name) for name in archive.namelist() if name.endswith("/NOTICES.txt")]


@pytest.mark.parametrize("pattern", ["*.tar.gz", "*.whl", JAR])
def test_packages_have_the_notices(pattern):
    paths = list(PACKAGES.glob(pattern))
    assert paths
    for path in paths:
        [notices] = notices_in(path)
        names = ("fmt", "ggml", "Highway", "Independent JPEG Group", "libpng", "libzip", "protozero", "re2", "xxHash")
        for name in (*names, "zlib"):
            assert name.lower().encode() in notices.lower()
        assert b"had no copy" not in notices
