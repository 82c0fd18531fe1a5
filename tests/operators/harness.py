"""Compares single operators, on seeded random cases, with onnx's reference evaluator and with ONNX Runtime.

    @fuzz("Add", "Sub")
    def test_sums(draw):
        dtype = draw.dtype("T")
        return draw.case([draw.tensor(dtype, shape) for shape in draw.broadcastable(2)])

ferrule must agree, with optimisation on and off, with each oracle that can run a case. Where an oracle is known to be
wrong, the case says so with `distrust`. FERRULE_OPERATOR_CASES sets the cases for each operator, and
FERRULE_OPERATOR_SEED the first seed.
"""

import dataclasses
import functools
import os
import random
import warnings
import zlib

import ferrule
import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import onnx
from onnx import helper, numpy_helper

CASES = int(os.environ.get("FERRULE_OPERATOR_CASES", 25))
FIRST_SEED = int(os.environ.get("FERRULE_OPERATOR_SEED", 0))
NEWEST_OPSET = 29
HALVES = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))
# Relative and absolute. For halves it is two units in the last place; the others allow for a short chain of roundings.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2**-9, "bfloat16": 2**-6}
# By domain and operator.
DRAWERS = {}

onnxruntime.set_default_logger_severity(4)


@dataclasses.dataclass
class Case:
    op: str
    opset: int
    inputs: list  # arrays; None is an omitted input
    attributes: dict = dataclasses.field(default_factory=dict)
    outputs: int = 1
    domain: str = ""
    # The right outputs, in place of the reference evaluator's.
    expected: list | None = None
    # In place of TOLERANCES. With 0 the reference evaluator computes in the true types; otherwise halves are widened.
    tolerance: float | None = None
    distrusted: set = dataclasses.field(default_factory=set)

    def distrust(self, oracle, when=True):
        """Keeps the case from "reference" or "ort". Say why, and list a fault of ORT's in docs/differences.md."""
        assert oracle in ("reference", "ort")
        if when:
            self.distrusted.add(oracle)
        return self


def is_integer(dtype):
    return "int" in dtype.name


def is_float(dtype):
    return "float" in dtype.name


def ints(values, dtype=np.int64):
    return np.array(values, dtype)


@functools.cache
def _versions(op, domain):
    """The opsets at which the operator's schema changed, and the newest. Opset 7 stands for all before it."""
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if (s.name, s.domain) == (op, domain)]
    versions = {max(schema.since_version, 1 if domain else 7) for schema in schemas if not schema.deprecated}
    if not domain and not any(schema.deprecated for schema in schemas):
        versions.add(NEWEST_OPSET)
    return sorted(versions) or [1]


class Draw(random.Random):
    """The random choices for one case of one operator, at an opset that is chosen first."""

    def __init__(self, op, seed, domain=""):
        super().__init__(zlib.crc32(op.encode()) << 32 | seed)
        self.numpy = np.random.default_rng(self.getrandbits(64))
        self.op, self.domain = op, domain
        self.opset = self.choice(_versions(op, domain))

    @property
    def schema(self):
        return onnx.defs.get_schema(self.op, self.opset, self.domain)

    def chance(self, probability=0.5):
        return self.random() < probability

    def dtype(self, of=0, where=lambda dtype: True):
        """One that the schema allows for the input at this position, or for the type parameter of this name."""
        name = of if isinstance(of, str) else self.schema.inputs[of].type_str
        constraints = {c.type_param_str: c.allowed_type_strs for c in self.schema.type_constraints}
        names = sorted(text[7:-1].upper() for text in constraints.get(name, [name]) if text.startswith("tensor("))
        dtypes = [np.dtype(helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, text))) for text in names]
        dtypes = list(filter(where, dtypes))
        # Tuned kernels are mostly for float32.
        return np.dtype(np.float32) if np.float32 in dtypes and self.chance(0.25) else self.choice(dtypes)

    def size(self, empty=True):
        return 0 if empty and self.chance(0.04) else self.choice([1, 1, 2, 2, 3, 3, 4, 5, 7])

    def shape(self, least_rank=0, most_rank=4, empty=True):
        """Now and then one axis is longer than a few vectors."""
        shape = [self.size(empty) for _ in range(self.randint(least_rank, most_rank))]
        if shape and self.chance(0.15):
            shape[self.randrange(len(shape))] = self.randint(15, 70)
        return shape

    def broadcast_to(self, shape):
        """A shape that broadcasts to `shape`."""
        first = self.randint(0, len(shape)) if self.chance(0.4) else 0
        return [1 if self.chance(0.25) else size for size in shape[first:]]

    def broadcastable(self, count):
        shape = self.shape()
        return [self.broadcast_to(shape) for _ in range(count)]

    def axis(self, rank):
        """Negative ones came with opset 11."""
        return self.axes(rank, 1, 1)[0]

    def axes(self, rank, least=0, most=None):
        chosen = self.sample(range(rank), self.randint(least, rank if most is None else most))
        return [axis - rank if (self.opset >= 11 or self.domain) and self.chance(0.4) else axis for axis in chosen]

    def tensor(self, dtype, shape, low=-4, high=4, extremes=False):
        """Values in [low, high]. With `extremes` a fifth are NaN, infinite, zero or at an integer type's ends."""
        dtype = np.dtype(dtype)
        if dtype.kind == "O":
            return np.array(self.numpy.choice(["", "a", "b", "é", "more than a short string holds"], shape), object)
        if dtype.kind == "b":
            return np.array(self.numpy.random(shape) < 0.5)
        if dtype.kind == "c":
            return np.array(self.numpy.integers(-2, 3, shape) + 1j * self.numpy.integers(-2, 3, shape), dtype)
        if is_integer(dtype):
            least, most = int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max)
            values = self.numpy.integers(max(int(np.ceil(low)), least), min(int(high), most) + 1, shape)
            rare = [least, least + 1, most - 1, most]
        else:
            values = self.numpy.uniform(low, high, shape)
            values = abs(values) if dtype.name == "float8_e8m0fnu" else values
            rare = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1]
        with np.errstate(over="ignore"):
            values = np.array(values).astype(dtype)
        if extremes:
            chosen = self.numpy.choice(np.array(rare, dtype), shape)
            values = np.where(self.numpy.random(shape) < 0.2, chosen, values).astype(dtype)
        return values

    def optional(self, **attributes):
        """Some of those attributes that the schema has at this opset."""
        return {
            name: value for name, value in attributes.items() if name in self.schema.attributes and self.chance(0.7)
        }

    def case(self, inputs, attributes=None, **details):
        return Case(self.op, self.opset, list(inputs), attributes or {}, domain=self.domain, **details)


def make_model(case, draw=None):
    """Gives the model and its feed. With `draw`, some inputs become constants and some sizes symbolic."""
    names = ["" if value is None else f"x{index}" for index, value in enumerate(case.inputs)]
    while names and not names[-1]:
        names.pop()
    outputs = [f"y{index}" for index in range(case.outputs)]
    node = helper.make_node(case.op, names, outputs, domain=case.domain)
    for name, value in case.attributes.items():
        kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
        node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    graph = helper.make_graph([node], case.op, [], [helper.make_empty_tensor_value_info(name) for name in outputs])
    feed = {}
    for index, (name, value) in enumerate(zip(names, case.inputs, strict=False)):
        if value is None:
            continue
        if draw and draw.chance(0.5 if index else 0.1):
            graph.initializer.append(numpy_helper.from_array(value, name))
            continue
        shape = [None if draw and draw.chance(0.3) else size for size in value.shape]
        graph.input.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape))
        feed[name] = value
    opsets = {"": 21, case.domain: case.opset}
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*item) for item in opsets.items()])
    model.ir_version = max(helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True), 7)
    return model, feed


def run_ferrule(case, optimize=False, draw=None):
    model, feed = make_model(case, draw)
    # The optimiser folds these from what the operator's rule claims, which puts the rule to the test.
    for name in [output.name for output in model.graph.output]:
        model.graph.node.append(helper.make_node("Shape", [name], [f"{name}_shape"]))
        model.graph.output.append(helper.make_empty_tensor_value_info(f"{name}_shape"))
    options = ferrule.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimize:
        options.add_session_config_entry("ferrule.plain", "1")
    results = ferrule.InferenceSession(model.SerializeToString(), options).run(None, feed)
    outputs, shapes = results[: case.outputs], results[case.outputs :]
    assert [list(output.shape) for output in outputs] == [shape.tolist() for shape in shapes], f"the rule gave {shapes}"
    return outputs


def run_reference(case):
    def widened(value):
        return value.astype(np.float32) if value is not None and value.dtype in HALVES else value

    inputs = case.inputs if case.tolerance == 0 else list(map(widened, case.inputs))
    model, feed = make_model(dataclasses.replace(case, inputs=inputs))
    outputs = [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feed)]
    # The evaluator is careless with types, so they come from the schema.
    inferred = onnx.shape_inference.infer_shapes(make_model(case)[0]).graph.output
    numbers = [info.type.tensor_type.elem_type for info in inferred]
    return [y.astype(helper.tensor_dtype_to_np_dtype(n)) if n else y for y, n in zip(outputs, numbers, strict=True)]


def run_ort(case):
    model, feed = make_model(case)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    # Its Python API has no type for the narrow floats, and gives their bits.
    inferred = onnx.shape_inference.infer_shapes(model).graph.output
    dtypes = [helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type or 2) for info in inferred]
    return [y.view(dtype) if y.dtype == np.uint8 else y for y, dtype in zip(outputs, dtypes, strict=True)]


def assert_close(found, expected, tolerance=None):
    kinds = [f"{array.dtype}{list(array.shape)}" for array in (found, expected)]
    assert kinds[0] == kinds[1], "found {}, expected {}".format(*kinds)
    if is_float(expected.dtype):
        tolerance = TOLERANCES.get(expected.dtype.name, 0) if tolerance is None else tolerance
        with np.errstate(invalid="ignore"):
            found, expected = found.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(found, expected)


def _answers(case):
    answers = {} if case.expected is None else {"the expected value": list(map(np.asarray, case.expected))}
    for oracle, run in {"reference": run_reference, "ort": run_ort}.items():
        if oracle in case.distrusted or (oracle == "reference" and case.expected is not None):
            continue
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                answers[oracle] = run(case)
        except Exception:
            continue  # It lacks this type, opset or corner. `fuzz` checks that few cases go without any oracle.
    return answers


def check(case, draw=None):
    """Tells whether any oracle could run the case. ferrule must run it either way."""
    answers = _answers(case)
    for optimize in (False, True):
        outputs = run_ferrule(case, optimize, draw)
        for oracle, answer in answers.items():
            for index, pair in enumerate(zip(outputs, answer, strict=True)):
                try:
                    assert_close(*pair, case.tolerance)
                except AssertionError as error:
                    raise AssertionError(f"output {index} differs from {oracle} ({optimize=}): {error}") from None
    return bool(answers)


def draws(*ops, domain=""):
    """Offers a function from a Draw to a Case to the graph fuzzer in tests/fuzz."""

    def decorate(generate):
        for op in ops:
            DRAWERS.setdefault((domain, op), []).append(generate)
        return generate

    return decorate


def fuzz(*ops, domain="", cases=CASES):
    """The same, and turns the function into a test of each operator."""

    def decorate(generate):
        draws(*ops, domain=domain)(generate)

        @pytest.mark.parametrize("op", ops)
        def test(op):
            judged = 0
            for seed in range(FIRST_SEED, FIRST_SEED + cases):
                draw = Draw(op, seed, domain)
                case = generate(draw)
                try:
                    judged += check(case, draw)
                except (AssertionError, ferrule.errors.Error) as error:
                    with np.printoptions(threshold=40):
                        pytest.fail(f"seed {seed}: {error}\n{case}", pytrace=False)
            assert judged >= 0.75 * cases, "too few cases had an oracle"

        return test

    return decorate
