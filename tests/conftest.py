import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# ONNX Runtime otherwise reports to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# The tests of Silero, MiniLM and ResNet-50, by the start of their names.
REAL_MODEL_TESTS = ("tests/models/test_silero.py", "tests/models/test_encoders.py", "tests/examples/test_vad.py")


def fail_if_wrongly_skipped(report):
    is_required = os.environ.get("FERRULE_REQUIRE_MODELS")
    if is_required and report.skipped and report.nodeid.startswith(REAL_MODEL_TESTS):
        report.outcome, report.longrepr = "failed", f"FERRULE_REQUIRE_MODELS forbids this skip: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_wrongly_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_wrongly_skipped((yield))


def pytest_runtest_setup(item):
    for mark in item.iter_markers("conda"):
        if not (ROOT / "build" / mark.args[0]).exists():
            pytest.skip(f"`make conda-tools` fetches build/{mark.args[0]}")


@pytest.fixture(scope="session")
def build_folder():
    return (ROOT / os.environ.get("FERRULE_BUILD", "build/dev")).resolve()
