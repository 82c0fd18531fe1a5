"""Python's side of providers, on the plug-in of tests/ort/libraries."""

import gc
import json
import pickle
import subprocess

import ferrule as ort
import numpy as np
import pytest

import onnx

pytestmark = pytest.mark.conda("ort-headers")

NAME = "TestExecutionProvider"
DEVICE = ("npu", 0, 0xFEED)
X = np.array([[1, -2, 3]], np.float32)
Y = [[-9, 0, -49]]


@pytest.fixture
def device(made):
    ort.register_execution_provider_library("test", made / "libtest_plugin.so")
    yield ort.get_ep_devices()[-1]
    if NAME in ort.get_available_providers():
        ort.unregister_execution_provider_library("test")
    # Otherwise the next test would find this one's memories.
    gc.collect()


@pytest.fixture
def model(made):
    return made / "models/split.onnx"


def options_for(device, **settings):
    options = ort.SessionOptions()
    options.add_provider_for_devices([device], settings)
    return options


def parts(session):
    return [(part.ep_name[0], len(part.get_nodes())) for part in session.get_provider_graph_assignment_info()]


def test_devices_are_listed(device):
    assert (device.ep_name, device.ep_vendor, device.ep_options) == (NAME, "the tests", {"mode": "kernels"})
    assert device.device == ort.capi.onnxruntime_pybind11_state.get_hardware_devices()[0]
    assert device.memory_info(ort.OrtDeviceMemoryType.DEFAULT).name == "TestDevice"
    assert device.create_sync_stream().get_handle()
    assert ort.get_available_providers() == [NAME, "CPUExecutionProvider"]


def test_every_way_to_choose_it(device, model):
    by_policy, by_delegate, by_name = (ort.SessionOptions() for _ in range(3))
    by_policy.set_provider_selection_policy(ort.OrtExecutionProviderDevicePolicy.PREFER_CPU)
    by_delegate.set_provider_selection_policy_delegate(lambda devices, *_: devices[:1])
    by_name.add_provider(NAME, {})
    sessions = [
        ort.InferenceSession(model, options) for options in (by_policy, by_delegate, by_name, options_for(device))
    ]
    sessions += [ort.InferenceSession(model, providers=[NAME]), ort.InferenceSession(model)]
    sessions[-1].set_providers([NAME])
    for session in sessions:
        assert session.get_providers() == [NAME, "CPUExecutionProvider"]
        assert session.run(None, {"x": X})[0].tolist() == Y
    assert ort.InferenceSession(model, by_name, ["CPUExecutionProvider", NAME]).get_providers() == [
        "CPUExecutionProvider"
    ]


def test_a_pickle_keeps_the_provider(device, model):
    session = pickle.loads(pickle.dumps(ort.InferenceSession(model, providers=[(NAME, {"mode": "compile"})])))
    assert session.get_provider_options()[NAME] == {"mode": "compile"}
    assert parts(session) == [("T", 3), ("C", 1), ("T", 1)]
    assert session.get_input_epdevices() == [device]


def test_values_on_the_device(device, model):
    session = ort.InferenceSession(model, options_for(device))
    x = ort.OrtValue.ortvalue_from_numpy(X, *DEVICE)
    assert (x.device_name(), x.shape(), x.data_type(), x.tensor_size_in_bytes()) == ("npu", [1, 3], "tensor(float)", 12)
    assert session.run(None, {"x": x})[0].tolist() == Y

    y = ort.OrtValue.ortvalue_from_shape_and_type([1, 3], np.float32, memory_info=session.get_output_memory_infos()[0])
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    on_host = ort.OrtValue.ortvalue_from_numpy(np.zeros_like(X))
    ort.copy_tensors([y], [on_host], device.create_sync_stream())
    assert on_host.numpy().tolist() == Y
    with pytest.raises(BufferError, match="npu"):
        np.from_dlpack(y)

    fetched = ort.capi.onnxruntime_pybind11_state.OrtValueVector()
    session.run_with_ortvaluevector(None, ["x"], [x], ["y"], fetched, [ort.OrtDevice.make(*DEVICE)])
    del session, binding
    ort.unregister_execution_provider_library("test")
    assert (fetched[0].device_name(), fetched[0].numpy().tolist()) == ("npu", Y)


def test_failures_name_the_provider(device, model):
    with pytest.raises(ort.errors.EPFail, match=f"{NAME} failed to compile"):
        ort.InferenceSession(model, providers=[(NAME, {"mode": "compile", "fail": "compile"})])
    with pytest.warns(UserWarning, match=f"{NAME} failed to start"):
        assert ort.InferenceSession(model, providers=[(NAME, {"fail": "start"})]).get_providers()[0] != NAME
    session = ort.InferenceSession(model, options_for(device, fail="run"))
    with pytest.raises(ort.errors.Fail, match=f"{NAME} failed to run"):
        session.run(None, {"x": X})
    session.set_ep_dynamic_options({"fail": "never"})
    assert session.run(None, {"x": X})[0].tolist() == Y

    options = ort.SessionOptions()
    options.set_provider_selection_policy_delegate(lambda *_: 1 / 0)
    with pytest.raises(ort.errors.Fail, match="ZeroDivisionError"):
        ort.InferenceSession(model, options)


def test_compiling(device, model, tmp_path):
    compiler = ort.ModelCompiler(options_for(device, mode="compile"), model, embed_compiled_data_into_model=True)
    compiler.compile_to_file(tmp_path / "compiled.onnx")
    compiled = compiler.compile_to_bytes()
    assert compiled == (tmp_path / "compiled.onnx").read_bytes()
    assert [node.op_type for node in onnx.load_from_string(compiled).graph.node] == ["EPContext", "Neg", "EPContext"]
    assert ort.InferenceSession(compiled, options_for(device)).run(None, {"x": X})[0].tolist() == Y
    state = ort.capi.onnxruntime_pybind11_state
    noted = state.get_compatibility_info_from_model_bytes(compiled, NAME)
    assert state.get_model_compatibility_for_ep_devices([device], noted).name == "EP_SUPPORTED_OPTIMAL"


def test_the_command(build_folder, made, model):
    def command(name, *arguments):
        words = [
            build_folder / "bin/ferrule",
            name,
            model,
            "--provider-library",
            made / "libtest_plugin.so",
            *arguments,
        ]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    placed = json.loads(command("inspect", "--json", "--provider-option", "mode=compile").stdout)
    assert [(node["op"], node["provider"]) for node in placed][2:4] == [("Relu", NAME), ("Neg", "CPUExecutionProvider")]
    assert f"On {NAME} (4 of 5 nodes)" in command("inspect", "--provider", "test").stdout
    assert f"{NAME} and the CPU agree" in command("check").stdout
    assert "-9" in command("run", "x=1").stdout
    failed = command("run", "x=1", "--provider-option", "fail=run")
    assert failed.returncode == 6
    assert f"{NAME} failed to run" in failed.stderr
    assert "has no provider 'other'" in command("inspect", "--provider", "other").stderr
