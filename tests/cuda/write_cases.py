"""Writes the models that the tests of the CUDA backend run, so that the tests themselves need only NumPy.

It keeps those of ONNX's node tests, and of the random cases of tests/operators, that the backend takes a node of. So it
needs a GPU, or the stand-in.
"""

import importlib
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS / name) for name in ("..", "conformance", "operators", "fuzz")]

import expectations  # noqa: E402
import ferrule  # noqa: E402
import harness  # noqa: E402
import numpy as np  # noqa: E402
import onnx_tests  # noqa: E402
from on_gpu import CASES, CUDA, providers_of, session  # noqa: E402

import onnx  # noqa: E402
from bench.recipes.decoders import Decoder, write_decoder  # noqa: E402

RANDOM = np.random.default_rng(0)


def save(group, name, case):
    (CASES / group).mkdir(parents=True, exist_ok=True)
    (CASES / group / name).write_bytes(pickle.dumps(case))


def is_taken(model):
    try:
        ferrule.InferenceSession(model)
    except ferrule.errors.Error:
        return False
    return CUDA in providers_of(session(model))


def with_constants(model, feed):
    """Products are taken where their weights are constants, so all inputs but the first become those."""
    proto = onnx.load_from_string(model)
    first, *rest = feed
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(feed[name], name) for name in rest)
    del proto.graph.input[1:]
    proto.ir_version = max(proto.ir_version, 4)
    return proto.SerializeToString(), {first: feed[first]}


def write_node_tests():
    for name, path in onnx_tests.suite("node").items():
        test = onnx_tests.load(path)
        inputs, expected = test.data_sets[0]
        if expectations.exception_for(f"node-{name}", True) or not all(
            isinstance(x, np.ndarray) for x in inputs + expected
        ):
            continue
        feed = {info.name: x for info, x in zip(onnx.load_from_string(test.model).graph.input, inputs, strict=True)}
        forms = [(test.model, feed), *([with_constants(test.model, feed)] if len(feed) > 1 else [])]
        if taken := [form for form in forms if is_taken(form[0])]:
            save("node", name, (taken, expected, test.rtol, test.atol))


def write_operator_cases():
    for path in [*(TESTS / "operators").glob("test_*.py"), TESTS / "fuzz" / "drawers.py"]:
        importlib.import_module(path.stem)
    for (domain, op), drawers in harness.DRAWERS.items():
        taken = []
        for seed in range(harness.FIRST_SEED, harness.FIRST_SEED + harness.CASES):
            draw = harness.Draw(op, seed, domain)
            case = drawers[seed % len(drawers)](draw)
            if op.startswith("Random") or not all(x is None or isinstance(x, np.ndarray) for x in case.inputs):
                continue
            model, feed = harness.make_model(case, draw)
            if is_taken(model.SerializeToString()):
                taken.append((seed, model.SerializeToString(), feed, case.tolerance))
        if taken:
            save("operator", f"{domain}.{op}".strip("."), taken)


def save_text_model(name, text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    for key, shape in weights.items():
        values = RANDOM.standard_normal(shape) / np.sqrt(np.prod(shape) / shape[0 if len(shape) == 4 else -1])
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), key))
    save("model", name, model.SerializeToString())


def write_vision_transformer():
    weights = {"patches": (64, 3, 8, 8), "token": (1, 1, 64), "places": (1, 17, 64), "classes": (64, 10)}
    body = ""
    for i in range(2):
        weights |= {
            f"gain{i}": (64,),
            f"qkv{i}": (64, 192),
            f"out{i}": (64, 64),
            f"up{i}": (64, 256),
            f"down{i}": (256, 64),
        }
        body += f"""
            n{i} = LayerNormalization(x{i}, gain{i}) all{i} = MatMul(n{i}, qkv{i}) cut{i} = Reshape(all{i}, heads)
            by_head{i} = Transpose<perm=[0, 2, 1, 3]>(cut{i})
            q{i}, k{i}, v{i} = Split<axis=1, num_outputs=3>(by_head{i})
            kt{i} = Transpose<perm=[0, 1, 3, 2]>(k{i}) s{i} = MatMul(q{i}, kt{i}) scaled{i} = Mul(s{i}, quarter)
            p{i} = Softmax(scaled{i}) a{i} = MatMul(p{i}, v{i}) at{i} = Transpose<perm=[0, 2, 1, 3]>(a{i})
            joined{i} = Reshape(at{i}, rows) o{i} = MatMul(joined{i}, out{i}) r{i} = Add(x{i}, o{i})
            m{i} = LayerNormalization(r{i}, gain{i}) u{i} = MatMul(m{i}, up{i}) g{i} = Gelu(u{i})
            d{i} = MatMul(g{i}, down{i}) x{i + 1} = Add(r{i}, d{i})"""
    text = f"""vit (float[1, 3, 32, 32] image) => (float[1, 10] y)
        <int64[3] flat = {{0, 64, -1}}, int64[4] heads = {{0, 0, 12, 16}},
         int64[3] rows = {{0, 0, 64}}, float quarter = {{0.25}}, int64 zero = {{0}}> {{
        c = Conv<strides=[8, 8]>(image, patches) f = Reshape(c, flat) t = Transpose<perm=[0, 2, 1]>(f)
        tokens = Concat<axis=1>(token, t) x0 = Add(tokens, places) {body}
        first = Gather<axis=1>(x2, zero) y = MatMul(first, classes) }}"""
    save_text_model("vit", text, **weights)


def write_models():
    write_vision_transformer()
    with tempfile.TemporaryDirectory() as folder:
        write_decoder(Decoder(), "4bit", Path(folder) / "decoder")
        save("model", "decoder", onnx.load(Path(folder) / "decoder" / "model.onnx").SerializeToString())
    save_text_model("lookup", "g (int64[n] i) => (float[n, 4] y) { [words] y = Gather(table, i) }", table=(5, 4))
    save_text_model("layer", "g (float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w) y = Tanh(h) }", w=(64, 64))
    save_text_model("quotient", "g (int32[n] a, int32[n] b) => (int32[n] y) { y = Div(a, b) }")
    save_text_model(
        "outer",
        "g (float[n, 1] a, float[m] b) => (float y) { p = MatMul(a, r) r2 = Mul(p, b) y = ReduceSum<keepdims=0>(r2) }",
        r=(1, 1),
    )
    save_text_model("bytes", "g (float[n] x) => (uint8[n] a, int8[n] b) { a = Cast<to=2>(x) b = Cast<to=3>(x) }")
    mixed = "g (float[n, 8] x) => (float[n, 8] y) <int64 one = {1}> { a = Exp(x) b = CumSum(a, one) y = Log(b) }"
    save_text_model("mixed", mixed)


if __name__ == "__main__":
    shutil.rmtree(CASES, ignore_errors=True)
    ferrule.set_default_logger_severity(3)
    write_models()
    write_node_tests()
    write_operator_cases()
