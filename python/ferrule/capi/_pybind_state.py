"""ONNX Runtime's second name for its native module."""

import sys

from ferrule.capi import onnxruntime_pybind11_state

sys.modules[__name__] = onnxruntime_pybind11_state
