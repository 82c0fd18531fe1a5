"""Collects a drawer for every operator: those of tests/operators, and the fuzzer's own for the rest."""

import importlib
import sys
from pathlib import Path

from runner_process import Operator

OPERATOR_TESTS = Path(__file__).parents[1] / "operators"
sys.path += [str(OPERATOR_TESTS), str(OPERATOR_TESTS.parents[1])]

from harness import DRAWERS, Case, Draw, _versions  # noqa: E402

__all__ = ["DRAWERS", "Case", "Draw", "opsets_of"]

for module in [
    *sorted(path.stem for path in OPERATOR_TESTS.glob("test_*.py")),
    "standard_drawers",
    "contrib_drawers",
    "decoder_drawers",
    "rare_drawers",
]:
    importlib.import_module(module)

# ONNX has dropped these, or never had them, so its schemas do not tell their opsets.
EXPERIMENTAL = ("Affine", "Crop", "DynamicSlice", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh")


def opsets_of(operator: Operator) -> list[int]:
    """The opsets at which the operator changed. It exists from the first to the last."""
    if not operator.domain and operator.name in EXPERIMENTAL:
        return [7, 9]
    return [max(version, operator.since) for version in _versions(operator.name, operator.domain)]
