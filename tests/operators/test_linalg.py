import numpy as np
from harness import fuzz, is_integer


def side(draw):
    """Now and then it is longer than a panel of the matrix product."""
    return draw.choice([33, 70, 130]) if draw.chance(0.15) else draw.size()


def factor(draw, dtype, shape):
    return draw.tensor(dtype, shape) if is_integer(dtype) else draw.tensor(dtype, shape, -0.5, 0.5)


def draw_product_shapes(draw):
    rows, depth, columns, batch = side(draw), side(draw), side(draw), [draw.size() for _ in range(draw.randint(0, 2))]
    left = [depth] if draw.chance(0.15) else [*draw.broadcast_to(batch), rows, depth]
    return left, [depth] if draw.chance(0.15) else [*draw.broadcast_to(batch), depth, columns]


@fuzz("MatMul")
def test_matmul(draw):
    dtype = draw.dtype()
    shapes = draw_product_shapes(draw)
    return draw.case(
        [draw.tensor(dtype, s, extremes=True) if is_integer(dtype) else factor(draw, dtype, s) for s in shapes]
    )


@fuzz("MatMulInteger", "QLinearMatMul")
def test_quantized_matmul(draw):
    dtypes = [draw.dtype(name, is_integer) for name in ("T1", "T2", "T3")]
    a, b = (
        draw.tensor(dtype, shape, -128, 255) for dtype, shape in zip(dtypes, draw_product_shapes(draw), strict=False)
    )
    rows = draw.choice([(), (1,), a.shape[-2:-1], (*a.shape[:-1], 1) if a.ndim > 1 else ()])
    columns = draw.choice([(), b.shape[-1:], (*b.shape[:-2], 1, b.shape[-1])]) if b.ndim > 1 else ()
    a_zero, b_zero = draw.tensor(a.dtype, rows, -128, 255), draw.tensor(b.dtype, columns, -128, 255)

    def product(a_scale=1.0, b_scale=1.0):
        down = (*rows, 1) if len(rows) == 1 and a.ndim > 1 else rows
        left = (a - a_zero.reshape(down).astype(np.float64)) * np.broadcast_to(a_scale, rows).reshape(down)
        return left @ ((b - b_zero.astype(np.float64)) * b_scale)

    # ONNX Runtime may add pairs of products with int8 in 16 bits, and dies of SIGFPE on some empty operands.
    misleads = np.int8 in (a.dtype, b.dtype) or 0 in (a.size, b.size)
    if draw.op == "MatMulInteger":
        return draw.case([a, b, a_zero, b_zero], expected=[product().astype(np.int32)]).distrust("ort", when=misleads)
    # Powers of two leave no doubt about the rounding.
    scale_type = draw.dtype(1)
    a_scale, b_scale = (2.0 ** draw.tensor(np.int64, shape, -2, 0) for shape in (rows, columns))
    y_scale, y_zero = 2.0 ** draw.randint(1, 9), draw.tensor(dtypes[2], ())
    y = np.clip(np.rint(product(a_scale, b_scale) / y_scale) + y_zero, np.iinfo(dtypes[2]).min, np.iinfo(dtypes[2]).max)
    scales = [np.array(scale).astype(scale_type) for scale in (a_scale, b_scale, y_scale)]
    inputs = [a, scales[0], a_zero, b, scales[1], b_zero, scales[2], y_zero]
    return draw.case(inputs, expected=[y.astype(dtypes[2])]).distrust("ort", when=misleads)


@fuzz("Gemm")
def test_gemm(draw):
    dtype, rows, depth, columns = draw.dtype(), side(draw), side(draw), side(draw)
    factors = [0.0, 1.0, 2.0] if is_integer(dtype) else [0.0, 1.0, -0.75]
    attributes = draw.optional(alpha=draw.choice(factors), beta=draw.choice(factors), transA=1, transB=1)
    leading = [*draw.shape(0, 2), rows][draw.chance(0.2) :] if draw.opset >= 29 else [rows]
    a, b = factor(draw, dtype, [*leading, depth]), factor(draw, dtype, [depth, columns])
    c = draw.tensor(dtype, draw.broadcast_to([*leading, columns])) if draw.opset < 11 or draw.chance(0.7) else None
    a = a.swapaxes(-1, -2).copy() if "transA" in attributes and leading else a
    return draw.case([a, b.T.copy() if "transB" in attributes else b, c], attributes)


@fuzz("GroupedMatMul")
def test_grouped_matmul(draw):
    dtype, groups, rows, depth, columns = draw.dtype(), draw.size(False), side(draw), side(draw), side(draw)
    x, weights = factor(draw, dtype, [rows, depth]), factor(draw, dtype, [groups, depth, columns])
    indices = draw.tensor(draw.dtype(2), [rows, draw.size()], 0, groups - 1)
    bias = draw.tensor(dtype, [groups, columns]) if draw.chance() else None
    y = np.einsum("mk,mskn->msn", x.astype(np.float64), weights[indices].astype(np.float64))
    y += 0 if bias is None else bias[indices].astype(np.float64)
    attributes = draw.optional(transB=1)
    inputs = [x, weights.swapaxes(1, 2).copy() if attributes else weights, indices, bias]
    return draw.case(inputs, attributes, expected=[y.astype(dtype)])


@fuzz("Einsum", cases=100)
def test_einsum(draw):
    dtype, sizes = draw.dtype(), {letter: draw.size() for letter in "abcZY"}
    batch = [draw.size() for _ in range(draw.randint(0, 2))] if draw.chance(0.3) else None
    terms, operands = [], []
    for _ in range(draw.choice([1, 2, 2, 2, 3])):
        letters = (draw.choices if draw.chance(0.2) else draw.sample)(sorted(sizes), k=draw.randint(0, 4))
        shape, cut = [sizes[letter] for letter in letters], draw.randint(0, len(letters))
        if batch is not None:
            letters.insert(cut, "...")
            shape[cut:cut] = [1 if draw.chance(0.25) else size for size in batch]
        terms.append("".join(letters))
        operands.append(factor(draw, dtype, shape))
    equation, used = ", ".join(terms), sorted(set(sizes) & set("".join(terms)))
    if draw.chance(0.8):
        kept = draw.sample(used, max(0, len(used) - draw.choice([0, 1, 1, 1, 2, 5])))
        equation += " -> " + "".join(kept) + ("" if batch is None else "...")
    return draw.case(operands, {"equation": equation}).distrust(
        "ort", when=any(x.size == 0 for x in operands)
    )  # SIGFPE


@fuzz("Det")
def test_det(draw):
    size = draw.size()
    return draw.case([draw.tensor(draw.dtype(), [*draw.shape(0, 2), size, size], -1, 1)])
