"""Small models for the tests of the Python package."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import onnx.parser


def parsed(graph, header=""):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]{header}> {graph}')


def model(graph, header=""):
    return parsed(graph, header).SerializeToString()


def identity(element_type):
    """For a tensor of any shape."""
    x, y = (onnx.helper.make_tensor_value_info(name, element_type, None) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "g", [x], [y])
    return onnx.helper.make_model(graph).SerializeToString()


AFFINE = model("""
    affine (float[batch, 3] x) => (float[batch, 3] y, float[batch] total)
    <float[3] scale = {1, 2, 3}, int64[1] axes = {1}> {
        y = Mul(x, scale)
        total = ReduceSum<keepdims = 0>(y, axes)
    }""")

COUNTER = model("""
    counter (int64 turns) => (double count) <double zero = {0}, double one = {1}> {
        count = Loop(turns, , zero) <body = turn (int64 i, bool go, double before) => (bool again, double after) {
            again = Identity(go)
            after = Add(before, one)
        }>
    }""")
FOR_EVER = {"turns": 2**62}


def save_with_external_data(folder):
    """AFFINE as m.onnx, with a scale of [1, 2, 4] in the file `weights`."""
    proto = onnx.load_from_string(AFFINE)
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2, 4]), "scale"))
    folder.mkdir()
    onnx.save(proto, folder / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)


def python(*arguments, code=None, **options):
    """Runs a new interpreter that finds ferrule and this module, and gives what it printed."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path)}
    command = [sys.executable, *arguments, *(["-c", textwrap.dedent(code)] if code else [])]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
