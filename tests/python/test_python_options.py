"""Options, which the C ABI's objects implement for Python too."""

import ctypes
import json
import os
import pickle

import ferrule as ort
import numpy as np
import pytest
from ferrule import errors
from tiny_models import AFFINE, model, python

X = {"x": np.ones((1, 3), np.float32)}
FIVES = ort.OrtValue.ortvalue_from_numpy(np.full(3, 5, np.float32))


def total(options):
    return ort.InferenceSession(AFFINE, options).run(["total"], X)[0].item()


def with_entry(key, value):
    options = ort.SessionOptions()
    options.add_session_config_entry(key, value)
    return options


def test_the_memory_limit_is_an_entry_too():
    session = ort.InferenceSession(AFFINE, with_entry("ferrule.memory_limit", "100000"))
    with pytest.raises(errors.Fail, match="memory limit"):
        session.run(None, {"x": np.zeros((100_000, 3), np.float32)})
    with pytest.raises(errors.InvalidArgument, match="number of bytes"):
        total(with_entry("ferrule.memory_limit", "1 GB"))


def test_an_entry_without_effect_is_logged_at_the_sessions_level(capfd):
    options = with_entry("optimization.enable_gelu_approximation", "1")
    options.logid = "mine"
    total(options)
    assert "mine, CreateSession] the config entry optimization.enable_gelu_approximation=1" in capfd.readouterr().err
    options.log_severity_level = 3
    total(options)
    assert capfd.readouterr().err == ""


def test_saving_writes_what_was_asked_for_or_nothing(tmp_path):
    options = with_entry("session.optimized_model_external_initializers_file_name", "weights")
    options.add_session_config_entry("session.optimized_model_external_initializers_min_size_in_bytes", "12")
    options.optimized_model_filepath = tmp_path / "m.ort"
    with pytest.raises(errors.NotImplemented, match=r"\.ort format"):
        total(options)
    assert os.listdir(tmp_path) == []
    options.optimized_model_filepath = tmp_path / "m.onnx"
    total(options)
    assert np.fromfile(tmp_path / "weights", np.float32).tolist() == [1, 2, 3]
    assert ort.InferenceSession(tmp_path / "m.onnx").run(["total"], X)[0].item() == 6


def test_only_an_external_initializer_must_be_in_the_model():
    options = ort.SessionOptions()
    options.add_initializer("of another model", FIVES)
    options.add_external_initializers(["scale"], [FIVES])
    assert total(options) == 15
    options.add_external_initializers(["scael"], [FIVES])
    with pytest.raises(errors.InvalidArgument, match="no initializer named 'scael'"):
        total(pickle.loads(pickle.dumps(options)))


def test_none_keeps_an_inputs_default():
    session = ort.InferenceSession(model("g (float x, float b) => (float y) <float b = {2}> { y = Add(x, b) }"))
    assert (session.run(None, {"x": 1, "b": None}), session.run(None, {"x": 1, "b": 5})) == ([3], [6])


class Tuned(ort.SessionOptions):
    def __init__(self, threads):
        super().__init__()
        self.intra_op_num_threads, self.note = threads, "mine"


def test_takes_what_onnx_runtime_takes():
    options = Tuned(-1)
    options.log_severity_level = 5
    options.add_free_dimension_override_by_name("batch", -1)
    session = pickle.loads(pickle.dumps(ort.InferenceSession(AFFINE, options)))
    assert session.get_inputs()[0].shape == ["batch", 3]
    assert session.get_session_options().note == "mine"


def test_loads_after_the_working_folder_is_gone(tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_bytes(AFFINE)
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert ort.InferenceSession(tmp_path / "m.onnx").run(["total"], X)[0].item() == 6
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession("m.onnx")


def test_errors_have_the_classes_of_each_release_of_onnx_runtime():
    session = ort.InferenceSession(model("g (float[n] a, float[m] b) => (float[?] y) { y = Add(a, b) }"))
    with pytest.raises(errors.RuntimeException, match="6 : RUNTIME_EXCEPTION") as broadcast:
        session.run(None, {"a": [1, 2], "b": [1, 2, 3]})
    with pytest.raises(errors.InvalidArgument, match="1 : FAIL") as empty:
        ort.InferenceSession(b"")
    assert isinstance(broadcast.value, errors.Fail) and isinstance(empty.value, errors.Fail)
    with pytest.raises(RuntimeError, match="Invalid input name"):
        session.io_binding().bind_cpu_input("q", X["x"])


def test_a_name_in_a_message_does_not_choose_the_class():
    content = model("g (float x) => (float y) { y = Neg(has_no_graph) }").replace(b"has_no_graph", b"has no graph")
    with pytest.raises(errors.InvalidGraph, match="has no graph"):
        ort.InferenceSession(content)


def test_a_profile_that_cannot_be_written_leaves_nothing(tmp_path):
    printed = python(
        code=f"""
        import resource, signal, ferrule
        options = ferrule.SessionOptions(enable_profiling=True, profile_file_prefix={str(tmp_path / "p")!r})
        session = ferrule.InferenceSession({AFFINE}, options)
        for _ in range(100):
            session.run(None, dict(x=[[1, 1, 1]]))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))  # as a full disk
        try:
            session.end_profiling()
        except OSError as error:
            print(error)
        """
    )
    assert "cannot write the profile" in printed and os.listdir(tmp_path) == []


def test_a_profile_is_written_at_exit(tmp_path):
    options = f"ferrule.SessionOptions(enable_profiling=True, profile_file_prefix={str(tmp_path / 'p')!r})"
    python(code=f"import ferrule; ferrule.kept = ferrule.InferenceSession({AFFINE}, {options})")
    (path,) = tmp_path.iterdir()
    assert "session_initialization" in path.read_text()


def test_the_module_exports_the_c_abi_and_shares_its_environment(capfd):
    pointer, function = ctypes.c_void_p, ctypes.CFUNCTYPE
    get_base = ctypes.CDLL(ort._core.__file__).OrtGetApiBase
    get_base.restype = ctypes.POINTER(function(ctypes.POINTER(pointer), ctypes.c_uint32))
    slots = get_base()[0](24)
    create_env = function(pointer, ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(pointer))(slots[3])
    release_env, set_log_level = (
        function(None, pointer)(slots[92]),
        function(pointer, pointer, ctypes.c_int)(slots[226]),
    )
    total(None)
    env = pointer()
    assert create_env(2, b"", env) is None and set_log_level(env, 1) is None
    total(None)
    ort.set_default_logger_severity(2)
    release_env(env)
    assert "successfully initialized" in capfd.readouterr().err


def test_options_pickled_by_the_first_release_still_open():
    options = ort.SessionOptions()
    options.add_initializer("scale", FIVES)
    create, arguments, (added, fields), *_ = options.__reduce_ex__(4)
    del fields["_external_initializers"], fields["precision"]
    old = create(*arguments)
    old.__setstate__((added, fields))
    assert total(old) == 15


def profiled_steps(options, content, feed, tmp_path):
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "p")
    session = ort.InferenceSession(content, options)
    session.run(None, feed)
    with open(session.end_profiling()) as file:
        return [
            (event["args"]["op_name"], event["args"]["kernel"]) for event in json.load(file) if event["cat"] == "Node"
        ]


def test_disable_all_keeps_nodes_apart_on_tuned_kernels(tmp_path):
    content = model("g (float[1,3] x) => (float[1,3] y) { a = Exp(x) b = Exp(x) y = Add(a, b) }")
    unrewritten = ort.SessionOptions(graph_optimization_level=ort.GraphOptimizationLevel.ORT_DISABLE_ALL)
    ops, kernels = zip(*profiled_steps(unrewritten, content, X, tmp_path), strict=True)
    assert ops == ("Exp", "Exp", "Add") and "plain" not in kernels
    assert profiled_steps(with_entry("ferrule.plain", "1"), content, X, tmp_path) == [(op, "plain") for op in ops]
    assert len(profiled_steps(ort.SessionOptions(), content, X, tmp_path)) == 1


def convolution_with_a_default():
    weights = ",".join(map(str, np.random.default_rng(0).normal(size=16 * 16 * 9).round(4)))
    return model(
        f"""g (float[1,16,20,20] x, float shift) => (float[1,16,18,18] y)
            <float shift = {{0}}, float[16,16,3,3] w = {{{weights}}}> {{ s = Add(x, shift) y = Conv(s, w) }}"""
    )


def test_precision_by_option_entry_and_environment(monkeypatch):
    content = convolution_with_a_default()
    feed = {"x": np.random.default_rng(1).normal(size=(1, 16, 20, 20)).astype(np.float32)}

    def result(options, **more):
        return pickle.loads(pickle.dumps(ort.InferenceSession(content, options))).run(None, feed | more)[0]

    exact, default = (result(ort.SessionOptions(precision=name)) for name in ("exact", "default"))
    # Winograd's method rounds differently.
    assert not np.array_equal(exact, default) and np.array_equal(result(None), default)
    assert np.array_equal(result(with_entry("ferrule.precision", "exact")), exact)
    # Overriding a default compiles the model again.
    assert np.array_equal(result(ort.SessionOptions(precision="exact"), shift=0), exact)
    monkeypatch.setenv("FERRULE_PRECISION", "exact")
    assert np.array_equal(result(None), exact)
    assert np.array_equal(result(ort.SessionOptions(precision="default")), default)
    with pytest.raises(errors.InvalidArgument, match="exact, default or fast, found 'quick'"):
        total(ort.SessionOptions(precision="quick"))
