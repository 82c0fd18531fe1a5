import ferrule
import numpy as np
import pytest

import onnx

X = np.array([1, -2, 3], np.float32)


def parse(text, opset=21, ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + text)


def load(model, options=None):
    return ferrule.InferenceSession(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model, options)


def run(model, **feed):
    """Gives the outputs as lists. The input x is X by default."""
    session = load(model)
    if any(node.name == "x" for node in session.get_inputs()):
        feed.setdefault("x", X)
    return [output.tolist() for output in session.run(None, {name: np.asarray(value) for name, value in feed.items()})]


def refusal(model, error=ferrule.errors.Error):
    with pytest.raises(error) as caught:
        load(model)
    return str(caught.value)
