"""Models at the stated limits load and run on a thread with a stack of 128 KB, which is musl's default."""

import subprocess
import sys

import pytest

from onnx import TensorProto, helper

DEPTH = 32
RUN = """
import sys, threading
import ferrule, numpy as np

def main():
    for plain in "10":
        options = ferrule.SessionOptions(intra_op_num_threads=1, optimized_model_filepath=sys.argv[1] + ".saved")
        options.add_session_config_entry("ferrule.plain", plain)
        try:
            session = ferrule.InferenceSession(sys.argv[1], options)
            (x,) = session.get_inputs()
            feed = np.full(x.shape, "a", object) if "string" in x.type else np.ones(x.shape, np.float32)
            print(session.run(None, {"x": feed})[0].ravel()[0])
        except ferrule.errors.Error as error:
            print(str(error)[-80:])

threading.stack_size(128 << 10)
threading.Thread(target=main).start()
"""
node = helper.make_node


def floats(name, shape=None):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def constant(name, value, dtype):
    return node("Constant", [], [name], value=helper.make_tensor(name, dtype, [], [value]))


def model_of(nodes, x=None, opset=21, **fields):
    graph = helper.make_graph(nodes, "g", [x or floats("x", [1, 1])], [helper.make_empty_tensor_value_info("y")])
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, **fields)


def hungry_nodes(x, y):
    """Those whose plain kernels have the largest arrays on the stack. From 1 they give 16384."""
    return [
        constant("scale", 1, TensorProto.FLOAT),
        node("QuantizeLinear", [x, "scale"], ["q"]),
        node("DequantizeLinear", ["q", "scale"], ["d"]),
        node("Constant", [], ["long"], value_ints=[1, 16384]),
        node("Expand", ["d", "long"], ["row"]),
        node("Gemm", ["row", "row"], [y], transB=1),
    ]


def nested(wrap_in, innermost=hungry_nodes, depth=DEPTH, **fields):
    """wrap_in(body, x, y) gives nodes that run the body on x."""
    names = [("x", "y"), *((f"x{level}", f"y{level}") for level in range(depth))]
    nodes = innermost(*names[-1])
    for outer, inner in reversed(list(zip(names, names[1:], strict=False))):
        nodes = wrap_in(nodes, *inner, *outer)
    return model_of(nodes, **fields)


def in_loop(nodes, inner_x, inner_y, x, y):
    kinds = {f"{y}_turn": TensorProto.INT64, f"{y}_go": TensorProto.BOOL}
    turn, go = (helper.make_tensor_value_info(name, kind, []) for name, kind in kinds.items())
    body = helper.make_graph(nodes, "body", [turn, go, floats(inner_x)], [go, floats(inner_y)])
    return [constant(f"{y}_once", 1, TensorProto.INT64), node("Loop", [f"{y}_once", "", x], [y], body=body)]


def in_if(nodes, inner_x, inner_y, x, y):
    taken = helper.make_graph([node("Abs", [x], [inner_x]), *nodes], "then", [], [floats(inner_y)])
    other = helper.make_graph([node("Neg", [x], [f"{y}_other"])], "else", [], [floats(f"{y}_other")])
    condition = node("Cast", [x], [f"{y}_holds"], to=TensorProto.BOOL)
    return [condition, node("If", [f"{y}_holds"], [y], then_branch=taken, else_branch=other)]


def in_batched_scan(nodes, inner_x, inner_y, x, y):
    body = helper.make_graph([node("Unsqueeze", [f"{y}_item"], [inner_x], axes=[0, 1]), *nodes], "body", [], [])
    body.node.append(node("Squeeze", [inner_y], [f"{y}_result"], axes=[0, 1]))
    body.input.append(floats(f"{y}_item"))
    body.output.append(floats(f"{y}_result"))
    return [node("Scan", ["", x], [y], body=body, num_scan_inputs=1)]


def batched_scans(depth):
    return nested(in_batched_scan, lambda x, y: [node("Neg", [x], [y])], depth, opset=8)


def functions():
    bodies = [[node(f"F{level + 1}", ["x"], ["y"], domain="local")] for level in range(DEPTH)]
    opsets = model_of([]).opset_import
    made = [
        helper.make_function("local", f"F{level + 1}", ["x"], ["y"], body, opsets)
        for level, body in enumerate([*bodies[1:], hungry_nodes("x", "y")])
    ]
    return model_of(bodies[0], functions=made)


def long_chain(op_type, length=3000):
    names = ["x", *(f"v{index}" for index in range(length - 1)), "y"]
    return model_of([node(op_type, [x], [y]) for x, y in zip(names, names[1:], strict=False)][::-1])


def pattern(text):
    x = helper.make_tensor_value_info("x", TensorProto.STRING, [1])
    return model_of([node("RegexFullMatch", ["x"], ["y"], pattern=text)], x)


def deep_tree(depth=5000):
    """Each branch has a leaf on its true side, and the next branch on its false side."""
    count = 2 * depth + 1
    branches = range(0, count - 1, 2)
    tree = node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[0] * count,
        nodes_nodeids=range(count),
        nodes_featureids=[0] * count,
        nodes_values=[0.0] * count,
        nodes_modes=["BRANCH_LEQ" if index in branches else "LEAF" for index in range(count)],
        nodes_truenodeids=[index + 1 if index in branches else 0 for index in range(count)],
        nodes_falsenodeids=[index + 2 if index in branches else 0 for index in range(count)],
        target_treeids=[0],
        target_nodeids=[count - 1],
        target_ids=[0],
        target_weights=[7.0],
    )
    return model_of([tree])


MODELS = {
    "loops": (lambda: nested(in_loop), "16384.0"),
    "branches": (lambda: nested(in_if), "16384.0"),
    "functions": (functions, "16384.0"),
    "batched scans": (lambda: batched_scans(DEPTH // 2), "-1.0"),
    "too many batched scans": (lambda: batched_scans(DEPTH // 2 + 1), "deeper than the limit of 32"),
    "chain": (lambda: long_chain("Neg"), "1.0"),
    "chain of views": (lambda: long_chain("Flatten"), "1.0"),
    "nested groups": (lambda: pattern("(" * 900 + "a" + ")" * 900), "True"),
    "nested choices": (lambda: pattern("(b|" * 900 + "a" + ")*" * 900), "True"),
    "tree": (deep_tree, "7.0"),
}


@pytest.mark.parametrize("name", MODELS)
def test_small_stack(name, tmp_path):
    make, expected = MODELS[name]
    (path := tmp_path / "model.onnx").write_bytes(make().SerializeToString())
    done = subprocess.run([sys.executable, "-c", RUN, path], capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line[-len(expected) :] for line in done.stdout.splitlines()] == [expected] * 2, done.stdout
