import ferrule
import numpy as np
import onnx.parser
import pytest


class Seeded:
    """Seeded random tensors."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def floats(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def scales(self, *shape):
        return self.random.uniform(0.01, 0.03, shape).astype(np.float32)

    def codes(self, dtype, *shape):
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def below(self, end, *shape, dtype=np.int32):
        return self.random.integers(0, end, shape, dtype)


@pytest.fixture
def seeded():
    return Seeded()


@pytest.fixture(params=["plain", "optimized"])
def load(request):
    """Makes a session, with optimisation off or on, of a model or of a graph in onnx's text form."""
    options = ferrule.SessionOptions()
    options.add_session_config_entry("ferrule.plain", str(int(request.param == "plain")))

    def load_model(model):
        if isinstance(model, str):
            model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {model}')
        return ferrule.InferenceSession(model.SerializeToString(), options)

    return load_model
