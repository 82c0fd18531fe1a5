"""Writes the models of the C ABI's tests into a folder. They seed the fuzzer too."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

import onnx
from onnx import TensorProto, helper, numpy_helper


def parse(graph, opset=21, ir_version=10):
    imports = f'"": {opset}, "ai.onnx.ml": 3, "com.example": 1, "test.ops": 1'
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]>\n{graph}")


def affine():
    model = parse("""
        affine (float[batch, 3] x, float[1] bias) => (float[batch, 3] y, float[3] weights)
        <float[3] w = {1, 2, 3}, float[1] bias = {10}> {
            weights = Abs(w)
            scaled = Mul(x, weights)
            y = Add(scaled, bias)
        }""")
    model.producer_name = "the tests"
    model.domain = "org.example"
    model.doc_string = "y = x * w + bias"
    model.graph.doc_string = "one layer"
    model.model_version = 7
    helper.set_model_props(model, {"labels": "cat,dog", "rate": "16000"})
    model.graph.input[0].type.denotation = "TENSOR"
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    return model


def network():
    """Several kinds of step and of subgraph, and one weight that is large enough to get pages of its own."""
    model = parse("""
        network (float[batch, 3] x) => (float[batch, 4] y)
        <int64[4] image_shape = {-1, 8, 4, 4}, int64 turns = {2}, bool go = {1}, float zero = {0}> {
            wide = MatMul(x, expand)
            image = Reshape(wide, image_shape)
            features = Conv<pads = [1, 1, 1, 1]>(image, filters)
            active = Relu(features)
            pooled = GlobalAveragePool(active)
            flat = Flatten(pooled)
            scores = MatMul(flat, project)
            doubled = Loop(turns, go, scores) <body = body (int64 i, bool more, float[] a) => (bool next, float[] b) {
                next = Identity(more)
                b = Add(a, a)
            }>
            total = ReduceSum<keepdims = 0>(x)
            is_positive = Greater(total, zero)
            y = If(is_positive) <then_branch = yes () => (float[] p) { p = Softmax(doubled) },
                                 else_branch = no () => (float[] n) { n = Neg(doubled) }>
        }""")
    random = np.random.default_rng(0)
    for name, shape in {"expand": (3, 128), "filters": (1024, 8, 3, 3), "project": (1024, 4)}.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.03, shape).astype("f"), name))
    return model


def sparse():
    def value(name):
        return helper.make_sparse_tensor_value_info(name, TensorProto.FLOAT, [2, 3])

    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "sparse", [value("x")], [value("y")])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def clip():
    """CLIP's tokenizer from onnxruntime-extensions. It knows every byte, alone and at a word's end, and four merges."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [chr(code) for code in [*shown, *range(256, 512 - len(shown))]]
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "th", "the</w>", "ca", "cat</w>"]
    vocabulary = {token: index for index, token in enumerate([*tokens, "<|startoftext|>", "<|endoftext|>"])}
    model = parse("clip (string[n] x) => (int64[n, ?] y) { y, mask = ai.onnx.contrib.CLIPTokenizer(x) }")
    model.opset_import.append(helper.make_opsetid("ai.onnx.contrib", 1))
    attributes = {"vocab": json.dumps(vocabulary), "merges": "#version: 0.2\nt h\nth e</w>\nc a\nca t</w>\n"}
    model.graph.node[0].attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    return model


def unary(node, **versions):
    return parse(f"unary (float[2] x) => (float[2] y) {{ y = {node}(x) }}", **versions)


def models():
    return {
        "affine": affine(),
        "network": network(),
        "sparse": sparse(),
        "clip": clip(),
        "add": parse("add (float[n] a, float[m] b, float[1] unused) => (float[?] y) { y = Add(a, b) }"),
        "negate": parse("negate (float[m, n] x) => (float[m, n] y) { y = Neg(x) }"),
        "square": parse("square (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }"),
        "odd_attribute": unary("Relu<colour = 1>"),
        "scalar": parse("scalar (int64 rate) => (int64 y) { y = Neg(rate) }"),
        "strings": parse("strings (string[n] x) => (string[?] y) { y = Concat<axis = 0>(x, x) }"),
        "booleans": parse("booleans (bool[n] x) => (int32[n] y) { y = Cast<to = 6>(x) }"),
        "narrow": parse(
            """narrow (int4[n] x) => (int32[n] wide, uint2[n] low) {
                wide = Cast<to = 6>(x)
                size = Abs(wide)
                low = Cast<to = 25>(size)
            }""",
            opset=25,
            ir_version=13,
        ),
        "sequence": parse("""
            sequence (seq(float[length]) x) => (seq(float[length]) y) { y = SequenceErase(x) }"""),
        "optional": parse("""
            maybe (optional(float[2]) x) => (optional(float[2]) y, bool has) {
                y = Identity(x)
                has = OptionalHasElement(x)
            }"""),
        "maps": parse("""
            maps (map(string, float) x) => (seq(map(int64, float)) y) {
                row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
                y = ai.onnx.ml.ZipMap<classlabels_int64s = [5, 6]>(row)
            }"""),
        "count": parse("""
            count (int64 turns) => (int64 y) <bool go = {1}, int64 zero = {0}, int64 one = {1}> {
                y = Loop(turns, go, zero) <body = body (int64 i, bool more, int64 a) => (bool next, int64 b) {
                    next = Identity(more)
                    b = Add(a, one)
                }>
            }"""),
        "split": parse("""
            split (float[n, 3] x) => (float[n, 3] y) <float[1] two = {2}, float[1] one = {1}> {
                doubled = Mul(x, two)
                shifted = Add(doubled, one)
                active = Relu(shifted)
                negated = Neg(shifted)
                y = Mul(active, negated)
            }"""),
        "custom": parse("""
            custom (float[n, 3] x) => (float[n, 3] y) <float[1] bias = {10}> {
                plain = test.ops.Scale<factor = 2.0, offsets = [1, 2]>(x)
                biased = test.ops.Scale<factor = 2.0, offsets = [1, 2]>(x, bias)
                square = test.ops.Square(x)
                y = test.ops.Total(plain, biased, square)
            }"""),
        "custom_strings": parse("custom (string[n] x) => (string[n] y) { y = test.ops.Upper(x) }"),
        "custom_faulty": parse("custom (float[2] x) => (float[?] y) { y = test.ops.Faulty(x) }"),
        "custom_wrong_type": parse("custom (int32[2] x) => (float[2] y) { y = test.ops.Square(x) }"),
        "opset_too_new": unary("Relu", opset=99),
        "ir_too_new": unary("Relu", ir_version=99),
        "unknown_operator": unary("Nope", opset=17),
        "unknown_domain": unary("com.example.Nope"),
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in models().items():
        onnx.save(model, folder / f"{name}.onnx")
    for name in "affine", "network":
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = str(folder / f"{name}.ort"), 3
        onnxruntime.InferenceSession(folder / f"{name}.onnx", options)
    adapter = onnxruntime.AdapterFormat()
    adapter.set_parameters({"bias": onnxruntime.OrtValue.ortvalue_from_numpy(np.array([100], np.float32))})
    adapter.export_adapter(str(folder / "bias.onnx_adapter"))
    (folder / "empty.onnx").write_bytes(b"")
    (folder / "garbage.onnx").write_bytes(b"\xff" * 64)
