import dataclasses
import math

import numpy as np
import pytest
from harness import TOLERANCES, Case, check, fuzz, ints, is_float, is_integer, run_reference

import onnx

FUNCTIONS = """Abs Neg Sign Ceil Floor Round Reciprocal Sqrt Exp Expm1 Log Log1p Erf Sin Cos Tan Asin Acos Atan Sinh
Cosh Tanh Asinh Acosh Atanh Not BitwiseNot IsNaN IsInf"""
ACTIVATIONS = """Relu Sigmoid Softplus Softsign HardSwish Mish LeakyRelu ThresholdedRelu Elu Selu Celu HardSigmoid Swish
Gelu Shrink SwiGLU GeGLU"""
BINARY = """Add Sub Mul Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor BitwiseAnd BitwiseOr BitwiseXor"""


@fuzz(*FUNCTIONS.split())
def test_function(draw):
    dtype = draw.dtype()
    x = draw.tensor(dtype, draw.shape(), extremes=True)
    if draw.op == "Erf":  # The reference computes it in float32.
        return draw.case([x], expected=[np.vectorize(math.erf, [float])(x.astype(float)).astype(dtype)])
    case = draw.case([x], draw.optional(detect_negative=draw.randint(0, 1), detect_positive=draw.randint(0, 1)))
    return case.distrust("ort", when=draw.op == "Sign" and dtype == np.float16)  # Its sign of NaN is 0.


@fuzz(*ACTIVATIONS.split())
def test_activation(draw):
    dtype, shape = draw.dtype(), draw.shape()
    numbers = {name: draw.randint(1, 16) / 8 for name in ("alpha", "beta", "gamma", "bias", "lambd")}
    attributes = draw.optional(approximate=draw.choice(["none", "tanh"]), **numbers)
    case = draw.case([draw.tensor(dtype, shape, -12, 12) for _ in draw.schema.inputs], attributes)
    if dtype == np.float64 and draw.op in ("HardSwish", "Gelu", "GeGLU"):
        case.tolerance = TOLERANCES["float32"]  # The bodies of these functions have float32 constants.
    return case.distrust("ort", when=draw.op == "Shrink" and dtype == np.float64)  # It computes in float32.


@fuzz(*BINARY.split())
def test_binary(draw):
    dtype = draw.dtype()
    return draw.case([draw.tensor(dtype, shape, extremes=True) for shape in draw.broadcastable(2)])


@fuzz("Max", "Min", "Sum", "Mean")
def test_variadic(draw):
    dtype, count = draw.dtype(), draw.randint(1, 4)
    shapes = draw.broadcastable(count) if draw.opset >= 8 else [draw.shape()] * count
    return draw.case([draw.tensor(dtype, shape, extremes=True) for shape in shapes])


@fuzz("Div", "Mod")
def test_division(draw):
    dtype = draw.dtype()
    a, b = (draw.tensor(dtype, shape, -9, 9, extremes=True) for shape in draw.broadcastable(2))
    if is_integer(dtype):
        b[b == 0] = 3
    attributes = {"fmod": 1 if is_float(dtype) and draw.opset < 28 else draw.randint(0, 1)} if draw.op == "Mod" else {}
    overflows = dtype.kind == "i" and ((a == np.iinfo(dtype).min) & (b == -1)).any()
    return draw.case([a, b], attributes).distrust("ort", when=overflows)  # It dies of SIGFPE.


@fuzz("Pow")
def test_pow(draw):
    dtype = draw.dtype()
    base_shape, exponent_shape = draw.broadcastable(2)
    base = draw.tensor(dtype, base_shape, extremes=is_float(dtype))
    exponent = draw.tensor(draw.dtype(1) if draw.opset >= 12 else dtype, exponent_shape, -4 if is_float(dtype) else 0)
    if is_integer(dtype) or draw.chance():
        exponent = exponent.astype(np.int64).astype(exponent.dtype)
    return draw.case([base, exponent])


@fuzz("BitShift")
def test_bit_shift(draw):
    dtype = draw.dtype()
    shape, count_shape = draw.broadcastable(2)
    inputs = [draw.tensor(dtype, shape, extremes=True), draw.tensor(dtype, count_shape, -2, 8 * dtype.itemsize + 2)]
    return draw.case(inputs, {"direction": draw.choice(["LEFT", "RIGHT"])})


@fuzz("PRelu")
def test_prelu(draw):
    dtype, shape = draw.dtype(), draw.shape()
    return draw.case([draw.tensor(dtype, shape), draw.tensor(dtype, draw.broadcast_to(shape))])


@fuzz("Where")
def test_where(draw):
    dtype = draw.dtype(1)
    return draw.case(map(draw.tensor, [bool, dtype, dtype], draw.broadcastable(3)), tolerance=0)


@fuzz("Clip")
def test_clip(draw):
    dtype = draw.dtype()
    x = draw.tensor(dtype, draw.shape(), extremes=True)
    if draw.opset < 11:
        return draw.case([x], draw.optional(min=draw.uniform(-3, 1), max=draw.uniform(-1, 3)))
    bounds = [draw.tensor(dtype, []) if draw.chance(0.7) else None for _ in range(2)]
    omits_bound = any(bound is None for bound in bounds)
    return draw.case([x, *bounds]).distrust("ort", when=omits_bound and is_float(dtype))  # It clips infinities.


@fuzz("Cast", "CastLike", cases=300)
def test_cast(draw):
    source, target = (draw.dtype(name, where=lambda dtype: dtype.kind != "O") for name in ("T1", "T2"))
    if target.name == "float8_e8m0fnu":
        x = draw.tensor(source, draw.shape(), 0.1, 100)
        x[x == 0] = 1  # The specification's table and the reference disagree on 0.
    elif is_float(source) and is_integer(target):
        x = draw.tensor(source, draw.shape(), 0, 1.4)  # Out of range is undefined.
        if target.name.endswith(("int2", "int4")):
            x = np.rint(x.astype(float)).clip(0, 1).astype(source)  # Each oracle rounds its own way.
    else:
        limit = draw.choice([0.01, 4, 500, 70000])
        x = draw.tensor(source, draw.shape(), -limit, limit, extremes=True)
    attributes = draw.optional(saturate=draw.randint(0, 1), round_mode=draw.choice(["up", "down", "nearest"]))
    to = onnx.helper.np_dtype_to_tensor_dtype(target)
    cast = Case("Cast", draw.opset, [x], {"to": to, **attributes}, tolerance=0)
    cast.expected = run_reference(cast)
    cast.distrust("ort", when=source == target)  # It copies, so infinities do not saturate.
    cast.distrust("ort", when=target.name == "float8_e4m3fn" and attributes.get("saturate") == 0)  # 480 becomes 448.
    if draw.op == "Cast":
        return cast
    return dataclasses.replace(cast, op=draw.op, inputs=[x, draw.tensor(target, draw.shape())], attributes=attributes)


@fuzz("BitCast")
def test_bit_cast(draw):
    def is_whole_bytes(dtype):
        return dtype.kind != "b" and not any(part in dtype.name for part in ("int2", "int4", "float4"))

    source = draw.dtype("T1", where=is_whole_bytes)
    target = draw.dtype("T2", where=lambda dtype: is_whole_bytes(dtype) and dtype.itemsize == source.itemsize)
    x = draw.tensor(source, draw.shape())
    return draw.case([x], {"to": onnx.helper.np_dtype_to_tensor_dtype(target)}, tolerance=0)


@pytest.mark.parametrize(
    ("op", "attributes", "lists"),
    [
        ("Scale", {"scale": 1.5}, []),
        ("Affine", {"alpha": 1.5, "beta": -2.0}, []),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}, []),
        ("ScaledTanh", {"alpha": 1.5, "beta": 0.25}, []),
        ("ParametricSoftplus", {"alpha": 1.5, "beta": 0.25}, []),
        ("Crop", {"border": [1, 2, 3, 0]}, []),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 3]}, []),
        ("DynamicSlice", {}, [[1], [-1], [2]]),
    ],
)
def test_dropped_experimental_operator_agrees_with_ort(op, attributes, lists):
    x = np.linspace(-4, 4, 2 * 3 * 5 * 6, dtype=np.float32).reshape(2, 3, 5, 6)
    assert check(Case(op, 8, [x, *map(ints, lists)], attributes).distrust("reference"))
