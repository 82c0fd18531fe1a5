"""The npm package, under the name onnxruntime-web."""

import base64
import json
import re
import subprocess
import sys
import tarfile

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import onnx
from bench import models
from bench.models import ROOT
from bench.web_projects import Project

sys.path.append(str(ROOT / "tests" / "conformance"))
import expectations  # noqa: E402
import onnx_tests  # noqa: E402

pytestmark = pytest.mark.web


def prepared(runtime):
    project = Project(runtime)
    project.serve("sample.wav", ROOT / "build" / "sample.wav")
    project.serve(
        "silero_vad_legacy.onnx", project.folder / "node_modules/@ricky0123/vad-web/dist/silero_vad_legacy.onnx"
    )
    project.serve("minilm-folder/onnx/model.onnx", models.fetch("minilm"))
    project.serve("minilm-folder/onnx/model_quantized.onnx", models.fetch("minilm-int8"))
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        project.serve(f"minilm-folder/{name}", huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
    if runtime != "ferrule":
        project.serve("ort", project.folder / "node_modules/onnxruntime-web/dist")
    return project


@pytest.fixture(scope="module")
def ours():
    project = prepared("ferrule")

    def parse(graph):
        return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')

    layer = parse("g (float[n, 256] x) => (float[n, 256] y) { y = MatMul(x, w) }")
    layer.graph.initializer.append(onnx.numpy_helper.from_array(np.full((256, 256), 0.5, np.float32), "w"))
    (project.folder / "public/layer.data").unlink(missing_ok=True)
    onnx.save(layer, project.folder / "public/layer.onnx", save_as_external_data=True, location="layer.data")
    onnx.save(
        parse("g (int64[2] shape) => (float[m, n] y) { y = ConstantOfShape(shape) }"),
        project.folder / "public/fill.onnx",
    )
    return project


@pytest.fixture(scope="module")
def theirs():
    return prepared("onnxruntime")


def test_each_module_is_under_5_megabytes():
    (package,) = (ROOT / "build" / "packages").glob("ferrule-web-*.tgz")
    with tarfile.open(package) as archive:
        sizes = {member.name: member.size for member in archive}
    modules = [size for name, size in sizes.items() if name.endswith(".wasm")]
    assert len(modules) == 4 and max(modules) < 5e6 and "package/NOTICES.txt" in sizes


@pytest.mark.parametrize(
    ("place", "script", "threads"),
    [
        ("node", "sessions.js", 1),
        ("node", "sessions.js", 2),
        ("dev", "sessions.js", 1),
        ("built", "in_worker.js", 1),
        ("isolated", "sessions.js", 2),
        ("isolated", "in_worker.js", 2),
    ],
)
def test_sessions(ours, place, script, threads):
    report = ours.run(
        place, script, folder="public" if place == "node" else "", threads=threads if place == "node" else 2
    )
    result = report["result"]
    assert (result["values"], result["isOwn"], result["threads"]) == ([128], True, threads)
    assert result["inputs"] == [{"name": "x", "isTensor": True, "type": "float32", "shape": ["n", 256]}]
    words = {"shape": "256", "disposed": "disposed", "model": "ONNX", "data": "layer.data", "released": "released"}
    for case, pattern in (words | {"past32Bits": "memory|bytes", "pastMemory": "memory|bytes"}).items():
        assert re.search(pattern, result["errors"][case]), result["errors"]
    if place != "node":
        assert any("run on the CPU" in line for line in report["log"])


def test_the_manual(ours):
    manifest, example = re.findall(
        r"^```js\w*\n(.*?)^```", (ROOT / "docs/web.md").read_text(), re.MULTILINE | re.DOTALL
    )
    assert json.loads(manifest)["overrides"] == json.loads((ours.folder / "package.json").read_text())["overrides"]
    graph = "g (float[n, 3] x) => (float[n, 3] probabilities) { probabilities = Softmax(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    onnx.save(model, ours.folder / "public/model.onnx")
    imports, body = example.split("\n", 1)
    ending = "return [...probabilities.data];"
    (ours.folder / "manual.js").write_text(f"{imports}\nexport async function main() {{{body}{ending}}}")
    report = ours.run("built", "manual.js")
    np.testing.assert_allclose(report["result"], [0.09003, 0.24473, 0.66524], atol=1e-5)
    assert not any("run on the CPU" in line for line in report["log"])


def test_vad_web(ours, theirs):
    found, expected = (project.run("built", "speech.js") for project in (ours, theirs))
    assert found["result"] == expected["result"] and len(found["result"]) > 1
    assert any("ferrule-relaxed" in url for url in found["fetched"])


def test_transformers(ours, theirs):
    found, expected = (project.run("built", "embeddings.js") for project in (ours, theirs))
    assert any("ferrule-relaxed" in url for url in found["fetched"])
    (exact, rounded), (their_exact, their_rounded) = (
        np.array([side["result"]["fp32"], side["result"]["q8"]]) for side in (found, expected)
    )
    np.testing.assert_allclose(exact, their_exact, atol=1e-5)
    # The two differ by less than quantising changes the result.
    assert np.linalg.norm(rounded - their_rounded) < np.linalg.norm(their_rounded - their_exact)


def test_the_example_page(ours):
    command = [ROOT / "scripts/serve_web_example.sh", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(
                found[0] for line in server.stdout if (found := re.search(r"http://\S+", re.sub(r"\x1b.*?m", "", line)))
            )
            seen = json.loads(ours.output("node", "example.js", url))
        finally:
            server.terminate()
    assert "cannot read package.json as sound" in seen["refusal"] and not seen["overflows"]
    assert re.match(r"Found \d+ spans of speech in .* The model took \d+ ms", seen["found"])


TYPES = {
    "object",
    "bool",
    "float16",
    "float32",
    "float64",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)),
}


def encoded(array):
    if array.dtype == object:
        return {"type": "string", "dims": array.shape, "data": array.ravel().tolist()}
    raw = onnx.numpy_helper.from_array(array).raw_data
    return {"type": array.dtype.name, "dims": array.shape, "data": base64.b64encode(raw).decode()}


def decoded(type, dims, data):
    if type == "string":
        return np.array(data, object).reshape(dims)
    number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(getattr(ml_dtypes, type, type)))
    return onnx.numpy_helper.to_array(onnx.TensorProto(data_type=number, dims=dims, raw_data=base64.b64decode(data)))


def run_in_node(project, folder, cases):
    """Each case is a model's bytes and its inputs."""
    texts = {
        name: {"model": base64.b64encode(model).decode(), "inputs": list(map(encoded, inputs))}
        for name, (model, inputs) in cases.items()
    }
    (folder / "cases.json").write_text(json.dumps(texts))
    return project.run("node", "node_tests.js", file=str(folder / "cases.json"))["result"]


def product_case(random, is_convolution, is_integer):
    """Its numbers are whole, so sums in any order are exact."""

    def pick(*choices):
        return int(random.choice(choices))

    if is_convolution:
        channels, side = pick(3, 8, 21, 64), pick(1, 3, 5)
        groups = pick(1, channels)
        filters = pick(5, 16, 67) if groups == 1 else channels
        shapes = (1, channels, pick(5, 14), pick(6, 17)), (filters, channels // groups, side, side)
        attributes = {"group": groups, "pads": [side // 2] * 4, "strides": [pick(1, 2)] * 2}
    else:
        depth = pick(1, 7, 64, 301, 1100)
        shapes, attributes = ((pick(1, 2, 3, 4, 5, 7, 9, 34), depth), (depth, pick(1, 6, 8, 70))), {}
    if is_integer:
        x, w = random.integers(0, 256, shapes[0], np.uint8), random.integers(-128, 128, shapes[1], np.int8)
    else:
        x, w = (random.integers(-8, 9, shape).astype(np.float32) for shape in shapes)
    operator = ("Conv" if is_convolution else "MatMul") + ("Integer" if is_integer else "")
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator, ["x", "w"], ["y"], **attributes)],
        "product",
        [onnx.helper.make_tensor_value_info("x", onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [onnx.helper.make_empty_tensor_value_info("y")],
        [onnx.numpy_helper.from_array(w, "w")],
    )
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 21)]), x


def test_packed_products(ours, tmp_path):
    """Their tiles and instructions differ from the native ones, and ONNX's tests have no constant weights."""
    random = np.random.default_rng(1)
    cases = {str(index): product_case(random, index % 2, index // 2 % 2) for index in range(200)}
    results = run_in_node(
        ours, tmp_path, {name: (model.SerializeToString(), [x]) for name, (model, x) in cases.items()}
    )
    for name, (model, x) in cases.items():
        (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
        assert not isinstance(results[name], str), results[name]
        # Only Winograd's method rounds.
        np.testing.assert_allclose(decoded(**results[name][0]), expected, rtol=0, atol=0.05, err_msg=name)


def test_onnx_node_tests(ours, tmp_path):
    """All whose inputs and outputs a JavaScript Tensor can hold. Only JPEG and PNG are decoded there."""
    tests = {name: onnx_tests.load(path) for name, path in onnx_tests.suite("node").items()}
    tests = {
        name: test
        for name, test in tests.items()
        if all(isinstance(x, np.ndarray) and x.dtype.name in TYPES for side in test.data_sets[0] for x in side)
        and not re.search("decode_(bmp|jpeg2k|pnm|tiff|webp)", name)
    }
    results = run_in_node(ours, tmp_path, {name: (test.model, test.data_sets[0][0]) for name, test in tests.items()})

    def outputs(name):
        if isinstance(results[name], str):
            raise RuntimeError(results[name])
        yield [decoded(**output) for output in results[name]], tests[name].data_sets[0][1]

    failed = {}
    for name, test in tests.items():
        try:
            expectations.check(test, outputs(name), expectations.exception_for(f"node-{name}", False), RuntimeError)
        except (AssertionError, RuntimeError) as error:
            failed[name] = str(error)[:200]
    print(f"{len(tests) - len(failed)} of {len(tests)} do as they do natively")
    assert len(tests) > 1800
    assert not failed, json.dumps(failed, indent=0)
