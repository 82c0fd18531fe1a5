"""The manual's examples run, its excerpts are the code's own, and its links and paths lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import ferrule
import numpy as np
import onnx.parser
import pytest
from PIL import Image

import onnx
from bench import models

ROOT = Path(__file__).resolve().parents[2]
PAGES = {str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *ROOT.glob("[de]*/*.md")]}
# A block that starts with a comment naming a file quotes that file. A comment of three dots leaves lines out.
SOURCE = re.compile(r"(?://|#) ((?:src|tests|examples)/\S+)\n")
# Commands that install, build or test the project, which would take minutes here.
NOT_RUN = re.compile(r"^.*\b(pip install|install_packages|mvn|pytest|engine_tests|cmake --)\b.*$", re.MULTILINE)
# These need a JVM, and run with the other tests that do.
ELSEWHERE = re.compile(r"ferrule\.spark")

MODELS = {
    "model.onnx": "g (float[n, 3] x) => (float[n, 3] probabilities) { probabilities = Softmax(x) }",
    "bert.onnx": """g (int64[batch_size, sequence_length] input_ids) => (float[batch_size, sequence_length] y) {
        y = Cast<to = 1>(input_ids) }""",
    "resnet50.onnx": """g (float[batch, 3, 224, 224] image) => (float[batch, 1000] logits)
        <int64[1] a = {0}, int64[1] b = {1000}, int64[1] axis = {1}> {
        row = Flatten(image)  logits = Slice(row, a, b, axis) }""",
    "yolo.onnx": """g (float[1, 3, 640, 640] image) => (float[1, 6, 204800] y) <int64[3] shape = {1, 6, -1}> {
        y = Reshape(image, shape) }""",
    "upscaler.onnx": "g (float[1, 3, h, w] x) => (float[1, 3, h, w] y) { y = Identity(x) }",
}


class Block(NamedTuple):
    page: str
    language: str
    code: str


BLOCKS = [
    Block(page, *found)
    for page, text in sorted(PAGES.items())
    for found in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
]
EXCERPTS = [block.code for block in BLOCKS if SOURCE.match(block.code)]


def examples(language, page=None):
    return [
        block.code
        for block in BLOCKS
        if block.language == language
        and page in (None, block.page)
        and not SOURCE.match(block.code)
        and not ELSEWHERE.search(block.code)
    ]


def pages_with(language):
    return [page for page in sorted(PAGES) if examples(language, page)]


@pytest.fixture
def run(build_folder, tmp_path):
    """Runs a command in a folder that has the files which the examples name."""
    for name, graph in MODELS.items():
        onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}'), tmp_path / name)
    np.savez(tmp_path / "tokens.npz", input_ids=[[1, 2, 3]])
    np.save(tmp_path / "chunk.npy", np.zeros((1, 576), np.float32))
    (tmp_path / "photos").mkdir()
    for name in ("cat.jpg", "photos/dog.png"):
        Image.new("RGB", (40, 30)).save(tmp_path / name)
    (tmp_path / "imagenet.txt").write_text("class\n" * 1000)
    (tmp_path / "coco.txt").write_text("cat\ndog\n")
    (tmp_path / "script.py").write_text("import onnxruntime; assert 'ferrule' in onnxruntime.get_build_info()")
    (tmp_path / "your_program.c").write_text(examples("c", "docs/switching.md")[0])
    links = {
        "silero_vad.onnx": models.fetch("silero-packaged"),
        "build/silero/silero_vad/data/silero_vad.onnx": models.fetch("silero-packaged"),
        "build/release": build_folder,
        "java": ROOT / "java",
        "build/ort-headers": ROOT / "build/ort-headers",
    }
    for name, target in links.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(Path(target).resolve())
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([str(build_folder / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]]),
        "PYTHONPATH": str(Path(ferrule.__file__).absolute().parents[1]),
    }

    def run_command(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr

    return run_command


@pytest.mark.conda("ort-headers")
def test_cpp_examples(run, build_folder, tmp_path):
    """Each is the body of a function. They make one program, since its headers take most of the time."""
    headers = ["<ferrule/ferrule.h>", "<onnxruntime_cxx_api.h>", "<iostream>"]
    includes, bodies = [f"#include {header}\n" for header in headers], []
    for code in examples("cpp"):
        includes += re.findall(r"^#include.*\n", code, re.MULTILINE)
        bodies.append("[] {\n" + re.sub(r"^#include.*\n", "", code, flags=re.MULTILINE) + "}();\n")
    (tmp_path / "examples.cpp").write_text("".join([*includes, "int main() {\n", *bodies, "}\n"]))
    folders = [build_folder / "lib", build_folder / "lib/ferrule"]
    linking = [flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
    including = [f"-I{ROOT}/include", "-Ibuild/ort-headers"]
    run("c++", "-std=c++20", *including, "examples.cpp", *linking, "-lferrule", "-lonnxruntime", "-o", "examples")
    run("./examples")


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(run, page):
    run(sys.executable, "-c", "\n".join(examples("python", page)))


@pytest.mark.parametrize("page", pages_with("sh"))
def test_shell_examples(run, page, build_folder):
    """`make` only checks its targets, and the build tree stands in for an installation."""
    script = NOT_RUN.sub("", "".join(examples("sh", page))).replace("/usr/local", str(build_folder))
    if "build/ort-headers" in script and not (ROOT / "build/ort-headers").exists():
        pytest.skip("`make conda-tools` fetches build/ort-headers")
    if "./your_program" in script:
        # The page runs a program that exists before it shows how to build one.
        script = re.search(r"^cc .*\n", script, re.MULTILINE)[0] + re.sub(r"(?m)^cc .*\n", "", script)
    if "talk.wav" in script:
        run("espeak-ng", "-w", "talk.wav", "Hello there.")
    run("bash", "-euo", "pipefail", "-c", f'make() {{ command make -C "{ROOT}" --dry-run "$@"; }}\n{script}')


def test_the_cmake_example_is_that_of_the_tested_project():
    project = (ROOT / "examples/hello/CMakeLists.txt").read_text().replace("hello", "my_program")
    assert all(line in project for code in examples("cmake") for line in code.splitlines())


def test_every_language_is_tested():
    # ExamplesTest.java runs the Java, test_switching.py the blocks for Maven and Gradle, and tests/web those for npm.
    languages = {"c", "cmake", "cpp", "groovy", "java", "js", "json", "python", "sh", "text", "xml"}
    assert {block.language for block in BLOCKS} <= languages
    assert len(examples("c")) == 1, "the shell examples build the one C program"


@pytest.mark.parametrize("code", EXCERPTS, ids=lambda code: code.split()[1])
def test_excerpts(code):
    heading = SOURCE.match(code)
    rest = " ".join((ROOT / heading[1]).read_text().split())
    for piece in re.split(r"(?://|#) \.\.\.\n", code[heading.end() :]):
        _, found, rest = rest.partition(" ".join(piece.split()))
        assert found, piece


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_and_paths(page):
    links = [(ROOT / page).parent / target for target in re.findall(r"\]\(([\w./-]+)[)#]", PAGES[page])]
    paths = re.findall(r"`((?:bench|docs|examples|include|scripts|src|tests)/[\w./*-]*)`", PAGES[page])
    assert not [link for link in links if not link.exists()]
    assert not [path for path in paths if not list(ROOT.glob(path))]


def test_the_readme_lists_every_page():
    assert not [page for page in PAGES if page.startswith("docs/") and f"({page})" not in PAGES["README.md"]]
