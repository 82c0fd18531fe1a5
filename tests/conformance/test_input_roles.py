"""Each input of each node test is in turn a constant, fed, and computed by another node, and changes between runs.

One optimised session makes all the runs of a variant. A fresh plain session gives what is expected of each run, so a
step that keeps a value from an earlier run, or reads one before it exists, shows.
"""

import ferrule
import numpy as np
import onnx_tests
import pytest
from expectations import assert_same, exception_for

import onnx
from onnx import helper, numpy_helper


def can_run(name):
    exception = exception_for(name, is_plain=False)
    return exception is None or "off_by" in exception


TESTS = {
    f"{kind}-{name}": path
    for kind in ("node", "old-node")
    for name, path in onnx_tests.suite(kind).items()
    if can_run(f"{kind}-{name}")
}
# As a share of a tensor's largest element, or of 1: a few roundings of the type.
TOLERANCES = {"float16": 2**-8, "bfloat16": 2**-5}


def load(model, optimize):
    options = ferrule.SessionOptions(intra_op_num_threads=1, log_severity_level=3)
    options.add_session_config_entry("ferrule.plain", str(int(not optimize)))
    return ferrule.InferenceSession(model, options)


def alternatives(value):
    """Other values of the same type and shape, the most likely to be valid first."""
    if isinstance(value, list):
        return [[next(iter(alternatives(item)), item) for item in value]]
    if not isinstance(value, np.ndarray):
        return []
    flipped = value.ravel()[::-1].reshape(value.shape)
    if value.dtype.kind in "OU":
        others = [flipped, np.full_like(value, "a")]
    elif value.dtype == bool:
        others = [~value]
    elif "int" in value.dtype.name:
        others = [flipped, *(value.astype(np.int64) + step for step in (-1, 1))]
    else:
        others = [value / 2, flipped, np.ones_like(value)]
    others = [np.array(other, order="C").astype(value.dtype) for other in others]
    return [other for other in others if not same_bits(other, value)]


def same_bits(a, b):
    if isinstance(a, list):
        return len(a) == len(b) and all(map(same_bits, a, b))
    if not isinstance(a, np.ndarray):
        return a == b
    return a.shape == b.shape and (a.tolist() == b.tolist() if a.dtype.kind in "OU" else a.tobytes() == b.tobytes())


def assert_close(found, expected, is_random):
    if isinstance(expected, list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, is_random)
    elif is_random:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    elif isinstance(expected, np.ndarray) and "float" in expected.dtype.name:
        if found.dtype != expected.dtype or not same_bits(found, expected):
            sizes = np.abs(expected.astype(np.float64))
            tolerance = TOLERANCES.get(expected.dtype.name, 1e-5) * sizes[np.isfinite(sizes)].max(initial=1)
            assert_same(found, expected, 0, tolerance)
    else:
        assert_same(found, expected, 0, 0)


class Sweep:
    def __init__(self, model, inputs):
        self.model = model
        for output in model.graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
        self.bytes = model.SerializeToString()
        self.feed = {info.name: value for info, value in zip(model.graph.input, inputs, strict=True)}
        self.expected = self.plain(self.feed)
        # A session's second draw differs from its first.
        self.is_random = any(
            node.op_type.startswith(("Random", "Bernoulli")) or (node.op_type == "Dropout" and len(node.input) > 2)
            for node in model.graph.node
        )

    def plain(self, feed):
        return load(self.bytes, optimize=False).run(None, feed)

    def change(self, name):
        """A feed in which this input differs, and its outputs. If it can, it picks one that changes them."""
        valid = []
        for other in alternatives(self.feed[name]):
            feed = self.feed | {name: other}
            try:
                valid.append((feed, self.plain(feed)))
            except ferrule.errors.Error:
                continue
            if not same_bits(valid[-1][1], self.expected):
                break
        return valid[-1:]

    def variant(self, constants, computed):
        """Gives the model, and what turns a feed of the original into one of its own."""
        model = onnx.ModelProto.FromString(self.bytes)
        graph, first_nodes = model.graph, []
        if all(entry.domain for entry in model.opset_import):
            model.opset_import.append(helper.make_opsetid("", 21))
        for info in list(graph.input):
            name, value = info.name, self.feed[info.name]
            if name not in constants and name != computed:
                continue
            graph.input.remove(info)
            parts = {f"{name} {n}": item for n, item in enumerate(value)} if isinstance(value, list) else {name: value}
            for part, array in parts.items():
                if name in constants:
                    graph.initializer.append(numpy_helper.from_array(array, part))
                    continue
                # No rewrite can see through a Gather at a fed index.
                dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
                graph.input.append(helper.make_tensor_value_info(f"{part} stack", dtype, [1, *array.shape]))
                first_nodes.append(helper.make_node("Gather", [f"{part} stack", "the index"], [part]))
            if isinstance(value, list):
                first_nodes.append(helper.make_node("SequenceConstruct", list(parts), [name]))
        if computed:
            graph.input.append(helper.make_tensor_value_info("the index", onnx.TensorProto.INT64, []))
        nodes = [*first_nodes, *graph.node]
        del graph.node[:]
        graph.node.extend(nodes)

        def translate(feed):
            result = {name: value for name, value in feed.items() if name not in constants and name != computed}
            if isinstance(feed.get(computed), list):
                result |= {f"{computed} {n} stack": item[None] for n, item in enumerate(feed[computed])}
            elif computed:
                result[f"{computed} stack"] = feed[computed][None]
            return result | ({"the index": np.array(0, np.int64)} if computed else {})

        return model.SerializeToString(), translate

    def check(self, constants, computed, changes):
        model, translate = self.variant(constants, computed)
        session = load(model, optimize=True)
        for run, (feed, expected) in enumerate([(self.feed, self.expected), *changes, (self.feed, self.expected)]):
            try:
                assert_close(session.run(None, translate(feed)), expected, self.is_random)
            except AssertionError as error:
                raise AssertionError(f"run {run}, with {constants=} and {computed=}: {error}") from None

    def run(self):
        changes = {name: self.change(name) for name in self.feed}
        # Optionals, maps and empty sequences can only be fed.
        movable = [
            info.name
            for info in self.model.graph.input
            if info.type.HasField("tensor_type") or (info.type.HasField("sequence_type") and self.feed[info.name])
        ]
        variants = {((), None)}
        for name in movable:
            # The others are fed, or are constants as a layer's weights are. Many tuned steps need the latter.
            weights = tuple(other for other in movable[1:] if other != name)
            variants |= {((name,), None), (tuple(sorted({*weights, name})), None)}
            variants |= {(constants, computed) for constants in ((), weights) for computed in (None, name)}
        for constants, computed in sorted(variants, key=str):
            names = [computed] if computed else [name for name in self.feed if name not in constants]
            self.check(constants, computed, [change for name in names for change in changes[name]])


@pytest.mark.parametrize("name", TESTS)
def test_each_input_in_each_role(name):
    test = onnx_tests.load(TESTS[name])
    Sweep(onnx.ModelProto.FromString(test.model), test.data_sets[0][0]).run()


def crop_and_resize(signature, first_nodes=""):
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g (float[1, 1, 4, 4] x, {signature}) => (float[1, 1, 2, 2] y) <int64[4] sizes = {{1, 1, 2, 2}}> {{
            {first_nodes}
            y = Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize">(x, roi, "", sizes)
        }}""").SerializeToString()


IMAGE = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)


def test_resize_with_a_computed_roi(options):
    model = crop_and_resize("float[8] box", "three = Constant<value_float = 3.0>() roi = Div(box, three)")
    feed = {"x": IMAGE, "box": np.array([0, 0, 2, 2, 3, 3, 3, 3], np.float32)}
    (y,) = ferrule.InferenceSession(model, options).run(None, feed)
    np.testing.assert_allclose(y.ravel(), [10, 11, 14, 15], atol=1e-5)


def test_resize_uses_the_roi_of_each_run(options):
    session = ferrule.InferenceSession(crop_and_resize("float[8] roi"), options)
    for roi, expected in [([0, 0, 0, 0, 3, 3, 1, 1], [0, 1, 4, 5]), ([0, 0, 2, 2, 3, 3, 3, 3], [10, 11, 14, 15])]:
        (y,) = session.run(None, {"x": IMAGE, "roi": np.array(roi, np.float32) / 3})
        np.testing.assert_allclose(y.ravel(), expected, atol=1e-5)
