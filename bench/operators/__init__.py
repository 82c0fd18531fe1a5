"""Every operator on its own, beside ONNX Runtime: `python -m bench.operators --help`."""
