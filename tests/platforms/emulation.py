"""The platforms that are tested under emulation, and a session that runs its model on one of them."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

import onnx
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parents[2]
# Debian keeps Wine's 64-bit loader out of the PATH.
WINE = ["env", "WINEDEBUG=-all", "LC_ALL=C.UTF-8", f"WINEPREFIX={ROOT}/build/wine", "/usr/lib/wine/wine64"]


def old_system(processor):
    """The files of glibc 2.28, which came with the compiler."""
    return ROOT / f"build/gcc-{processor}/{processor}-conda-linux-gnu/sysroot"


ARM = ["qemu-aarch64", "-L", str(old_system("aarch64"))]


class Platform(NamedTuple):
    build: Path
    emulator: list[str]
    instruction_sets: set[str]
    suffix: str = ""

    def command(self, program, *arguments):
        return [*self.emulator, self.build / "bin" / (program + self.suffix), *arguments]

    def run(self, *command, cwd=None):
        result = subprocess.run(self.command(*command), capture_output=True, encoding="utf-8", cwd=cwd)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


PLATFORMS = {
    "aarch64_plain": Platform(ROOT / "build/aarch64", [*ARM, "-cpu", "cortex-a72"], {"neon"}),
    "aarch64_dotprod": Platform(ROOT / "build/aarch64", [*ARM, "-cpu", "neoverse-n1"], {"neon"}),
    "sse2": Platform(
        ROOT / os.environ.get("FERRULE_BUILD", "build/dev"), ["qemu-x86_64", "-cpu", "Opteron_G1"], {"portable"}
    ),
    "windows": Platform(ROOT / "build/windows", WINE, {"portable", "avx2", "avx512"}, ".exe"),
}


class RefusalError(Exception):
    """An error that ferrule raised on the other platform."""


def to_proto(value, declared):
    if declared.HasField("optional_type"):
        return numpy_helper.from_optional(value)
    if declared.HasField("sequence_type"):
        return numpy_helper.from_list(value)
    return numpy_helper.from_dict(value) if isinstance(value, dict) else numpy_helper.from_array(np.asarray(value))


def from_proto(content, declared):
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(content))
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(content))
    return numpy_helper.to_array(onnx.TensorProto.FromString(content))


class RemoteSession:
    """Talks to runner.cpp, through files in `folder`."""

    def __init__(self, process, folder):
        self.process = process
        self.folder = folder
        self.instruction_set = process.stdout.readline().strip()

    def ask(self, request):
        print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline().strip()
        if not answer:
            raise ChildProcessError(f"the runner ended with {self.process.wait()}")
        if answer != "ok":
            raise RefusalError(answer)

    def load(self, model, is_plain=False):
        self.graph = onnx.ModelProto.FromString(model).graph
        (self.folder / "model.onnx").write_bytes(model)
        self.ask("load plain" if is_plain else "load optimized")

    def get_inputs(self):
        weights = {initializer.name for initializer in self.graph.initializer}
        return [value for value in self.graph.input if value.name not in weights]

    def run(self, _names, feed):
        for index, value in enumerate(self.get_inputs()):
            (self.folder / f"input_{index}.pb").write_bytes(to_proto(feed[value.name], value.type).SerializeToString())
        self.ask("run")
        return [
            from_proto((self.folder / f"output_{index}.pb").read_bytes(), value.type)
            for index, value in enumerate(self.graph.output)
        ]
