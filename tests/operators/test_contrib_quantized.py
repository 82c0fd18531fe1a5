"""ONNX Runtime's own operators for quantised models."""

import ferrule
import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from contrib_oracle import assert_close, check, evaluate

both_signs = pytest.mark.parametrize("dtype", [np.uint8, np.int8])
whole_or_by_column = pytest.mark.parametrize("columns", [(), (9,)])


def weights(seeded, dtype, *shape):
    """Of seven bits, so that ONNX Runtime's sums of pairs cannot saturate."""
    return seeded.codes(dtype, *shape) // 2


def parameters(seeded, dtype, gain=1):
    """A scale, and a zero point near the middle of the range."""
    return [np.float32(gain * seeded.scales()), dtype(np.iinfo(dtype).min + 110 + seeded.below(30))]


def quantized(seeded, dtype, *shape):
    return [seeded.codes(dtype, *shape), *parameters(seeded, dtype)]


@both_signs
@whole_or_by_column
def test_products_that_give_floats(dtype, columns, seeded):
    b, b_scale, b_zero = weights(seeded, dtype, 20, 9), seeded.scales(*columns), weights(seeded, dtype, *columns)
    check("DynamicQuantizeMatMul", [seeded.floats(2, 3, 20), b, b_scale])
    check("DynamicQuantizeMatMul", [seeded.floats(3, 20), b, b_scale, b_zero, seeded.floats(9)])
    a, a_scale, a_zero = quantized(seeded, np.uint8, 2, 3, 20)
    check("MatMulIntegerToFloat", [a, b, a_scale, b_scale])
    check("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, seeded.floats(9)])


@both_signs
@whole_or_by_column
def test_gemm(dtype, columns, seeded):
    b = [seeded.scales(*columns), np.zeros(columns, np.int8)]
    check("QGemm", [*quantized(seeded, dtype, 4, 20), weights(seeded, np.int8, 20, 9), *b])
    inputs = [*quantized(seeded, dtype, 20, 4), weights(seeded, np.int8, 9, 20), *b, seeded.below(5000, 9)]
    check("QGemm", [*inputs, *parameters(seeded, dtype, 3)], transA=1, transB=1, alpha=0.5)


@both_signs
def test_element_wise(dtype, seeded):
    a, b, result = quantized(seeded, dtype, 3, 4, 17), quantized(seeded, dtype, 4, 1), parameters(seeded, dtype, 2)
    check("QLinearAdd", [*a, *b, *result])
    check("QLinearMul", [*a, *b, *result])
    check("QLinearLeakyRelu", [*a[:2], None, *result])
    check("QLinearLeakyRelu", [*a, *result], alpha=0.3)
    check("QLinearSigmoid", [*a, np.float32(1 / 256), dtype(np.iinfo(dtype).min)])
    check("QLinearWhere", [seeded.floats(3, 1, 17) > 0, *a, *b, *result])
    check("QLinearConcat", [*result, *a, *quantized(seeded, dtype, 3, 2, 17)], fed=(2,), axis=1)


@both_signs
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax(dtype, opset, seeded):
    inputs = [*quantized(seeded, dtype, 5, 4, 3), np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    check("QLinearSoftmax", inputs, axis=1, opset=opset)


@both_signs
@pytest.mark.parametrize("channels_last", [0, 1])
def test_windows(dtype, channels_last, seeded):
    x, result = quantized(seeded, dtype, 2, 6, 7, 6), parameters(seeded, dtype)
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    check("QLinearGlobalAveragePool", [*x, *result], channels_last=channels_last)
    check("QLinearAveragePool", [*x, *result], channels_last=channels_last, **window)
    check("QLinearAveragePool", [*x, *result], channels_last=channels_last, count_include_pad=1, **window)
    kernel = [weights(seeded, np.int8, 4, 6, 3, 2), seeded.scales(4) / 8, np.zeros(4, np.int8)]
    check("QLinearConv", [*x, *kernel, *result, seeded.below(500, 4)], channels_last=channels_last, **window)
    check("NhwcMaxPool", x[:1], **window)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16])
def test_conversions(dtype, seeded):
    by_row = [seeded.scales(3), seeded.codes(dtype, 3)]
    check("QuantizeLinear", [seeded.floats(3, 8), *by_row], axis=0)
    check("DequantizeLinear", [seeded.codes(dtype, 2, 3, 8), *by_row])


@both_signs
@pytest.mark.parametrize("columns", [(), (32,)])
@pytest.mark.parametrize("steps", [1, 6])
def test_lstm(dtype, columns, steps, seeded):
    def matrix(rows):
        middle = np.full((2, *columns), 64 if dtype == np.uint8 else 0, dtype)
        return weights(seeded, dtype, 2, rows, 32), seeded.scales(2, *columns) / 4, middle

    (w, *w_parameters), (r, *r_parameters) = matrix(5), matrix(8)
    inputs = [seeded.floats(steps, 2, 5), w, r, seeded.floats(2, 64), None, None, seeded.floats(2, 2, 8), None]
    # ONNX Runtime rounds the hidden state to steps of up to 2 / 255 and ferrule does not. It starts as exact zeros.
    tolerance = 2 / 255 if steps > 1 else None
    attributes = {"hidden_size": 8, "direction": "bidirectional"}
    check("DynamicQuantizeLSTM", [*inputs, *w_parameters, *r_parameters], (0, 1, 2), tolerance=tolerance, **attributes)


def nbits_inputs(seeded, bits, depth, block_size, dtype=np.float32):
    blocks = -(-depth // block_size)
    packed = seeded.codes(np.uint8, 37, blocks, block_size * bits // 8)
    inputs = [seeded.floats(2, 3, depth).astype(dtype), packed, seeded.scales(37, blocks).astype(dtype)]
    return inputs, {"K": depth, "N": 37, "bits": bits, "block_size": block_size}, blocks


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("depth", "block_size"), [(64, 32), (70, 32), (200, 16), (40, 128)])
def test_matmul_nbits(bits, depth, block_size, seeded):
    inputs, attributes, blocks = nbits_inputs(seeded, bits, depth, block_size)
    check("MatMulNBits", inputs, **attributes)
    zero_points = seeded.codes(np.uint8, 37, -(-blocks * bits // 8))
    check("MatMulNBits", [*inputs, zero_points, None, seeded.floats(37)], **attributes)


def test_matmul_nbits_variants(seeded):
    (a, b, scales), attributes, blocks = nbits_inputs(seeded, 4, 96, 32)
    check("MatMulNBits", [a[0, :1], b, scales.ravel()], **attributes)
    check("MatMulNBits", [a, b, scales, 8 + seeded.floats(37, blocks)], **attributes)
    check("MatMulNBits", [a, b, scales, None, seeded.below(blocks, 96)], **attributes)
    check("MatMulNBits", nbits_inputs(seeded, 4, 96, 32, np.float16)[0], **attributes)
    bias = seeded.floats(37)
    (omitted,) = evaluate(ferrule, "MatMulNBits", [a, b[:0], scales, None, None, bias], **attributes)
    assert_close(omitted, np.broadcast_to(bias, (2, 3, 37)))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_from_packed_bytes(bits, dtype, seeded):
    inputs = [seeded.codes(np.uint8, 7, 48 * bits // 8), np.array([[6, -7], [2, 3]]), seeded.scales(7, 3).astype(dtype)]
    check("GatherBlockQuantized", inputs, fed=(1,), bits=bits, block_size=16)
    zero_points = seeded.codes(np.uint8, 7, -(-3 * bits // 8))
    check("GatherBlockQuantized", [*inputs, zero_points], fed=(1,), bits=bits, block_size=16)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 1), (2, 1), (-2, -1)])
def test_gather_from_four_bit_types(dtype, gather_axis, quantize_axis, seeded):
    shape = [4, 20, 35]
    blocks = [-(-size // 16) if axis == quantize_axis % 3 else size for axis, size in enumerate(shape)]
    inputs = [seeded.below(16, *shape).astype(dtype), np.array([3, -1, 0], np.int32), seeded.scales(*blocks)]
    attributes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    check("GatherBlockQuantized", inputs, fed=(1,), **attributes)
    check("GatherBlockQuantized", [*inputs, seeded.below(16, *blocks).astype(dtype)], fed=(1,), **attributes)


@pytest.mark.parametrize("runtime", [ferrule, onnxruntime])
def test_gather_out_of_range_gives_zeros(runtime, seeded):
    inputs = [seeded.codes(np.uint8, 3, 8), np.array([3, -4, 2**62]), seeded.scales(3, 1)]
    assert not evaluate(runtime, "GatherBlockQuantized", inputs, block_size=16)[0].any()


def test_refusals(seeded):
    (a, b, scales), attributes, blocks = nbits_inputs(seeded, 4, 64, 32)
    for inputs, changes, message in [
        ([a, b[1:], scales], {}, r"B must have the shape \[37, 2, 16\], found \[36, 2, 16\]"),
        ([a, b, scales[1:]], {}, "scales must have the shape"),
        ([a, b, scales, seeded.codes(np.uint8, 36)], {}, "zero_points must have the shape"),
        ([a, b, scales, None, np.full(64, blocks, np.int32)], {}, r"g_idx must lie in \[0, 1\], found 2"),
        ([a, b, scales], {"K": 60}, "must be K = 60"),
        ([a, b, scales], {"bits": 3}, "bits must be 2, 4 or 8"),
        ([a, b, scales], {"block_size": 24}, "power of 2"),
    ]:
        with pytest.raises(Exception, match=message):
            evaluate(ferrule, "MatMulNBits", inputs, **(attributes | changes))
    with pytest.raises(Exception, match=r"input 2 must have the shape \[3, 2\], found \[3, 1\]"):
        evaluate(ferrule, "GatherBlockQuantized", [b[:3, 0], np.array([0]), scales[:3, :1]], block_size=16)
