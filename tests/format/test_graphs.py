"""Names, scopes, order, functions and old opsets; and that saving keeps all of it."""

import ferrule
import numpy as np
import onnxruntime
import pytest
from format_helpers import X, load, parse, refusal, run

import onnx
from onnx import helper

SIGNATURE = "g (float[3] x) => (float[3] y)"
FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]>'
TRUE = "c = Constant<value = bool {1}>()"

VALID = {
    "unsorted": (f"{SIGNATURE} {{ y = Add(b, a) b = Neg(a) a = Abs(x) }}", [[0, 0, 0]]),
    "capture of a later node": (
        f"""{SIGNATURE} {{
            y = If(c) <then_branch = t () => (float[3] r) {{ r = Neg(a) }}, else_branch = e () => (float[3] a) {{}}>
            a = Abs(x) s = ReduceSum<keepdims = 0>(x) c = Cast<to = 9>(s) }}""",
        [[-1, -2, -3]],
    ),
    "shadowing": (
        f"""{SIGNATURE} <int64 n = {{2}}, float w = {{100}}> {{ t = Mul(x, w) y = Loop(n, "", t) <body =
            b (int64 i, bool go, float[3] x) => (bool go, float[3] t) <float w = {{1}}> {{ t = Add(x, w) }}> }}""",
        [[102, -198, 302]],
    ),
    "outputs without nodes": (
        """g (float[3] x) => (float[3] x, float w, float[3] y, float[3] y, float[3] z) <float w = {5}> {
            y = Neg(x) z = Identity(y) }""",
        [X.tolist(), 5, [-1, 2, -3], [-1, 2, -3], [-1, 2, -3]],
    ),
    "constants": (
        """g () => (int64 a, float[2] b, string[1] c) {
            a = Constant<value_int = 0>() b = Constant<value_floats = [1.0, 2.0]>()
            c = Constant<value_strings = ["é"]>() }""",
        [0, [1, 2], ["é"]],
    ),
    "unnamed outputs": ('g (float[3] x) => (float[1] y) { y, "", "" = Split<num_outputs = 3>(x) }', [[1]]),
    "default": ("g (float[3] x, float w) => (float[3] y) <float w = {2}> { y = Mul(x, w) }", [[2, -4, 6]]),
    "function attributes": (
        f"""g (float[3] x) => (float[3] a, float[3] b, float[3] c) {{
                a = local.Outer<slope = 0.25>(x) b = local.Outer(x) c = local.Leak(x) }}
            {FUNCTION} Outer <slope> (x) => (y) {{ y = local.Leak<rate: float = @slope>(x) }}
            {FUNCTION} Leak <rate: float = 0.5> (x) => (y) {{ y = LeakyRelu<alpha: float = @rate>(x) }}""",
        [[1, -0.5, 3], [1, -1, 3], [1, -1, 3]],
    ),
    "function with omitted values": (
        f"""{SIGNATURE} {{ "", y = local.F(x) }}
            {FUNCTION} F (x, low) => (y, z) {{ z = Clip(y, low) y = Neg(x) }}""",
        [[-1, 2, -3]],
    ),
    "function with a subgraph": (
        f"""{SIGNATURE} {{ r = local.F<k = 2.0>(x) y = local.F<k = 3.0>(r) }}
            {FUNCTION} F <k> (v) => (y) {{ {TRUE} y = If(c) <
                then_branch = t () => (float[3] r) {{ k = Constant<value_float: float = @k>() r = Mul(v, k) }},
                else_branch = e () => (float[3] r) {{ r = Neg(v) }}> }}""",
        [[6, -12, 18]],
    ),
    "overloads": (
        f"""{SIGNATURE} {{ a = local.F:minus(x) y = local.F(a) }}
            {FUNCTION} F (x) => (y) {{ y = Relu(x) }}
            <domain: "local", overload: "minus", opset_import: ["": 21]> F (x) => (y) {{ y = Neg(x) }}""",
        [[0, 2, 0]],
    ),
}


@pytest.mark.parametrize("name", VALID)
@pytest.mark.parametrize("level, plain", [("ORT_ENABLE_ALL", "1"), ("ORT_DISABLE_ALL", "0"), ("ORT_ENABLE_ALL", "0")])
def test_valid_graphs_run_and_save(name, level, plain, tmp_path):
    text, expected = VALID[name]
    assert run(parse(text)) == expected
    options = ferrule.SessionOptions()
    options.graph_optimization_level = getattr(ferrule.GraphOptimizationLevel, level)
    options.add_session_config_entry("ferrule.plain", plain)
    options.optimized_model_filepath = path = str(tmp_path / "saved.onnx")
    feed = {node.name: X for node in load(parse(text), options).get_inputs()}
    onnx.checker.check_model(path, full_check=True)
    assert run(path) == expected
    assert [output.tolist() for output in onnxruntime.InferenceSession(path).run(None, feed)] == expected


BRANCH = "b () => (float[3] r) { r = Neg(x) }"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{ y = Neg(a) a = Neg(y) }", "cycle"),
        (f"{{ {TRUE} y = If(c) <then_branch = t () => (float[3] y) {{}}, else_branch = {BRANCH}> }}", "cycle"),
        ("{ y = Neg(x) y = Abs(x) }", "'y' is defined twice"),
        ("{ y = Neg(x) x = Abs(y) }", "'x' is defined twice"),
        ("<float w = {1}, float w = {2}> { y = Add(x, w) }", "two different initializers"),
        ("{ y = Neg(ghost) }", "Neg node with output 'y': 'ghost' is not"),
        ("{ z = Neg(x) }", "output of the graph: 'y' is not"),
        (f"{{ {TRUE} z = If(c) <then_branch = {BRANCH}, else_branch = {BRANCH}> y = Neg(r) }}", "'r' is not"),
        (f"{{ {TRUE} y = If(c) <then_branch = {BRANCH}> }}", "'else_branch' is missing"),
        (f"{{ {TRUE} y, z = If(c) <then_branch = {BRANCH}, else_branch = {BRANCH}> }}", "2 outputs, found 0 and 1"),
        (f'{{ y = Loop("", "", x) <body = {BRANCH}> }}', "body must have 3 inputs and 2 outputs"),
        (f"{{ y = Neg(x) <body = {BRANCH}> }}", "takes no graph attribute"),
        ("{ y = Add(x) }", "expected 2 inputs, found 1"),
        ("{ y = Constant() }", "one attribute"),
        ("{ y = Elu<alpha = 1.0, alpha = 2.0>(x) }", "given twice"),
        ("{ y = Elu<alpha: float = @a>(x) }", "outside any function"),
        ("{ y = ferrule.ScanOutput(x) }", "ferrule:ScanOutput is not a registered"),
        (f"{{ y = local.F(x) }} {FUNCTION} F (x) => (y) {{ y = local.F(x) }}", "'F' calls itself"),
        (f"{{ y = local.F(x, x) }} {FUNCTION} F (x) => (y) {{ y = Neg(x) }}", "at most 1 inputs"),
        (f"{{ y, z = local.F(x) }} {FUNCTION} F (x) => (y) {{ y = Neg(x) }}", "at most 1 outputs"),
        (f"{{ y = local.F(x) }} {FUNCTION} F (v) => (y) {{ y = Neg(x) }}", "'x' is not"),
    ],
    ids=lambda value: value if "{" not in value else "",
)
def test_invalid_graphs(text, message):
    assert message in refusal(parse(SIGNATURE + text))


def test_all_unknown_operators_are_listed():
    text = refusal(
        parse(f"""{SIGNATURE} {{ a = Nope(x) b = Nope(a) {TRUE} d = local.F(b) y = If(c) <
                    then_branch = t () => (float[3] r) {{ r = acme.Magic(x) }}, else_branch = {BRANCH}> }}
                  {FUNCTION} F (x) => (y) {{ y = Hidden(x) }}
                  {FUNCTION} Uncalled (x) => (y) {{ y = Harmless(x) }}""")
    )
    assert "No Op registered for Nope with domain_version of 21 (2 nodes)" in text
    assert "acme:Magic is not a registered function/op (1 node)" in text
    assert "Hidden" in text
    assert "Harmless" not in text


def test_a_function_keeps_its_own_opset():
    text = """g (float[3] x) => (float[1, 3] y) { y = local.F(x) }
              <domain: "local", opset_import: ["": 11]> F (x) => (y) { y = Unsqueeze<axes = [0]>(x) }"""
    assert run(parse(text)) == [[X.tolist()]]


def chain_of_functions(count, calls):
    functions = [f"{FUNCTION} F{count} (x) => (y) {{ y = Neg(x) }}"]
    for n in range(count):
        nodes = " ".join(f"v{call + 1} = local.F{n + 1}(v{call})" for call in range(calls))
        functions.append(f"{FUNCTION} F{n} (v0) => (v{calls}) {{ {nodes} }}")
    return parse(f"{SIGNATURE} {{ y = local.F0(x) }}" + " ".join(functions))


def test_limits():
    assert run(chain_of_functions(30, 1)) == [(-X).tolist()]
    assert "nested deeper than the limit" in refusal(chain_of_functions(1000, 1))
    assert "more nodes than the limit" in refusal(chain_of_functions(30, 8))
    model = parse(SIGNATURE + "{ y = Neg(x) }")
    inner = model.graph.input[0].type
    for _ in range(20):
        inner = inner.sequence_type.elem_type
    inner.tensor_type.elem_type = 1
    assert "types are nested deeper" in refusal(model)


def test_a_long_chain_in_reverse_order():
    count = 50_000
    model = parse(f"g (float[3] x) => (float[3] v{count}) {{ v0 = Abs(x) }}")
    model.graph.node.extend(helper.make_node("Neg", [f"v{n}"], [f"v{n + 1}"]) for n in reversed(range(count)))
    assert run(model) == [[1, 2, 3]]


def test_the_standard_domain_has_two_names():
    model = parse(SIGNATURE + "{ y = Neg(x) }")
    model.graph.node[0].domain = "ai.onnx"
    assert run(model) == [(-X).tolist()]


def test_initializers_are_defaults_since_ir_version_4():
    text, _ = VALID["default"]
    assert run(parse(text), w=np.float32(3)) == [[3, -6, 9]]
    assert load(parse(text, 8, 3)).get_overridable_initializers() == []
    assert "declared as float32[2]" in refusal(parse(text.replace("float w)", "float[2] w)")))


def test_declared_inner_shapes_are_ignored():
    text = """g (float[3] x) => (int64[1] y) <int64 n = {1}, float[9] t> { t = Neg(x) u = Loop(n, "", t) <body =
              b (int64 i, bool go, float[7] v) => (bool go, float[8] w) { w = Neg(v) }> y = Shape(u) }"""
    assert run(parse(text)) == [[3]]


def test_old_opsets(tmp_path):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    signature = "g (float[2, 3, 4] x, float[3] b) => (float[A, B, C] y)"
    model = parse(signature + "{ y = Sub<broadcast = 1, axis = 1>(x, b) }", 6, 3)
    options = ferrule.SessionOptions()
    options.optimized_model_filepath = path = str(tmp_path / "saved.onnx")
    load(model, options)
    onnx.checker.check_model(path, full_check=True)
    assert run(model, x=x, b=X) == run(path, x=x, b=X) == [(x - X[:, None]).tolist()]
    assert run(parse(signature + "{ y = Reshape<shape = [4, 0, -1]>(x) }", 4, 3), x=x, b=X) == [
        x.reshape(4, 3, 2).tolist()
    ]
    assert "too old" in refusal(parse(signature + "{ y = Upsample<height_scale = 2.0, width_scale = 2.0>(x) }", 6, 3))
