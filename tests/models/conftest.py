"""Real models, run by ferrule and by ONNX Runtime. They come from the benchmark's cache: see bench/models.py."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2]))


def pytest_configure(config):
    config.addinivalue_line("markers", "zoo: large models that need bench/requirements.txt; run with `-m zoo`")


def pytest_runtest_setup(item):
    if item.get_closest_marker("zoo") and "zoo" not in item.config.getoption("markexpr"):
        pytest.skip("runs only with `-m zoo`")
