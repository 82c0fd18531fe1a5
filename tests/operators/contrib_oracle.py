"""Runs one of ONNX Runtime's own operators in both runtimes. ONNX Runtime defines these, so it is the oracle."""

import ferrule
import numpy as np
import onnxruntime

from onnx import TensorProto, helper, numpy_helper


def model_of(op_type, inputs, outputs, attributes, fed, declare):
    """The inputs at the indices `fed` are the graph's, with the shapes that `declare` gives. The rest are constants."""
    arrays = {f"x{index}": np.asarray(array) for index, array in enumerate(inputs) if array is not None}
    feed = {name: array for name, array in arrays.items() if int(name[1:]) in fed}
    node = helper.make_node(
        op_type,
        ["" if array is None else f"x{index}" for index, array in enumerate(inputs)],
        [f"y{index}" if index in outputs else "" for index in range(max(outputs) + 1)],
        domain="" if op_type == "SimplifiedLayerNormalization" else "com.microsoft",
        **attributes,
    )
    graph = helper.make_graph(
        [node],
        op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), declare(array.shape))
            for name, array in feed.items()
        ],
        [helper.make_empty_tensor_value_info(f"y{index}") for index in outputs],
        [numpy_helper.from_array(array, name) for name, array in arrays.items() if name not in feed],
    )
    if op_type == "MultiHeadAttention":
        # ONNX Runtime cannot infer the type of its scores.
        graph.output[-1].type.tensor_type.elem_type = TensorProto.FLOAT
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString(), feed


def run(runtime, model, feed, optimize=False):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Without this, ONNX Runtime's integer products saturate on x86 CPUs that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    levels = runtime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL
    options.add_session_config_entry("ferrule.plain", str(int(not optimize)))
    return runtime.InferenceSession(model, options).run(None, feed)


def evaluate(runtime, op_type, inputs, outputs=(0,), **attributes):
    return run(runtime, *model_of(op_type, inputs, outputs, attributes, range(len(inputs)), list))


def assert_close(found, expected, tolerance=None):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype in (np.int8, np.uint8):
        # A value that lies on a rounding boundary may fall on either side of it.
        steps = np.abs(found.astype(int) - expected)
        assert steps.max() <= 1 and steps.sum() <= 1 + steps.size // 100
    else:
        tolerance = tolerance or (4e-3 if expected.dtype == np.float16 else 1e-5)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * float(np.abs(expected).max(initial=0)))


def check(op_type, inputs, outputs=(0,), fed=(0,), tolerance=None, needs_rank=False, expected=None, **attributes):
    """Tries the node with its inputs' sizes known, free, and without even a rank; optimised and not."""
    expected = expected or run(onnxruntime, *model_of(op_type, inputs, outputs, attributes, fed, list), optimize=True)
    forms = [(range(len(inputs)), list), (fed, list), (fed, lambda shape: [None] * len(shape))]
    for indices, declare in forms if needs_rank else [*forms, (fed, lambda _shape: None)]:
        for optimize in (False, True):
            found = run(ferrule, *model_of(op_type, inputs, outputs, attributes, indices, declare), optimize)
            for ours, theirs in zip(found, expected, strict=True):
                assert_close(ours, theirs, tolerance)
