"""RUNTIME FOLDER: prints what some operators of onnxruntime-extensions give."""

import importlib
import io
import json
import sys

import numpy as np
from PIL import Image

from onnx import TensorProto, helper

ort = importlib.import_module(sys.argv[1])
if sys.argv[1] == "ferrule":
    ort.replace_onnxruntime()
extensions = importlib.import_module("onnxruntime_extensions")


@extensions.onnx_op(op_type="Flip", inputs=[extensions.PyCustomOpDef.dt_float])
def flip(x):
    return x[::-1].copy()


def first_output(model, x):
    options = ort.SessionOptions()
    options.register_custom_ops_library(extensions.get_library_path())
    return ort.InferenceSession(model, options).run(None, {"x": x})[0].tolist()


def run(op, x, outputs, domain="ai.onnx.contrib", **attributes):
    names = [f"y{index}" for index in range(len(outputs))]
    graph = helper.make_graph(
        [helper.make_node(op, ["x"], names, domain=domain, **attributes)],
        op,
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), [None])],
        [helper.make_tensor_value_info(name, element, None) for name, element in zip(names, outputs, strict=True)],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(domain, 1)]
    return first_output(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString(), x)


picture = io.BytesIO()
Image.new("RGB", (2, 1), (10, 20, 30)).save(picture, "PNG")
words = "\n".join(["[UNK]", "[CLS]", "[SEP]", "[PAD]", "the", "cat", "##s", "!", "[MASK]"])
texts = np.array(["The cat sat, naïvely.", "a"], object)
results = {
    "bert": run("BertTokenizer", np.array(["The Cats! Dog"], object), [TensorProto.INT64] * 3, vocab_file=words),
    "clip": first_output(f"{sys.argv[2]}/models/clip.onnx", texts),
    "picture": run(
        "DecodeImage", np.frombuffer(picture.getvalue(), np.uint8), [TensorProto.UINT8], "com.microsoft.extensions"
    ),
    "python": run("Flip", np.array([1, 2], np.float32), [TensorProto.FLOAT]),
}
print(json.dumps(results))
