"""Models that ONNX Runtime's own tools quantise, narrow or optimise."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_model

import onnx
from bench.models import fetch
from bench.rows import Feed, image


def dynamic(target: Path, source: str, operators: Sequence[str] = ("MatMul",)) -> None:
    # ONNX Runtime's ConvInteger is at its best with unsigned weights.
    weights = quantization.QuantType["QUInt8" if "Conv" in operators else "QInt8"]
    # Shape inference does not see through the operators of com.microsoft.
    options = {"weight_type": weights, "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT}}
    quantization.quantize_dynamic(onnx.load(fetch(source)), target, op_types_to_quantize=list(operators), **options)


class CalibrationImages:
    def __init__(self) -> None:
        random = np.random.default_rng(1)
        self.feeds = iter([image(224, 224)(random, 1) for _ in range(4)])

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def static(target: Path, source: str, form: str, signed: bool = False, weight_bits: int = 8) -> None:
    """Signed activations are the quantiser's default, but ONNX Runtime runs unsigned ones faster on x86."""
    activations = quantization.QuantType["QInt8" if signed else "QUInt8"]
    options = {"quant_format": quantization.QuantFormat[form], "activation_type": activations, "per_channel": True}
    options["weight_type"] = quantization.QuantType[f"QInt{weight_bits}"]
    quantization.quantize_static(onnx.load(fetch(source)), target, CalibrationImages(), **options)


def four_bits(target: Path, source: str) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(fetch(source)), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def generator_in_four_bits(target: Path, name: str) -> None:
    """As onnxruntime-genai builds a language model for the CPU, with GroupQueryAttention."""
    folder = target.parent / "built"
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", name, "-p", "int4", "-e", "cpu"]
    places = ["-o", str(folder), "-c", str(target.parent / "download"), "--extra_options", "hf_token=false"]
    subprocess.run([*builder, *places], check=True, stdout=sys.stderr)
    save_with_accuracy_level(onnx.load(folder / "model.onnx"), target, 0)


def save_with_accuracy_level(model: onnx.ModelProto, target: Path, level: int) -> None:
    for node in model.graph.node:
        if node.op_type == "MatMulNBits":
            others = [attribute for attribute in node.attribute if attribute.name != "accuracy_level"]
            del node.attribute[:]
            node.attribute.extend([*others, onnx.helper.make_attribute("accuracy_level", level)])
    onnx.save(model, target)


def with_byte_activations(target: Path, source: str) -> None:
    """ONNX Runtime's fastest products of 4-bit weights, which round the activations to bytes."""
    save_with_accuracy_level(onnx.load(fetch(source)), target, 4)


def float16(target: Path, source: str, keep_io_types: bool = True) -> None:
    model = convert_float_to_float16(onnx.load(fetch(source)), keep_io_types=keep_io_types)
    # The converter appends its Casts, wherever they belong.
    OnnxModel.graph_topological_sort(model.graph)
    onnx.save(model, target)


def fused_transformer(target: Path, source: str, kind: str = "bert") -> None:
    optimize_model(onnx.load(fetch(source)), kind).save_model_to_file(str(target))


def saved_by_session(target: Path, source: str) -> None:
    options = onnxruntime.SessionOptions()
    # The next level writes layouts for this machine's CPU.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(fetch(source), options)
