"""Compares ferrule's speed with ONNX Runtime's. See docs/performance.md."""

import os

# ONNX Runtime otherwise reports to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
