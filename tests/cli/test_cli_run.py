import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from cli_support import FLOAT, assert_mentions, identity, save_model, subtraction, tensor

import onnx
from onnx import helper, numpy_helper

A = np.array([[10, 20, 30], [40, 50, 60]], np.float32)
B = np.full((2, 3), 1.5, np.float32)


def save_pb(path, array, name=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save_tensor(numpy_helper.from_array(array, name), path)


def files_here():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "arguments",
    [
        "a.npy b.npy",
        "b=b.npy a=a.npy",
        "b.npy a=a.npy",
        "a.npy b=1.5",
        "b=1.5 a.npy",
        "named.npz",
        "positional.npz",
        "b=named.npz a=named.npz",
        "b.pb a.pb",
        "a=a.pb b=b.pb",
        "case",
        "case/test_data_set_0",
        "a=k=v.npy b.npy",
        "k=v.npy b.npy",
        "--threads 2 --dim batch=2 a.npy --no-optimize b.npy",
    ],
)
def test_ways_to_give_inputs(ferrule, arguments):
    np.save("a.npy", A)
    np.save("k=v.npy", A)
    np.save("b.npy", B)
    np.savez_compressed("named.npz", b=B, a=A)
    np.savez("positional.npz", A, B)
    save_pb("a.pb", A, "a")
    save_pb("b.pb", B, "b")
    save_pb("case/test_data_set_0/input_0.pb", A, "an_old_name")
    save_pb("case/test_data_set_0/input_1.pb", B)
    assert ferrule("run", subtraction(), *arguments.split(), "-o", "out.npy").stderr == ""
    np.testing.assert_array_equal(np.load("out.npy"), A - B, strict=True)


@pytest.mark.parametrize(
    ("arguments", "code", "mention"),
    [
        ("a=a.npy a=0", 2, "'a' is given twice"),
        ("a.npy a.npy a.npy", 2, "no input is left"),
        ("a=absent.npy", 3, "'absent.npy': No such file"),
        ("a=absent.pb", 3, "absent.pb"),
        ("a=junk.pb", 2, "junk.pb"),
        (".", 2, "no input_0.pb"),
        ("a=1e99 b=0", 2, "float32 cannot hold 1e+99"),
        ("a.npy b=0 --dim batch=5", 2, "--dim sets 'batch' to 5"),
        ("a.npy b=0 --shape a=1,3", 2, "its file holds float32[2, 3]"),
        ("--dim size=5", 2, "the names are 'batch'"),
        ("--shape a=1,-3", 2, "found 'a=1,-3'"),
        ("a=0 b=0 --select sum", 2, "its outputs are 'difference'"),
        ("a=0 b=0 -o out.csv", 2, "cannot save as '.csv'"),
        ("a=0 b=0 -o out.npy --format pb", 2, "disagrees"),
        ("a=0 b=0 -o a.npy/out.npz", 3, "'a.npy'"),
    ],
)
def test_wrong_arguments(ferrule, arguments, code, mention):
    np.save("a.npy", A)
    Path("junk.pb").write_text("junk")
    assert mention in ferrule("run", subtraction(), *arguments.split(), code=code).stderr


def test_input_with_a_default(ferrule):
    a, b, y = (tensor(name, FLOAT, []) for name in "aby")
    default = numpy_helper.from_array(np.array(1, np.float32), "b")
    model = save_model("m.onnx", [helper.make_node("Sub", ["a", "b"], ["y"])], [a, b], [y], [default])
    assert ferrule("run", model, "a=5").stdout == "y: float32[]\n  values  4\n"
    assert ferrule("run", model, "a=5", "b=3").stdout == "y: float32[]\n  values  2\n"


def test_summary(ferrule):
    np.save("x.npy", np.array([0.1, np.nan, -2, np.inf, 7.9], np.float32))
    assert ferrule("run", identity(), "x.npy", "--values", "2").stdout.splitlines() == [
        "y: float32[5]",
        "  values      0.1, nan, ...",
        "  min         -2 (element 2)",
        "  max         7.9 (element 4)",
        "  mean        2",
        "  not finite  1 NaN, 1 infinite",
    ]


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.array([2**63 - 1]), "9223372036854775807"),
        (np.array([2**64 - 1], np.uint64), "18446744073709551615"),
        (np.array([True, False]), "true, false"),
        (np.array([1 - 2j], np.complex64), "1-2i"),
        (np.array(["é\x1b"]), "'é\\x1b'"),
    ],
)
def test_elements_print_exactly(ferrule, array, text):
    np.save("x.npy", array)
    assert ferrule("run", identity(dtype=array.dtype), "x.npy").stdout.endswith(f"values  {text}\n")


def test_ways_to_save(ferrule):
    np.save("x.npy", A)
    run = ["run", identity(outputs=["y", "z:0"]), "x.npy"]
    ferrule(*run, "-o", "all.npz")
    ferrule(*run, "-o", "new/folder")
    ferrule(*run, "-o", "set", "--format", "pb")
    ferrule(*run, "-o", "one.pb", "--select", "z:0")
    assert "holds one output, but there are 2" in ferrule(*run, "-o", "one.npy", code=2).stderr

    archive = np.load("all.npz")
    assert archive.files == ["y", "z:0"]
    protos = [onnx.load_tensor(path) for path in ["set/output_0.pb", "set/output_1.pb", "one.pb"]]
    assert [proto.name for proto in protos] == ["y", "z:0", "z:0"]
    arrays = [np.load("new/folder/y.npy"), np.load("new/folder/z:0.npy")]
    for array in [*archive.values(), *arrays, *map(numpy_helper.to_array, protos)]:
        np.testing.assert_array_equal(array, A, strict=True)


def test_sequences_travel_as_protobuf(ferrule):
    x, y = (helper.make_tensor_sequence_value_info(name, FLOAT, None) for name in "xy")
    model = save_model("m.onnx", [helper.make_node("Identity", ["x"], ["y"])], [x], [y])
    Path("x.pb").write_bytes(numpy_helper.from_list([A, B]).SerializeToString())
    assert "float32[2, 3]  1.5, 1.5" in ferrule("run", model, "x.pb", "-o", "y.pb").stdout
    np.testing.assert_array_equal(
        numpy_helper.to_list(onnx.SequenceProto.FromString(Path("y.pb").read_bytes())), [A, B]
    )
    assert_mentions(ferrule("run", model, "x.pb", "-o", "y.npz", code=2).stderr, "'y'", "--format pb")


def test_output_names_stay_inside_the_target(ferrule, tmp_path):
    names = ["../up", str(tmp_path / "absolute"), "..", "a/b", "a_b", "a\\b", "nul\0\n", "n" * 300, "é" * 150]
    run = ["run", identity(shape=[], outputs=names), "x=1", "-o"]
    ferrule(*run, "out")
    ferrule(*run, "out.npz")
    saved = os.listdir("out")
    assert len(saved) == len(names)
    assert files_here() == sorted(["m.onnx", "out.npz", *(f"out/{name}" for name in saved)])
    assert sorted(np.load("out.npz").zip.namelist()) == sorted(saved)
    assert_mentions(saved, "_._up.npy", "a_b.npy", "a_b_2.npy", "a_b_3.npy")


@pytest.mark.parametrize("target", [["out.npz"], ["out"], ["out", "--format", "pb"]])
def test_a_failed_save_leaves_the_old_files(ferrule, target):
    nodes = [helper.make_node("ReduceMax", ["x"], ["small"]), helper.make_node("Neg", ["x"], ["large"])]
    outputs = [tensor("small", FLOAT, None), tensor("large", FLOAT, None)]
    model = save_model("m.onnx", nodes, [tensor("x", FLOAT, [10_000])], outputs)
    ferrule("run", model, "x=1", "-o", *target)
    before = {path: Path(path).read_bytes() for path in files_here()}

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "too large" in ferrule("run", model, "x=2", "-o", *target, code=3, preexec_fn=limit_file_size).stderr
    assert {path: Path(path).read_bytes() for path in files_here()} == before
