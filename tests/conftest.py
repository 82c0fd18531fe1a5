import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# ONNX Runtime otherwise reports to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def build_folder():
    return (ROOT / os.environ.get("FERRULE_BUILD", "build/dev")).resolve()
