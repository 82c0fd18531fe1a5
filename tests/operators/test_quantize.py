import ml_dtypes
import numpy as np
import pytest
from harness import Case, check, fuzz, is_integer
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from onnx import TensorProto, helper


def draw_granularity(draw, shape):
    """Gives the shape of the scales, and the attributes for it."""
    if not shape or draw.opset < 13 or draw.chance(0.3):
        return [], {}
    axis = draw.axis(len(shape))
    if draw.opset < 21 or draw.chance():
        return [shape[axis]], {"axis": axis}
    blocks, size = list(shape), draw.randint(1, 4)
    blocks[axis] = -(-shape[axis] // size)
    return blocks, {"axis": axis, "block_size": size}


def draw_zero_points(draw, dtype, shape):
    return draw.tensor(dtype, shape) if is_integer(dtype) and dtype != np.int32 else np.zeros(shape, dtype)


@fuzz("QuantizeLinear", cases=60)
def test_quantize(draw):
    dtype, quantized, shape = draw.dtype(where=lambda dtype: dtype != np.int32), draw.dtype(2), draw.shape()
    scales, attributes = draw_granularity(draw, shape)
    # Quarters over powers of two make ties common.
    x = np.array(draw.tensor(np.int32, shape, -999, 999) / draw.choice([4, 64])).astype(dtype)
    scale = np.array(
        draw.tensor(dtype, scales, 0.1, 2) if draw.chance() else 2.0 ** draw.tensor(np.int64, scales, -3, 1)
    ).astype(dtype)
    zero_points = draw_zero_points(draw, quantized, scales)
    if draw.chance(0.3):
        zero_points, attributes = (
            None,
            attributes | draw.optional(output_dtype=helper.np_dtype_to_tensor_dtype(quantized)),
        )
    case = draw.case([x, scale, zero_points], attributes | draw.optional(saturate=draw.randint(0, 1)), tolerance=0)
    return case.distrust("ort", when=dtype != np.float32)  # It divides in float32, whatever the scale's type.


@fuzz("DequantizeLinear", cases=60)
def test_dequantize(draw):
    quantized, shape = draw.dtype(), draw.shape()
    scales, attributes = draw_granularity(draw, shape)
    scale = draw.tensor(draw.dtype(1), scales, 0.1, 2)
    if scale.dtype == ml_dtypes.float8_e8m0fnu or (draw.opset >= 23 and draw.chance(0.3)):
        attributes["output_dtype"] = draw.choice([TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16])
    zero_points = draw_zero_points(draw, quantized, scales) if draw.chance() else None
    return draw.case([draw.tensor(quantized, shape, -200, 200), scale, zero_points], attributes)


@fuzz("DynamicQuantizeLinear")
def test_dynamic_quantize(draw):
    low, high = draw.choice([(-3, 5), (1, 2), (-2, -1), (0, 0)])
    return draw.case([draw.tensor(np.float32, draw.shape(empty=False), low, high)], outputs=3)


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_packed_formats_decode_random_bytes_exactly(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    payload = np.random.default_rng(0).integers(0, 256, 40 * size, np.uint8)
    assert check(Case("DequantizePacked", 29, [payload], {"format": name, "shape": [20, 2 * elements]}, tolerance=0))
