"""A model that is being built, with the value that each name has in the first run."""

import itertools
import random
from typing import Any

import numpy as np

import onnx
from onnx import helper, numpy_helper


def element_type(array: np.ndarray) -> int:
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def type_of(value: Any, declare=list) -> onnx.TypeProto:
    """`declare` turns a tensor's shape into the one that the model states."""
    if isinstance(value, list):
        return helper.make_sequence_type_proto(type_of(value[0], lambda shape: None))
    if isinstance(value, dict):
        key, item = next(iter(value.items()))
        key_type = onnx.TensorProto.STRING if isinstance(key, str) else onnx.TensorProto.INT64
        return helper.make_map_type_proto(key_type, type_of(np.asarray(item)))
    return helper.make_tensor_type_proto(element_type(value), declare(value.shape))


def make_node(op: str, inputs, outputs, attributes=(), domain: str = "") -> onnx.NodeProto:
    node = helper.make_node(op, inputs, outputs, domain=domain)
    for name, value in dict(attributes).items():
        kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
        node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    return node


def subgraph(nodes, inputs, outputs) -> onnx.GraphProto:
    untyped = helper.make_empty_tensor_value_info
    return helper.make_graph(nodes, "body", list(map(untyped, inputs)), list(map(untyped, outputs)))


class GraphBuilder:
    def __init__(self, rng: random.Random, opsets: dict[str, int]):
        self.rng, self.opsets = rng, opsets
        self.graph = onnx.GraphProto(name="fuzzed")
        self.feed: dict[str, Any] = {}
        # The results that later nodes may use.
        self.results: dict[str, Any] = {}
        self.names = (f"v{number}" for number in itertools.count())
        # Equal sizes are all free or all fixed, so that they can change together.
        share = rng.choice([0, 0, 0.5, 1, 1])
        self.free_sizes = {size for size in range(200) if rng.random() < share}
        self.hides_ranks = rng.random() < 0.06

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid(*item) for item in self.opsets.items()]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=10)

    def add(self, op: str, *inputs: str, **attributes) -> str:
        name = next(self.names)
        self.graph.node.append(make_node(op, inputs, [name], attributes))
        return name

    def expose(self, name: str) -> None:
        if all(output.name != name for output in self.graph.output):
            self.graph.output.append(helper.make_empty_tensor_value_info(name))

    def constant(self, value: Any) -> str:
        name = next(self.names)
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def integers(self, values) -> str:
        return self.constant(np.array(values, np.int64))

    def fed(self, value: Any) -> str:
        def declare(shape):
            return None if self.hides_ranks else [f"n{size}" if size in self.free_sizes else size for size in shape]

        name = next(self.names)
        self.graph.input.append(helper.make_value_info(name, type_of(value, declare)))
        self.feed[name] = value
        return name

    def provide(self, value: Any, constant_share: float = 0.5) -> str:
        """A name that has this value: a constant, an input, or the result of other nodes."""
        if isinstance(value, list) and self.rng.random() < 0.5:
            return self.add("SequenceConstruct", *map(self.provide, value))
        if not isinstance(value, np.ndarray):
            return self.fed(value)
        if self.rng.random() < constant_share:
            return self.constant(value)
        return self.computed(value) if self.rng.random() < 0.4 else self.fed(value)

    def computed(self, x: np.ndarray) -> str:
        ways = [self._gathered, self._reshaped, self._branched]
        if x.ndim > 0:
            ways += [self._transposed, self._joined] + [self._sliced] * (self.opsets[""] >= 10)
        if x.dtype in (np.float32, np.float16, np.int32, np.int64):
            ways += [self._negated, self._cast]
        if x.dtype == np.int64 and x.ndim == 1 and 0 < x.size <= 6 and x.min() >= 0 and x.prod(dtype=float) < 5000:
            ways += [self._measured] * 4 * bool(x.max() < 5000)
        return self.rng.choice(ways)(x)

    def _source(self, x):
        return self.provide(np.array(x, order="C"), 0.1)

    def _gathered(self, x):
        return self.add("Gather", self._source(np.stack([x, x])), self.provide(np.array(1, np.int64)))

    def _reshaped(self, x):
        if x.size == 0:
            return self.add("Identity", self._source(x))
        return self.add("Reshape", self._source(x.ravel()), self.provide(np.array(x.shape, np.int64), 0.8))

    def _branched(self, x):
        source, names = self._source(x), [next(self.names), next(self.names)]
        branches = [subgraph([make_node("Identity", [source], [name])], [], [name]) for name in names]
        return self.add("If", self.provide(np.array(True), 0.2), then_branch=branches[0], else_branch=branches[1])

    def _transposed(self, x):
        order = self.rng.sample(range(x.ndim), x.ndim)
        return self.add("Transpose", self._source(x.transpose(np.argsort(order))), perm=order)

    def _joined(self, x):
        axis = self.rng.randrange(x.ndim)
        parts = np.split(x, [self.rng.randint(0, x.shape[axis])], axis)
        return self.add("Concat", *map(self._source, parts), axis=axis)

    def _sliced(self, x):
        axis = self.rng.randrange(x.ndim)
        bounds = [self.integers([value]) for value in (x.shape[axis], 2**63 - 1, axis)]
        return self.add("Slice", self._source(np.concatenate([x, x], axis)), *bounds)

    def _negated(self, x):
        return self.add("Neg", self._source(-x))

    def _cast(self, x):
        wider = np.int64 if x.dtype.kind == "i" else self.rng.choice([np.float32, np.float64])
        return self.add("Cast", self._source(x.astype(wider)), to=element_type(x))

    def _measured(self, x):
        return self.add("Shape", self.fed(np.zeros(x, np.uint8)))
