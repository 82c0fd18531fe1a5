import json
import queue
import types

import ferrule as ort
import ferrule.backend
import numpy as np
import pytest
from ferrule.capi import onnxruntime_pybind11_state as state
from tiny_models import AFFINE, COUNTER, FOR_EVER, model, parsed

import onnx

X = np.array([[1, 1, 1], [2, 0, 1]], np.float32)
Y = [[1, 2, 3], [2, 0, 3]]


@pytest.fixture
def session():
    return ort.InferenceSession(AFFINE)


def test_loads_from_paths_and_bytes(tmp_path):
    path = tmp_path / "modèle \udcff.onnx"
    path.write_bytes(AFFINE)
    for source in path, str(path), AFFINE, bytearray(AFFINE):
        assert ort.InferenceSession(source, unknown_keyword=1).run(["y"], {"x": X})[0].tolist() == Y
    assert ort.InferenceSession(path)._model_path == str(path)
    with pytest.raises(TypeError, match="a path or bytes"):
        ort.InferenceSession(3)


def test_output_names(session):
    for names in None, [], ():
        assert [output.tolist() for output in session.run(names, {"x": X})] == [Y, [6, 5]]
    total, y, again = session.run(("total", "y", "y"), types.MappingProxyType({"x": X}))
    assert (total.tolist(), y.tolist(), again.tolist()) == ([6, 5], Y, Y)
    assert not np.shares_memory(y, again)


@pytest.mark.parametrize("arguments", [("y", {"x": X}), (None, [X]), ([1], {"x": X}), (None, {1: X}), (None, {}, 1)])
def test_arguments_of_the_wrong_kind(session, arguments):
    with pytest.raises(TypeError):
        session.run(*arguments)


def test_describes_a_model_as_onnx_runtime_does():
    import onnxruntime

    content = model(
        """described (float[n, ?, 3] a, int64 b, seq(double[2]) c, optional(float[2]) d, float[2] e, float[n, 2] p)
            => (float[n, ?, 3] v, int64 w, seq(double[2]) x, bool y, float[2] z, seq(map(int64, float)) m)
            <float[2] e = {1, 2}> {
            v = Identity(a)  w = Identity(b)  x = Identity(c)  y = OptionalHasElement(d)  z = Identity(e)
            m = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(p)
        }""",
        ', producer_name: "p", domain: "d", doc_string: "about", metadata_props: ["k": "välue"]',
    )

    def described(session):
        args = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        meta = session.get_modelmeta()
        fields = ["producer_name", "graph_name", "domain", "description", "version", "custom_metadata_map"]
        return [[(a.name, a.type, a.shape) for a in group] for group in args], [getattr(meta, f) for f in fields]

    assert described(ort.InferenceSession(content)) == described(onnxruntime.InferenceSession(content))


def test_repr_shows_inputs_and_outputs(session):
    assert repr(session).splitlines() == [
        "<ferrule.InferenceSession of bytes",
        "  input    'x': tensor(float) ['batch', 3]",
        "  output   'y': tensor(float) ['batch', 3]",
        "  output   'total': tensor(float) ['batch']>",
    ]


def test_other_providers_warn_and_fall_back():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(AFFINE, providers=[("CUDAExecutionProvider", {}), "CPUExecutionProvider"])
    assert session.get_providers() == ort.get_available_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    ("names", "feed", "kind", "message"),
    [
        (None, {"x": X[0]}, state.InvalidArgument, r"^\[ONNXRuntimeError\] : 2 : INVALID_ARGUMENT : Invalid rank"),
        (None, {"x": X.T}, state.InvalidArgument, "Got invalid dimensions for input: x"),
        (None, {"x": X.astype(float)}, state.InvalidArgument, "Unexpected input data type.*float64"),
        (None, {"x": None}, state.InvalidArgument, "input: x"),
        (None, {"x": X, "q": [1]}, state.InvalidArgument, "Invalid input name: q"),
        (["q"], {"x": X}, state.InvalidArgument, "Invalid output name: q"),
        (None, {}, ValueError, "Missing Input: x"),
    ],
)
def test_run_errors_leave_the_session_usable(session, names, feed, kind, message):
    with pytest.raises(kind, match=message):
        session.run(names, feed)
    assert session.run(["y"], {"x": X})[0].tolist() == Y


@pytest.mark.parametrize(
    "source",
    [
        "no-such-file.onnx",
        b"\xff" * 40,
        model("g (float x) => (float y) { y = Nope(x) }"),
        model("g (float x) => (float y) { y = ai.onnx.ml.Nope(x) }").replace(b"onnx.ml", b"example"),
        model("g (float x) => (float y) { y = Neg(x) }", ", ir_version: 99"),
    ],
    ids=["missing", "garbage", "unknown-operator", "unknown-domain", "too-new"],
)
def test_load_errors_have_onnx_runtimes_classes(source):
    import onnxruntime

    with pytest.raises(Exception, match="ONNXRuntimeError") as expected:
        onnxruntime.InferenceSession(source)
    with pytest.raises(getattr(state, expected.type.__name__)) as found:
        ort.InferenceSession(source)
    assert str(found.value).split(" : ")[:3] == str(expected.value).split(" : ")[:3]


def test_options_reach_the_engine(tmp_path):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_initializer("scale", ort.OrtValue.ortvalue_from_numpy(np.full(3, 5, np.float32)))
    options.optimized_model_filepath = tmp_path / "simple.onnx"
    session = ort.InferenceSession(AFFINE, options)
    assert session.get_inputs()[0].shape == [2, 3]
    assert session.run(["total"], {"x": X})[0].tolist() == [15, 15]
    onnx.checker.check_model(tmp_path / "simple.onnx")

    with pytest.raises(state.Fail, match="memory limit"):
        limited = ort.InferenceSession(AFFINE, ort.SessionOptions(memory_limit=1 << 20))
        limited.run(None, {"x": np.zeros((1 << 20, 3), np.float32)})


def test_bad_options():
    options = ort.SessionOptions()
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.raises(state.InvalidArgument, match="intra_op_num_threads"):
        ort.InferenceSession(AFFINE, ort.SessionOptions(intra_op_num_threads=2**40))
    options.set_load_cancellation_flag(True)
    with pytest.raises(state.ModelLoadCanceled):
        ort.InferenceSession(AFFINE, options)


def test_run_async_reports_results_errors_and_termination():
    session, options, answers = ort.InferenceSession(COUNTER), ort.RunOptions(), queue.Queue()

    def start(feed):
        session.run_async(None, feed, lambda *answer: answers.put(answer), "mine", options)

    start(FOR_EVER)
    options.terminate = True
    outputs, user_data, error = answers.get(timeout=60)
    assert (outputs, user_data) == ([], "mine") and "terminate" in error
    options.terminate = False
    start({"turns": 7})
    assert answers.get(timeout=60) == ([7], "mine", "")


def test_profile(tmp_path):
    options = ort.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "p"))
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(AFFINE, options)
    for _ in range(2):
        session.run(None, {"x": X})
    with open(session.end_profiling()) as file:
        events = json.load(file)
    assert [event["name"] for event in events].count("model_run") == 2
    assert [event["args"]["op_name"] for event in events if event["cat"] == "Node"] == ["Mul", "ReduceSum"] * 2
    assert all(0 <= event["ts"] < 600e6 for event in events)
    assert session.end_profiling() == ""


def test_backend():
    proto = parsed("g (float[2] a, float[2] b) => (float[2] c) { c = Sub(a, b) }")
    a, b = np.float32([5, 7]), np.float32([1, 2])
    assert ferrule.backend.prepare(proto, "CPU").run([a, b])[0].tolist() == [4, 5]
    assert ferrule.backend.run_model(proto, {"b": a, "a": b})[0].tolist() == [-4, -5]
    assert ferrule.backend.run_node(proto.graph.node[0], [a, b])[0].tolist() == [4, 5]
    assert not ferrule.backend.supports_device("CUDA")
