"""Models that ONNX Runtime's own tools quantise."""

from pathlib import Path

import numpy as np
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import onnx
from bench.models import fetch
from bench.rows import Feed, image


def dynamic(target: Path, source: str) -> None:
    quantization.quantize_dynamic(onnx.load(fetch(source)), target, op_types_to_quantize=["MatMul"])


class CalibrationImages:
    def __init__(self) -> None:
        random = np.random.default_rng(1)
        self.feeds = iter([image(224, 224)(random, 1) for _ in range(4)])

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def qdq(target: Path, source: str) -> None:
    quantization.quantize_static(onnx.load(fetch(source)), target, CalibrationImages(), per_channel=True)


def four_bits(target: Path, source: str) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(fetch(source)), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))
