"""Grows a valid graph from a seed, one operator of the table at a time.

A drawer gives each operator's attributes and inputs. Where an earlier result fits an input, it takes that input's
place, and the plain path decides whether the node is still valid.
"""

import functools
import math
import random
import re
import warnings
from typing import Any

import numpy as np
from drawers import DRAWERS, Case, Draw, opsets_of
from graph_builder import GraphBuilder, element_type, make_node, subgraph
from runner_process import Operator, RunnerProcess

import onnx
from onnx import helper, numpy_helper

# Rewrites look for these next to other operators, so they are drawn more often than the rest.
NEIGHBOURS = """Add Add Sub Mul Mul Div Pow Relu Clip Sigmoid Tanh Transpose Transpose Reshape Squeeze Unsqueeze Slice
Concat Split Gather Expand Pad Cast Where Softmax ReduceMean ReduceSum BatchNormalization MatMul Conv Resize
QuantizeLinear DequantizeLinear Shape""".split()  # noqa: SIM905
LARGEST_RESULT = 20_000


class DrawAfter(Draw):
    """Prefers the type and the shape of an earlier result, so that the case can take it as an input."""

    def __init__(self, operator: Operator, seed: int, opset: int, earlier: Any):
        super().__init__(operator.name, seed, operator.domain)
        self.opset = opset
        is_tensor = isinstance(earlier, np.ndarray)
        self.wanted_dtype, self.wanted_shape = (earlier.dtype, list(earlier.shape)) if is_tensor else (None, None)

    def dtype(self, of=0, where=lambda dtype: True):
        if self.wanted_dtype is not None:
            wanted, self.wanted_dtype = self.wanted_dtype, None
            try:
                return super().dtype(of, lambda dtype: dtype == wanted and where(dtype))
            except IndexError:
                pass  # The operator does not take that type.
        return super().dtype(of, where)

    def shape(self, least_rank=0, most_rank=4, empty=True):
        wanted, self.wanted_shape = self.wanted_shape, None
        if wanted is not None and least_rank <= len(wanted) <= most_rank and (empty or 0 not in wanted):
            return wanted
        return super().shape(least_rank, most_rank, empty)

    def broadcastable(self, count):
        shape = self.shape()
        return self.sample([shape] + [self.broadcast_to(shape) for _ in range(count - 1)], count)


def constant_inputs(case: Case) -> range:
    """A convolution of blocked channels has its weights reordered as the model loads."""
    return range(1, len(case.inputs)) if case.domain == "com.microsoft.nchwc" and case.op == "Conv" else range(0)


class GraphGenerator:
    """`model` and `feeds` are the result. Seeds take the operators in turn, so any long enough run reaches them all."""

    def __init__(self, seed: int, table: list[Operator], runner: RunnerProcess):
        self.rng, self.numpy, self.runner = random.Random(seed), np.random.default_rng(seed), runner
        self.operators: list[Operator] = []
        own = table[seed % len(table)]
        opsets = {"": self.rng.choice([13, 17, 21, 29]), own.domain: self.rng.choice(opsets_of(own))}
        self.builder = GraphBuilder(self.rng, opsets)
        if self.chance(0.3):
            self.start_from_recipe(seed, own)
        others = [operator for operator in table if self.opset_for(operator)]
        neighbours = [o for name in NEIGHBOURS for o in others if (o.domain, o.name) == ("", name)]
        chosen = [self.rng.choice(self.rng.choice([others, neighbours])) for _ in range(self.rng.randint(0, 4))]
        chosen.insert(0 if self.chance(0.7) else self.rng.randint(0, len(chosen)), own)
        for operator in chosen:
            any(self.try_to_add(operator, follows=attempt < 3) for attempt in range(8 if operator is own else 2))
        self.expose_results()
        self.model, self.feeds = self.builder.model(), self.draw_feeds()

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def opset_for(self, operator: Operator) -> int | None:
        known, given = opsets_of(operator), self.builder.opsets.get(operator.domain)
        if given is None:
            return self.rng.choice(known)
        return given if min(known) <= given <= max(known) else None

    def start_from_recipe(self, seed: int, own: Operator) -> None:
        """Recipes spell out what the optimiser fuses. Here some of their constants are fed or computed instead."""
        model = self.runner.recipe(seed)
        builder = GraphBuilder(self.rng, {entry.domain: entry.version for entry in model.opset_import})
        if not min(opsets_of(own)) <= builder.opsets.get(own.domain, max(opsets_of(own))) <= max(opsets_of(own)):
            return
        builder.names = (f"added_{name}" for name in builder.names)
        sizes = {}
        for info in model.graph.input:
            tensor = info.type.tensor_type
            # A free size's name starts with its largest value.
            for dim in filter(lambda dim: dim.dim_param, tensor.shape.dim):
                sizes.setdefault(dim.dim_param, max(1, int(dim.dim_param.split()[0]) - 1))
            shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            values = self.numpy.uniform(-2, 2, shape) if dtype.kind == "f" else self.numpy.integers(0, 3, shape)
            builder.feed[info.name] = np.array(values).astype(dtype)
            builder.graph.input.append(info)
        for constant in model.graph.initializer:
            if self.chance(0.1):
                source = builder.provide(np.array(numpy_helper.to_array(constant)), 0)
                builder.graph.node.append(make_node("Identity", [source], [constant.name]))
            else:
                builder.graph.initializer.append(constant)
        builder.graph.node.extend(model.graph.node)
        for info in model.graph.output:
            builder.expose(info.name)
        if values := self.runner.evaluate(builder.model(), builder.feed):
            builder.results = {info.name: value for info, value in zip(model.graph.output, values, strict=True)}
            del builder.graph.output[:]
            self.builder = builder

    def try_to_add(self, operator: Operator, follows: bool) -> bool:
        builder, opset = self.builder, self.opset_for(operator)
        usable = [name for name, value in builder.results.items() if value is not None]
        earlier = (usable[-1] if self.chance(0.7) else self.rng.choice(usable)) if usable and follows else None
        case = self.draw_case(operator, opset, builder.results.get(earlier)) if opset else None
        if case is None:
            return False
        makers = self.connect(case, earlier) if earlier else {}
        makers |= {index: functools.partial(builder.constant, case.inputs[index]) for index in constant_inputs(case)}
        values = self.evaluate_alone(case, opset)
        if values is None or any(isinstance(value, np.ndarray) and value.size > LARGEST_RESULT for value in values):
            return False
        builder.opsets[operator.domain] = opset
        inputs = [
            "" if value is None else makers[index]() if index in makers else builder.provide(value, 0.6 * bool(index))
            for index, value in enumerate(case.inputs)
        ]
        outputs = [next(builder.names) for _ in values]
        node = make_node(case.op, inputs, outputs, case.attributes, case.domain)
        builder.graph.node.append(self.maybe_nested(node, values))
        self.operators.append(operator)
        # Dropout draws only if it has a training_mode.
        if len(inputs) > 2 if case.op == "Dropout" else operator.is_random:
            # Each session draws other numbers, so only the shapes can be compared.
            builder.expose(builder.add("Shape", outputs[0]))
        else:
            builder.results |= zip(outputs, values, strict=True)
        return True

    def draw_case(self, operator: Operator, opset: int, earlier: Any) -> Case | None:
        drawer = self.rng.choice(DRAWERS[operator.domain, operator.name])
        draw = DrawAfter(operator, self.rng.getrandbits(32), opset, earlier)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                case = drawer(draw)
        except Exception:
            return (
                None  # Drawers also work out the expected values, which may fail on a shape that they did not choose.
            )
        case.inputs = [np.asarray(value) if isinstance(value, np.generic) else value for value in case.inputs]
        while case.inputs and case.inputs[-1] is None:
            case.inputs.pop()
        if case.attributes and self.chance(0.1):
            self.disturb(case.attributes)
        if operator.attributes and self.chance(0.2):
            case.attributes |= self.draw_declared(self.rng.choice(operator.attributes))
        return case

    def draw_declared(self, declaration: str) -> dict[str, Any]:
        """A value for an attribute of the table, such as "mode:avg|max" or "keepdims:flag=1@12+"."""
        name, kind = re.match(r"(\w+):([\w|]+)", declaration).groups()
        values = {"flag": [0, 1], "int": [-1, 0, 1, 2, 3], "float": [0.25, 1.0, 2.0], "dtype": [1, 6, 10, 11]}
        choices = kind.split("|") if "|" in kind else values.get(kind)
        return {name: self.rng.choice(choices)} if choices else {}

    def disturb(self, attributes: dict[str, Any]) -> None:
        """Reaches defaults and values that no drawer thought of."""
        name = self.rng.choice(sorted(attributes))
        value = attributes.pop(name)
        if isinstance(value, int) and self.chance(0.6):
            attributes[name] = value + self.rng.choice([-1, 1])
        elif isinstance(value, float) and self.chance(0.6):
            attributes[name] = self.rng.choice([0.0, -value, 1.0])
        elif isinstance(value, list) and value and isinstance(value[0], int) and self.chance(0.6):
            attributes[name] = [item + self.rng.choice([-1, 0, 0, 1, 2]) for item in value]

    def connect(self, case: Case, earlier: str) -> dict[int, Any]:
        """Puts the earlier result among the case's inputs. Gives, by position, what adds the nodes for that."""
        builder, value = self.builder, self.builder.results[earlier]

        def fits(given):
            if isinstance(value, list):
                return isinstance(given, list)
            return isinstance(given, np.ndarray) and (given.dtype, given.shape) == (value.dtype, value.shape)

        if places := [index for index, given in enumerate(case.inputs) if fits(given)]:
            places = places if self.chance(0.15) else [self.rng.choice(places)]
            for index in places:
                case.inputs[index] = value
            return dict.fromkeys(places, lambda: earlier)
        wanted = case.inputs[0] if case.inputs else None
        if not (isinstance(wanted, np.ndarray) and isinstance(value, np.ndarray) and value.size):
            return {}
        if wanted.dtype != value.dtype and not wanted.dtype.kind == value.dtype.kind == "f":
            return {}
        if (wanted.dtype, wanted.ndim) == (value.dtype, value.ndim) and self.chance(0.4):
            case.inputs[0] = value
            return {0: lambda: earlier}
        picks = self.numpy.integers(0, value.size, wanted.shape)
        with np.errstate(over="ignore"):
            case.inputs[0] = np.array(value.ravel()[picks]).astype(wanted.dtype)

        def pick_elements():
            name = builder.add(
                "Gather", builder.add("Reshape", earlier, builder.integers([-1])), builder.integers(picks)
            )
            return name if wanted.dtype == value.dtype else builder.add("Cast", name, to=element_type(wanted))

        return {0: pick_elements}

    def evaluate_alone(self, case: Case, opset: int) -> list[Any] | None:
        alone = GraphBuilder(self.rng, self.builder.opsets | {case.domain: opset})
        alone.hides_ranks = self.builder.hides_ranks
        inputs = [
            "" if value is None else alone.constant(value) if index in constant_inputs(case) else alone.fed(value)
            for index, value in enumerate(case.inputs)
        ]
        outputs = [next(alone.names) for _ in range(case.outputs)]
        alone.graph.node.append(make_node(case.op, inputs, outputs, case.attributes, case.domain))
        for name in outputs:
            alone.expose(name)
        return self.runner.evaluate(alone.model(), alone.feed)

    def maybe_nested(self, node: onnx.NodeProto, values: list[Any]) -> onnx.NodeProto:
        """Now and then the node goes into both branches of an If, or into a Loop that carries its results."""
        builder, outputs = self.builder, list(node.output)
        if self.chance(0.9) or not all(isinstance(value, np.ndarray) for value in values):
            return node

        def renamed():
            inner = onnx.NodeProto.FromString(node.SerializeToString())
            inner.output[:] = [next(builder.names) for _ in outputs]
            return inner

        if self.chance(0.5):
            copies = {"then_branch": renamed(), "else_branch": renamed()}
            branches = {name: subgraph([inner], [], inner.output) for name, inner in copies.items()}
            return make_node("If", [builder.provide(np.array(self.chance(0.5)), 0.3)], outputs, branches)
        inner, inputs = renamed(), [next(builder.names) for _ in range(2 + len(outputs))]
        body = subgraph([inner], inputs, [inputs[1], *inner.output])
        trips = builder.provide(np.array(self.rng.randint(1, 3), np.int64))
        return make_node("Loop", [trips, "", *map(builder.constant, values)], outputs, {"body": body})

    def expose_results(self) -> None:
        builder = self.builder
        used = {name for node in builder.graph.node for name in node.input}
        names = list(builder.results)
        for name in names:
            if name == names[-1] or self.chance(0.15 if name in used else 0.8):
                builder.expose(name)
            # The optimiser folds this from what the rules claim, which puts them to the test.
            if isinstance(builder.results[name], np.ndarray) and self.chance(0.15):
                builder.expose(builder.add("Shape", name))

    def draw_feeds(self) -> list[dict[str, Any]]:
        """The first run's inputs, then other values in the same shapes, then other shapes, then the first again."""
        first = self.builder.feed
        if not first:
            return [first, first]
        changed = {name: self.changed(value) for name, value in first.items()}
        resized = self.resized(first)
        return [first, changed, resized, first] if resized else [first, changed]

    def changed(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value[::-1] if isinstance(value, list) else value
        if value.dtype.kind == "f":
            # Small tensors are often settings, such as scales, which must stay sensible.
            factor = 0.5 if value.size <= 8 and self.chance(0.5) else 1
            value = np.array(value * value.dtype.type(factor))
            if value.size > 8 and self.chance(0.05):
                value.flat[self.rng.randrange(value.size)] = self.rng.choice([math.nan, math.inf, -math.inf, 0])
        elif value.size <= 8 and self.chance(0.7):
            return value
        elif value.size == 1 and value.dtype.kind in "biu":
            return np.array(value ^ value.dtype.type(1))
        return np.array(self.numpy.permutation(value.ravel())).reshape(value.shape)

    def resized(self, feed: dict[str, Any]) -> dict[str, Any] | None:
        """Every free axis of one size gets another."""
        free = {}
        for info in self.builder.graph.input:
            value, tensor = feed[info.name], info.type.tensor_type
            for axis, size in enumerate(value.shape if isinstance(value, np.ndarray) else ()):
                if size and (not tensor.HasField("shape") or tensor.shape.dim[axis].dim_param):
                    free.setdefault(size, []).append((info.name, axis))
        if not free:
            return None
        size, result = self.rng.choice(sorted(free)), dict(feed)
        new_size = self.rng.choice([0, 1, size - 1, size + 1, size + 1, 2 * size, size + 16])
        for name, axis in free[size]:
            result[name] = result[name].take(range(new_size), axis, mode="wrap")
        return result if all(np.size(result[name]) <= 10 * LARGEST_RESULT for name, _ in free[size]) else None
