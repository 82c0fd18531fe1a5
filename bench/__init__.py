"""Compares ferrule's speed with ONNX Runtime's. See docs/performance.md."""
