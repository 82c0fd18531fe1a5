"""The installed files work on their own, also after the prefix has been moved."""

import os
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

import onnx.parser
import pytest

import onnx

ROOT = Path(__file__).resolve().parents[2]


def run(*command, **variables):
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables})
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(build_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", build_folder, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved prefix")


@pytest.fixture
def model(tmp_path):
    text = '<ir_version: 10, opset_import: ["": 21]> square (float[n, 3] x) => (float[n, 3] y) { y = Mul(x, x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "square.onnx")
    return tmp_path / "square.onnx"


def test_command_runs_on_the_installed_library(prefix, model):
    assert "9, 9, 9" in run(prefix / "bin/ferrule", "run", model, "x=3")
    [line] = [line for line in run("ldd", prefix / "bin/ferrule").splitlines() if "libferrule" in line]
    assert str(prefix) in line


def test_outside_project_builds_and_runs_a_model(prefix, model, tmp_path):
    project = shutil.copytree(ROOT / "examples/hello", tmp_path / "hello")
    run("cmake", "-S", project, "-B", tmp_path / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/hello", model) == "x: float32[n, 3]\n1\n4\n9\n"


def test_pkg_config_builds_a_program(prefix, model, tmp_path):
    [folder] = prefix.glob("lib*/pkgconfig")
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "ferrule", PKG_CONFIG_PATH=str(folder)))
    run("c++", "-std=c++20", ROOT / "examples/hello/hello.cpp", *flags, "-o", tmp_path / "hello")
    assert run(tmp_path / "hello", model, LD_LIBRARY_PATH=str(folder.parent)).endswith("1\n4\n9\n")


def test_libonnxruntime_is_at_most_15_megabytes(prefix):
    [path] = prefix.glob("lib*/ferrule/libonnxruntime.so.1")
    assert path.stat().st_size <= 15e6


def test_the_notices_are_installed_and_are_in_the_jar(prefix):
    notices = (prefix / "share/doc/ferrule/NOTICES.txt").read_bytes()
    for name in (
        "fast_float",
        "flatbuffers",
        "fmt",
        "ggml",
        "highway",
        "libjpeg-turbo",
        "libpng",
        "re2",
        "xxhash",
        "zlib",
    ):
        assert name.encode() in notices.lower()
    assert b"had no copy" not in notices
    assert zipfile.ZipFile(prefix / "share/java/ferrule.jar").read("META-INF/NOTICES.txt") == notices


def test_package_does_not_name_the_checkout(prefix):
    files = list(prefix.glob("lib*/cmake/ferrule/*.cmake"))
    assert files
    assert not [file for file in files if str(ROOT) in file.read_text()]


@pytest.mark.parametrize("library", ["libferrule.so", "ferrule/libonnxruntime.so.1"])
def test_libraries_need_only_the_c_and_cpp_runtimes(prefix, library):
    [path] = prefix.glob(f"lib*/{library}")
    lines = run("readelf", "--dynamic", path).splitlines()
    needed = {line.split("[")[1].split(".so")[0] for line in lines if "(NEEDED)" in line}
    assert "libc" in needed
    assert {name for name in needed if not name.startswith("ld-")} <= {"libc", "libm", "libstdc++", "libgcc_s"}
