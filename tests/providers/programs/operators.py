"""RUNTIME FOLDER: prints what the models with custom operators give."""

import importlib
import json
import sys

import numpy as np

ort, folder = importlib.import_module(sys.argv[1]), sys.argv[2]
options = ort.SessionOptions()
options.register_custom_ops_library(f"{folder}/libtest_operators.so")
inputs = {"custom": np.array([[1, 2, 3]], np.float32), "custom_strings": np.array(["ab", ""], object)}
sessions = {name: ort.InferenceSession(f"{folder}/models/{name}.onnx", options) for name in inputs}
print(json.dumps([sessions[name].run(None, {"x": x})[0].tolist() for name, x in inputs.items()]))
