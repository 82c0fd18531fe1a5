import os
import pty
import select
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_support import FLOAT, assert_mentions, identity, save_model, subtraction, tensor

from onnx import helper

CASES = Path(__file__).resolve().parent.parent / "cases"


@pytest.mark.parametrize(
    ("array", "mentions"),
    [
        (np.zeros(3, np.float32), ["rank", "found float32[3]"]),
        (np.zeros((2, 4), np.float32), ["dimensions", "found float32[2, 4]"]),
        (np.zeros((2, 3), np.uint8), ["type", "found uint8[2, 3]"]),
        (np.full((2, 3), "a"), ["type", "found string[2, 3]"]),
    ],
)
def test_wrong_input_is_named_with_expected_and_found(ferrule, array, mentions):
    np.save("x.npy", array)
    result = ferrule("run", subtraction(), "a=0", "b=x.npy", code=2)
    assert_mentions(result.stderr, "input: b", "expected float32[batch, 3]", *mentions)
    assert result.stdout == ""


@pytest.mark.parametrize("argument", ["c=x.npy", "c=1", "x.npz"])
def test_wrong_input_name(ferrule, argument):
    np.save("x.npy", np.float32(0))
    np.savez("x.npz", c=np.float32(0))
    assert_mentions(ferrule("run", subtraction(), argument, code=2).stderr, "no input named 'c'", "'a', 'b'")


def test_missing_input(ferrule):
    assert_mentions(ferrule("run", subtraction(), "a=0", code=2).stderr, "Missing Input: b", "float32[batch, 3]")


@pytest.mark.parametrize("subcommand", ["inspect", "run", "bench"])
@pytest.mark.parametrize(
    ("case", "code", "mention"),
    [
        ("no-such-folder", 3, "doesn't exist"),
        ("git-lfs-pointer", 4, "git lfs pointer"),
        ("html-page", 4, "html"),
        ("truncated-download", 4, "truncated"),
    ],
)
def test_unreadable_model(ferrule, subcommand, case, code, mention):
    message = ferrule(subcommand, "model.onnx", code=code, cwd=CASES / case if code != 3 else None).stderr
    assert_mentions(message.lower(), "model.onnx", mention)
    assert message.count("\n") == 1


def test_too_new_opset(ferrule):
    x, y = tensor("x", FLOAT, []), tensor("y", FLOAT, [])
    model = save_model("m.onnx", [helper.make_node("Relu", ["x"], ["y"])], [x], [y], opsets={"": 999})
    assert_mentions(ferrule("run", model, "x=0", code=5).stderr.lower(), "opset", "999")


def test_unsupported_operators_are_listed_at_once(ferrule):
    nodes = [
        helper.make_node("Frobnicate", ["x"], ["a"], domain="org.example"),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Twiddle", ["b"], ["y"]),
    ]
    model = save_model(
        "m.onnx", nodes, [tensor("x", FLOAT, [])], [tensor("y", FLOAT, [])], opsets={"": 21, "org.example": 1}
    )
    message = ferrule("run", model, "x=0", code=5).stderr
    assert_mentions(message, "Frobnicate", "Twiddle")
    assert "Relu" not in message
    assert_mentions(ferrule("inspect", model).stdout.split("Unsupported")[1], "Frobnicate", "Twiddle")
    ferrule("inspect", model, "--check", code=5)


def test_failed_run(ferrule):
    case = CASES / "gather-past-table"
    assert "Gather" in ferrule("run", case / "model.onnx", case, "-o", "out", code=6).stderr
    assert os.listdir() == []


def test_input_past_the_limits(ferrule):
    ferrule("run", identity(), "x=0", "--shape", "x=1000000,1000000,100", code=7)


@pytest.mark.parametrize(
    "arguments",
    [[], ["frobnicate"], ["run"], ["run", "m.onnx", "--threads", "-1"], ["bench", "m.onnx", "--seconds", "nan"]],
)
def test_wrong_usage(ferrule, arguments):
    assert "--help" in ferrule(*arguments, code=2).stderr


@pytest.mark.parametrize("subcommand", [[], ["inspect"], ["run"], ["bench"]])
def test_help_has_examples(ferrule, subcommand):
    assert "Examples:\n  ferrule " + "".join(subcommand) in ferrule(*subcommand, "--help").stdout


def test_full_standard_output(ferrule):
    with open("/dev/full", "w") as full:
        assert "No space left" in ferrule("inspect", identity(), stdout=full, code=3).stderr


def test_progress_shows_on_a_terminal_only(ferrule, build_folder):
    # The command waits for the pipe's content, which is sent only once progress has shown.
    np.save("x.npy", np.float32(1))
    screen, terminal = pty.openpty()
    command = [build_folder / "bin/ferrule", "run", identity(), "/dev/stdin"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=terminal, env={**os.environ, "TERM": "xterm"}
    ) as child:
        os.close(terminal)
        shown = b""
        while b"Reading the inputs" not in shown:
            assert select.select([screen], [], [], 60)[0]
            shown += os.read(screen, 1000)
        child.communicate(Path("x.npy").read_bytes())
    os.close(screen)
    assert child.returncode == 0
    assert ferrule("bench", "m.onnx", "x.npy", "--seconds", "0", "--warmup", "0.4", "--threads", "1").stderr == ""
