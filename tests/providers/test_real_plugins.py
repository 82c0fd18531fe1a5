"""Hardware makers' own plug-ins, under ferrule and under ONNX Runtime. `python -m bench.plugins` times them."""

import importlib

import numpy as np
import pytest

from bench import models, plugins

pytestmark = pytest.mark.conda("ort-headers")

# MobileNetV2 is exported by packages that `make test` does not install.
MARKS = {"mobilenetv2": pytest.mark.zoo, "webgpu": pytest.mark.conda("lavapipe")}
# Under both runtimes, OpenVINO's plug-in cannot compile Silero.
PAIRS = [
    pytest.param(plugin, row, marks=[MARKS[name] for name in (plugin, row.model) if name in MARKS])
    for plugin in plugins.PLUGINS
    for row in plugins.ROWS
    if (plugin, row.model) != ("openvino", "silero-v6")
]


@pytest.fixture(autouse=True)
def _software_gpu(monkeypatch):
    for name, value in plugins.software_gpu().items():
        monkeypatch.setenv(name, value)


def library_of(plugin):
    return importlib.import_module(f"onnxruntime_ep_{plugin}").get_library_path()


@pytest.mark.parametrize(("plugin", "row"), PAIRS, ids=str)
def test_it_gives_the_same_under_both(plugin, row, run_from_c):
    theirs = plugins.run_apart("onnxruntime", library_of(plugin), row)
    if theirs is None:
        assert plugin == "openvino", "WebGPU's plug-in found no Vulkan driver"
        pytest.skip("OpenVINO's plug-in serves only Intel's hardware")
    ours = plugins.run_apart("ferrule", library_of(plugin), row)
    np.testing.assert_allclose(ours.output, theirs.output, rtol=0, atol=1e-4)
    assert ours.on_device > 0
    assert ours.on_cpu <= theirs.on_cpu

    from_c = run_from_c(models.fetch(row.model), row.length, "provider", library_of(plugin))
    assert from_c[0].size == len(ours.output)
    np.testing.assert_allclose(*from_c, rtol=0, atol=1e-4)
