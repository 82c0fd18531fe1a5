"""Where `-o` writes, and what an interrupted or failed command leaves behind."""

import io
import os
import resource
import signal
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cli_support import FLOAT, assert_mentions, identity, save_model, tensor
from PIL import Image

import onnx
from onnx import TensorProto, helper, numpy_helper

PIXELS = np.full((64, 64, 3), 7, np.uint8)
RUN = ("run", "m.onnx", "x.npy")
WRAP = ("wrap", "m.onnx", "--post", "top-k=1")
COMMANDS = {"out.npy": RUN, "out.npz": RUN, "out.pb": RUN, "out.png": RUN, "out.onnx": WRAP}
every_writer = pytest.mark.parametrize(("name", "command"), COMMANDS.items(), ids=COMMANDS)


@pytest.fixture(autouse=True)
def model_and_input(ferrule):
    identity(dtype=TensorProto.UINT8, shape=["h", "w", 3])
    np.save("x.npy", PIXELS)


def content(path):
    """An archive holds the time at which it was made."""
    data = path if isinstance(path, bytes) else Path(path).read_bytes()
    return np.load(io.BytesIO(data))["y"].tobytes() if data.startswith(b"PK") else data


def expected_content(ferrule, name, command):
    ferrule(*command, "-o", f"plain-{name}")
    return content(f"plain-{name}")


def everything():
    return sorted(map(str, Path().rglob("*")))


@every_writer
@pytest.mark.parametrize("target_exists", [True, False])
def test_writes_through_links(ferrule, name, command, target_exists):
    os.mkdir("store")
    if target_exists:
        Path("store/real").write_text("old")
    os.symlink("real", "store/between")
    os.symlink("store/between", name)
    ferrule(*command, "-o", name)
    assert os.readlink(name) == "store/between"
    assert content("store/real") == expected_content(ferrule, name, command)
    assert sorted(os.listdir("store")) == ["between", "real"]


@every_writer
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_keeps_the_mode(ferrule, name, command, mode):
    Path(name).write_text("old")
    os.chmod(name, mode)
    ferrule(*command, "-o", name, umask=0o022)
    assert stat.S_IMODE(os.stat(name).st_mode) == mode
    assert content(name) == expected_content(ferrule, name, command)


def test_files_in_a_folder_keep_their_links_and_modes(ferrule):
    os.mkdir("out")
    Path("real").touch(0o600)
    os.symlink("../real", "out/y.npy")
    ferrule(*RUN, "-o", "out")
    assert stat.S_IMODE(os.stat("real").st_mode) == 0o600
    np.testing.assert_array_equal(np.load("real"), PIXELS)


@every_writer
def test_writes_into_a_pipe(ferrule, name, command):
    os.mkfifo(name)
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(ferrule, *command, "-o", name)
        # A second end keeps the read below from waiting for ever if the command fails.
        keeper = os.open(name, os.O_RDWR)
        with open(name, "rb") as pipe:
            writing.add_done_callback(lambda _: os.close(keeper))
            received = pipe.read()
        writing.result()
    assert stat.S_ISFIFO(os.stat(name).st_mode)
    assert content(received) == expected_content(ferrule, name, command)


@every_writer
def test_standard_output_gets_only_the_file(ferrule, name, command):
    arguments = [*command, "-o", "link", *(["--format", name[4:]] if command is RUN else [])]
    os.symlink("/dev/stdout", "link")
    expected = expected_content(ferrule, name, command)
    assert content(ferrule(*arguments, encoding=None).stdout) == expected
    with open("log", "wb") as log:
        log.write(b"before")
        log.flush()
        ferrule(*arguments, stdout=log)
    assert Path("log").read_bytes()[:6] == b"before" and content(Path("log").read_bytes()[6:]) == expected


@every_writer
def test_a_loop_of_links_is_an_error(ferrule, name, command):
    os.symlink(name, name)
    assert_mentions(ferrule(*command, "-o", name, code=3).stderr, name, "symbolic links")


@every_writer
def test_a_failed_write_leaves_the_old_file_and_nothing_else(ferrule, name, command):
    Path(name).write_text("old")
    before = everything()
    # The limit stands in for a full disk.
    result = ferrule(
        *command, "-o", name, code=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))
    )
    assert_mentions(result.stderr, name, "too large")
    assert everything() == before and Path(name).read_text() == "old"


def test_a_failed_write_leaves_no_new_folder(ferrule):
    before = everything()
    ferrule(*RUN, "-o", "new/deep/", code=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40)))
    assert everything() == before


def wait_for_a_hidden_file(process):
    deadline = time.monotonic() + 120
    while not any(".ferrule-" in path for path in everything()):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def start(build_folder, *arguments, **options):
    def restore_signals():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    return subprocess.Popen([build_folder / "bin/ferrule", *arguments], preexec_fn=restore_signals, **options)


def make_pictures():
    """Their summaries overfill a pipe, so the command cannot finish while nobody reads them."""
    os.mkdir("in")
    for number in range(100):
        Image.fromarray(PIXELS).save(f"in/{number}.png")
    return ["run", "m.onnx", "in", "--values", "2000", "-o", "new/out/"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing_behind(build_folder, number):
    arguments, before = make_pictures(), everything()
    with start(build_folder, *arguments, stdout=subprocess.PIPE) as process:
        wait_for_a_hidden_file(process)
        process.send_signal(number)
        assert process.wait(120) == -number
    assert everything() == before


def test_a_closed_pipe_leaves_nothing_behind(build_folder):
    arguments, before = make_pictures(), everything()
    with start(build_folder, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_for_a_hidden_file(process)
        process.stdout.close()
        assert process.wait(120) == -signal.SIGPIPE and process.stderr.read() == b""
    assert everything() == before


def save_with_external_data():
    weights = numpy_helper.from_array(np.ones(1000, np.float32), "w")
    nodes = [helper.make_node("Add", ["x", "w"], ["y"])]
    save_model("m.onnx", nodes, [tensor("x", FLOAT, [1000])], [tensor("y", FLOAT, [1000])], [weights])
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, location="weights")


def test_an_interrupted_wrap_leaves_nothing_behind(build_folder):
    save_with_external_data()
    # The command has begun the model's file when it waits for this pipe's reader.
    os.mkfifo("out.onnx.data")
    before = everything()
    with start(build_folder, *WRAP, "-o", "out.onnx") as process:
        wait_for_a_hidden_file(process)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == -signal.SIGINT
    assert everything() == before


def test_external_data_cannot_go_into_a_stream(ferrule):
    save_with_external_data()
    os.symlink("/dev/stdout", "link")
    result = ferrule(*WRAP, "-o", "link", code=2)
    assert_mentions(result.stderr, "external data needs a second file")
    assert result.stdout == ""
