import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2]))


def pytest_configure(config):
    config.addinivalue_line("markers", "toolchains: needs Rust or Go; run with `-m toolchains`")


def pytest_collection_modifyitems(config, items):
    if "toolchains" not in config.getoption("markexpr"):
        for item in items:
            if item.get_closest_marker("toolchains"):
                item.add_marker(pytest.mark.skip("runs only with `-m toolchains`"))
