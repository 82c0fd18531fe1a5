"""Looking into a model: its nodes, its inner tensors and its time, with made-up or recorded inputs."""

import json
import wave
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_mentions, identity, subtraction
from PIL import Image

import onnx
from onnx import numpy_helper


def save(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.ones(shape, np.float32), name) for name, shape in weights.items()
    )
    onnx.save(model, "m.onnx")
    return "m.onnx"


@pytest.fixture
def network(ferrule):
    graph = """g (float[batch, 3, 8, 8] x) => (float[batch, 10] y) {
        [stem] c = Conv(x, w) r = Relu(c) f = Flatten(r) [head] y = MatMul(f, v) }"""
    return save(graph, w=(4, 3, 3, 3), v=(144, 10))


def test_nodes(ferrule, network):
    report = json.loads(ferrule("inspect", network, "--nodes", "--dim", "batch=2", "--json").stdout)
    counts = [(node["op"], node["parameters"], node["operations"]) for node in report["nodes"]]
    assert counts == [("Conv", 108, 2 * 288 * 27), ("Relu", 0, 288), ("Flatten", 0, 0), ("MatMul", 1440, 2 * 20 * 144)]
    assert (report["parameters"], report["operations"]) == (1548, sum(count[2] for count in counts))
    assert report["nodes"][0]["outputs"] == [{"name": "c", "type": "float32[2, 4, 6, 6]"}]
    free = ferrule("inspect", network, "--nodes")
    assert_mentions(free.stdout + free.stderr, "stem", "c: float32[?, 4, 6, 6]", "1.55 k", "--dim fixes")
    assert_mentions(ferrule("inspect", network, "--nodes", "--dim", "bach=1", code=2).stderr, "'batch'")


def test_an_inner_tensor_that_would_be_fused_away(ferrule, network):
    ferrule("run", network, "x=-1", "--select", "c", "--select", "y", "-o", "out.npz")
    assert {name: np.unique(array).tolist() for name, array in np.load("out.npz").items()} == {"c": [-27], "y": [0]}
    assert_mentions(ferrule("run", network, "x=1", "--select", "stem", code=2).stderr, "inner value named 'stem'")


def test_made_up_inputs(ferrule):
    ferrule("run", subtraction(), "a=5", code=2)
    ferrule("run", "m.onnx", "a=5", "--make-up", "--dim", "batch=9", "-o", "y.npy")
    y = np.load("y.npy")
    assert y.shape == (9, 3) and 4 <= y.min() < y.max() <= 5


def write_wave(samples, width=2):
    with wave.open("a.wav", "wb") as file:
        file.setparams((samples.shape[1], width, 8000, 0, "NONE", ""))
        file.writeframes(b"".join(int(sample).to_bytes(width, "little", signed=True) for sample in samples.flat))


@pytest.mark.parametrize("width", [2, 3, 4])
def test_wav(ferrule, width):
    write_wave(np.array([[2, 2], [-4, 0], [1, 0]]) << (8 * width - 3), width)
    assert_mentions(
        ferrule("run", identity(shape=[1, "n"]), "a.wav", "-o", "y.npy").stderr, "3 samples at 8000 Hz", "2 channels"
    )
    assert np.load("y.npy").tolist() == [[0.5, -0.5, 0.125]]


def test_wav_as_int16_and_damaged(ferrule):
    write_wave(np.array([[32767], [-32768], [5]]))
    ferrule("run", identity(dtype=np.int16), "x=a.wav", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [32767, -32768, 5]
    assert_mentions(ferrule("run", identity(dtype=np.int64), "a.wav", code=2).stderr, "needs floats or int16")
    Path("a.wav").write_bytes(Path("a.wav").read_bytes()[:20])
    assert_mentions(ferrule("run", identity(), "a.wav", code=2).stderr, "cannot read 'a.wav'")


def test_expected_outputs(ferrule):
    def write_set(number, difference):
        Path(f"data/test_data_set_{number}").mkdir(parents=True)
        for name, value in {"input_0": 3, "input_1": 1, "output_0": difference}.items():
            onnx.save_tensor(
                numpy_helper.from_array(np.full((2, 3), value, np.float32)), f"data/test_data_set_{number}/{name}.pb"
            )

    write_set(0, 2)
    assert_mentions(
        ferrule("check", "--expected", subtraction(), "data").stdout, "test_data_set_0' agree", "plain path agree"
    )
    write_set(1, 2.1)
    assert_mentions(
        ferrule("check", "--expected", "m.onnx", "data", code=8).stderr,
        "test_data_set_1' differ in the output 'difference'",
    )
    ferrule("check", "--expected", "m.onnx", "data/test_data_set_1", "--tolerance", "0.1")
    assert_mentions(ferrule("check", "--expected", "m.onnx", code=2).stderr, "needs one folder")


def test_callers_and_totals(ferrule, network):
    report = json.loads(ferrule("bench", network, "--callers", "3", "--runs", "50", "--json").stdout)
    assert (report["callers"], report["runs"]) == (3, 50) and report["runs_per_second"] > 0
    assert {total["op"] for total in report["operators"]} >= {"Conv", "MatMul"}
    for total in report["operators"]:
        assert total["ms"] == pytest.approx(sum(step["ms"] for step in report["steps"] if step["op"] == total["op"]))
    ferrule("bench", network, "--callers", "0", code=2)


@pytest.mark.parametrize(
    ("preset", "size", "mean", "deviation"),
    [
        ("imagenet", 224, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ("inception", 299, 0.5, 0.5),
        ("clip", 224, [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]),
    ],
)
def test_presets(ferrule, preset, size, mean, deviation):
    save(f"g (float[1, 3, {size}, {size}] x) => (float[1, 3] y) {{ p = GlobalAveragePool(x) y = Flatten(p) }}")
    Image.new("RGB", (50, 40), (255, 102, 0)).save("a.png")
    ferrule("wrap", "m.onnx", "-o", "w.onnx", "--preset", preset)
    ferrule("run", "w.onnx", "a.png", "-o", "y.npy")
    y = (np.array([1, 0.4, 0]) - mean) / deviation
    np.testing.assert_allclose(np.load("y.npy")[0], y if preset == "clip" else np.exp(y) / np.exp(y).sum(), rtol=1e-4)


def test_the_detectors_preset(ferrule):
    save("g (float[1, 3, 640, 640] x) => (float[1, 6, 204800] y) <int64[3] s = {1, 6, -1}> { y = Reshape(x, s) }")
    assert_mentions(ferrule("wrap", "m.onnx", "-o", "w.onnx", "--preset", "yolo").stdout, "uint8", "boxes")
    assert_mentions(ferrule("wrap", "m.onnx", "-o", "w.onnx", "--preset", "yollo", code=2).stderr, "'yollo'")


def test_what_a_small_build_needs(ferrule, network):
    alone = json.loads(ferrule("inspect", "--operators", network, "--json").stdout)
    # Rewrites make the Transposes.
    assert (alone["families"]["convolution"], alone["families"]["transpose"]) == (["Conv"], ["Transpose"])
    names = [name for family, operators in alone["families"].items() for name in (family, *operators)]
    assert alone["cmake_option"] == "-DFERRULE_OPERATORS=" + ",".join(names)
    assert not {"arithmetic", "tuned::quantized", "float16"} & set(names)
    assert_mentions(
        ferrule("inspect", "--operators", network, subtraction("other.onnx")).stdout, "arithmetic,", "convolution,"
    )
    ferrule("inspect", network, "other.onnx", code=2)
