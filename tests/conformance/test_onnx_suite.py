"""Every test that comes with the onnx package, with optimisation on and off, at the test's own tolerance."""

from fnmatch import fnmatchcase

import ferrule
import onnx_tests
import pytest
from expectations import EXCEPTIONS, assert_same, check, exception_for
from onnx.reference import ReferenceEvaluator

TESTS = {f"{kind}-{name}": path for kind in onnx_tests.KINDS for name, path in onnx_tests.suite(kind).items()}


def run(test, options):
    session = ferrule.InferenceSession(test.model, options)
    for inputs, expected in test.data_sets:
        feed = {arg.name: value for arg, value in zip(session.get_inputs(), inputs, strict=True)}
        yield session.run(None, feed), expected


@pytest.mark.parametrize("name", TESTS)
def test_onnx(name, options):
    test = onnx_tests.load(TESTS[name])
    is_unrewritten = options.graph_optimization_level == ferrule.GraphOptimizationLevel.ORT_DISABLE_ALL
    exception = exception_for(name, is_unrewritten or options.get_session_config_entry("ferrule.plain") == "1")
    check(test, run(test, options), exception, ferrule.errors.Error)
    if exception is not None:
        pytest.xfail(exception["reason"])


def test_exceptions_name_real_tests():
    for exception in EXCEPTIONS:
        for pattern in exception["tests"]:
            assert any(fnmatchcase(name, pattern) for name in TESTS), pattern


def passes(name):
    test = onnx_tests.load(TESTS[name])
    try:
        check(test, run(test, ferrule.SessionOptions()), None, ferrule.errors.Error)
    except (AssertionError, ferrule.errors.Error):
        return False
    return True


def test_an_optimised_session_passes_99_percent_of_the_node_tests():
    names = [name for name in TESTS if name.startswith("node-")]
    failed = [name for name in names if not passes(name)]
    print(f"{len(names) - len(failed)} of {len(names)} pass")
    assert len(names) > 2000 and len(failed) <= 0.01 * len(names), failed


@pytest.mark.parametrize(
    "name", [name for name in TESTS if exception_for(name, True) and not exception_for(name, False)]
)
def test_what_fails_only_as_written_gives_the_reference_evaluators_values(name):
    test = onnx_tests.load(TESTS[name])
    options = ferrule.SessionOptions()
    options.add_session_config_entry("ferrule.plain", "1")
    evaluator = ReferenceEvaluator(test.model)
    for (found, _), (inputs, _) in zip(run(test, options), test.data_sets, strict=True):
        assert_same(found, evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True))), 0, 0)
