"""What the cross compilers made."""

import re
import subprocess

import pytest
from emulation import ROOT

pytestmark = pytest.mark.emulated

ARM_TOOLS = ROOT / "build/gcc-aarch64/bin/aarch64-conda-linux-gnu"
BRANCH = re.compile(r"(?:b|b\.\w+|bl|[ct]bn?z)\t.*?([0-9a-f]+) <|ret")


def objdump(target, *arguments):
    return subprocess.run([f"{target}-objdump", *arguments], check=True, capture_output=True, text=True).stdout


def inner_loops(function):
    """The runs of instructions that end in a branch to their start, and have no other branch."""
    run = {}
    for address, instruction in re.findall(r"^ *([0-9a-f]+):\t(.*)", function, re.MULTILINE):
        run[address] = instruction
        if branch := BRANCH.match(instruction):
            if branch[1] in run:
                yield list(run.values())[list(run).index(branch[1]) :]
            run = {}


@pytest.mark.parametrize(("source", "product"), [("gemm", "fmla"), ("integer", "sdot"), ("integer", "smull2")])
def test_aarch64_matrix_loops_do_not_spill(source, product):
    [path] = (ROOT / "build/aarch64/src").rglob(f"kernels/{source}.cpp.o")
    functions = objdump(ARM_TOOLS, "--disassemble", "--demangle", "--no-show-raw-insn", path).split("\n\n")
    sums = []
    for function in functions:
        for loop in inner_loops(function) if "::run_tile" in function.partition("\n")[0] else []:
            if count := sum(instruction.startswith(product) for instruction in loop):
                sums.append(count)
                assert not [line for line in loop if re.search(r"\bsp\b|^st", line)], function.partition("\n")[0]
    assert max(sums) >= 24, "the full tile's loop was not found"


@pytest.mark.parametrize("name", ["onnxruntime.dll", "ferrule.exe"])
def test_windows_files_need_only_the_system(name):
    headers = objdump("x86_64-w64-mingw32", "--private-headers", ROOT / "build/windows/bin" / name)
    needed = {name.lower() for name in re.findall(r"DLL Name: (.*)\.dll", headers)}
    assert "kernel32" in needed
    assert needed <= {"advapi32", "kernel32", "msvcrt", "shell32"}


def test_windows_library_exports_the_entry_points_by_their_numbers():
    headers = objdump("x86_64-w64-mingw32", "--private-headers", ROOT / "build/windows/bin/onnxruntime.dll")
    assert re.search(r"Ordinal Base\s+1\n", headers)
    exports = re.findall(r"\[ *(\d+)\] (\w+)", headers.split("[Ordinal/Name Pointer] Table\n")[1].split("\n\n")[0])
    providers = [f"OrtSessionOptionsAppendExecutionProvider_{name}" for name in ("CPU", "CUDA", "Tensorrt")]
    assert [(int(index), name) for index, name in exports] == list(enumerate(["OrtGetApiBase", *providers]))
