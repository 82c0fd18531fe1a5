import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build_folder():
    return (ROOT / os.environ.get("FERRULE_BUILD", "build/dev")).resolve()
