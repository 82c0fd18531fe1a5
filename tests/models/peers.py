"""One model in both runtimes. Models come from the benchmark's cache; `pytest -rP` shows the errors found."""

import ferrule
import pytest

from bench import agreement, models

# Relative errors allowed with trained weights, and with random ones, which cancel more.
TRAINED = 1e-4
RANDOM = 1e-3


def model_path(name):
    try:
        return models.fetch(name)
    except models.UnavailableError as error:
        pytest.skip(f"{name}: {error}")


class Peers:
    def __init__(self, model):
        """Takes a name in bench/models.py, or a model's bytes."""
        model = model_path(model) if isinstance(model, str) else model
        self.ours = ferrule.InferenceSession(model)
        self.theirs = agreement.reference_session(model)

    def check(self, feed, tolerance=TRAINED):
        """Gives ferrule's outputs."""
        found = self.ours.run(None, feed)
        error = agreement.relative_error(found, self.theirs.run(None, feed))
        print(f"relative error {error:.1e}")
        assert error <= tolerance
        return found


def check_quantized(name, float_name, feed):
    path = model_path(name)
    found = ferrule.InferenceSession(path).run(None, feed)
    error, noise = agreement.quantized_error(found, path, model_path(float_name), feed)
    print(f"error {error:.1e}, quantisation noise {noise:.1e}")
    assert error <= noise
