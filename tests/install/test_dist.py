"""The packages of `make dist`, each in a minimal Debian 12 that has no compiler. Run as root, with `make test-dist`."""

import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from bench import agreement, models

pytestmark = pytest.mark.dist

PACKAGES = Path(__file__).resolve().parents[2] / "build/packages"
FEED = {
    "input": np.sin(np.arange(576, dtype=np.float32) / 9)[None],
    "state": np.zeros((2, 1, 128), np.float32),
    "sr": np.array(16000),
}
PYTHON = """
import numpy, ferrule
print(ferrule.InferenceSession("silero.onnx").run(None, dict(numpy.load("inputs.npz")))[0].item())
"""
JAVA = """
import ai.onnxruntime.*;

public class Step {
  public static void main(String[] samples) throws OrtException {
    float[][] input = new float[1][samples.length];
    for (int i = 0; i < samples.length; i++) input[0][i] = Float.parseFloat(samples[i]);
    OrtEnvironment env = OrtEnvironment.getEnvironment();
    var feed = java.util.Map.of(
        "input", OnnxTensor.createTensor(env, input),
        "state", OnnxTensor.createTensor(env, new float[2][1][128]),
        "sr", OnnxTensor.createTensor(env, 16000L));
    System.out.println(((float[][]) env.createSession("silero.onnx").run(feed).get(0).getValue())[0][0]);
  }
}
"""


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def package(pattern):
    [path] = PACKAGES.glob(pattern)
    return path


class Root:
    def __init__(self, folder):
        self.folder = folder

    def run(self, *command):
        # What is mounted here goes when the command ends.
        enter = ["unshare", "--pid", "--fork", "--mount-proc", "--root", self.folder]
        return run(*enter, "env", "-i", "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive", *command)

    def install(self, *packages):
        self.run("apt-get", "install", "--yes", "--no-install-recommends", *packages)
        assert not [name for name in ("cc", "c++", "as", "javac") if (self.folder / "usr/bin" / name).is_symlink()]

    def take(self, path):
        return "/" + Path(shutil.copy(path, self.folder)).name

    def run_command(self, command):
        self.run(command, "run", "silero.onnx", "inputs.npz", "--output", "outputs.npz")
        probability = np.load(self.folder / "outputs.npz")["output"].item()
        (self.folder / "outputs.npz").unlink()
        return probability


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    run("debootstrap", "--variant=minbase", "bookworm", folder)
    shutil.copy(models.fetch("silero-packaged"), folder / "silero.onnx")
    np.savez(folder / "inputs.npz", **FEED)
    yield Root(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def expected():
    return pytest.approx(
        agreement.reference_session(models.fetch("silero-packaged")).run(None, FEED)[0].item(), abs=1e-5
    )


# First, while the root has nothing added.
def test_tarball(root, expected):
    root.run("tar", "--extract", "--file", root.take(package("*.tar.gz")), "--directory=/opt", "--strip-components=1")
    assert root.run_command("/opt/bin/ferrule") == expected
    assert "not found" not in root.run("ldd", "-r", "/opt/lib/ferrule/libonnxruntime.so.1")
    for name in ("include/ferrule/ferrule.h", "lib/cmake/ferrule/ferruleConfig.cmake", "lib/pkgconfig/ferrule.pc"):
        assert (root.folder / "opt" / name).is_file()


def test_wheel(root, expected):
    root.install("python3-numpy", "python3-venv")
    root.run("python3", "-m", "venv", "--system-site-packages", "/venv")
    root.run("/venv/bin/pip", "install", "--no-index", root.take(package("*.whl")))
    assert float(root.run("/venv/bin/python", "-c", PYTHON)) == expected
    assert root.run_command("/venv/bin/ferrule") == expected


def test_jar(root, expected, tmp_path):
    (tmp_path / "Step.java").write_text(JAVA)
    run("javac", "--release", "11", "-cp", package("*.jar"), "-d", root.folder, tmp_path / "Step.java")
    root.install("default-jre-headless")
    samples = map(str, FEED["input"][0])
    assert float(root.run("java", "-cp", root.take(package("*.jar")) + ":/", "Step", *samples)) == expected


def notices_in(path):
    if path.suffix == ".gz":
        with tarfile.open(path) as archive:
            return [archive.extractfile(name).read() for name in archive.getnames() if name.endswith("/NOTICES.txt")]
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name) for name in archive.namelist() if name.endswith("/NOTICES.txt")]


@pytest.mark.parametrize("pattern", ["*.tar.gz", "*.whl", "*.jar"])
def test_package_has_the_notices(pattern):
    [notices] = notices_in(package(pattern))
    names = ("fmt", "ggml", "Highway", "Independent JPEG Group", "libpng", "libzip", "protozero", "re2", "xxHash")
    for name in (*names, "zlib"):
        assert name.lower().encode() in notices.lower()
