"""Language models through onnxruntime-genai, beside ONNX Runtime and llama.cpp."""
