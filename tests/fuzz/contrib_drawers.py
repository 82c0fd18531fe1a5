"""Drawers for ONNX Runtime's own operators. The onnx package has no schemas for these."""

import functools

import ml_dtypes
import numpy as np
from harness import draws, ints

contrib = functools.partial(draws, domain="com.microsoft")


def real_type(draw):
    return draw.choice([np.float32, np.float32, np.float32, np.float16])


def byte_type(draw):
    return draw.choice([np.uint8, np.int8])


def floats(draw, *shape, dtype=np.float32):
    return draw.tensor(dtype, shape, -1, 1)


def codes(draw, dtype, *shape):
    return draw.tensor(dtype, shape, -128, 255)


def scales(draw, *shape, dtype=np.float32):
    return draw.tensor(dtype, shape, 0.01, 0.03)


def below(draw, end, *shape, dtype=np.int32):
    return draw.tensor(dtype, shape, 0, end - 1)


def parameters(draw, dtype):
    return [scales(draw), codes(draw, dtype)]


def quantized(draw, dtype, *shape):
    return [codes(draw, dtype, *shape), *parameters(draw, dtype)]


def maybe(draw, value):
    return value if draw.chance() else None


def some(draw, **attributes):
    return {name: value for name, value in attributes.items() if draw.chance()}


def sizes(draw, count):
    return [draw.size(False) for _ in range(count)]


def width(draw):
    """Around the edges of vectors and panels."""
    return draw.choice([1, 3, 8, 15, 16, 17, 33, 65])


def window(draw):
    kernel = [draw.randint(1, 3), draw.randint(1, 3)]
    pads = [draw.randrange(size) for size in kernel * 2]
    return {"kernel_shape": kernel} | some(draw, strides=[draw.randint(1, 2), draw.randint(1, 2)], pads=pads)


@contrib("Gelu", "BiasGelu", "FastGelu", "QuickGelu")
def draw_gelu(draw):
    x = draw.tensor(real_type(draw), draw.shape(1))
    has_bias = draw.op == "BiasGelu" or (draw.op == "FastGelu" and draw.chance())
    attributes = some(draw, alpha=1.0) if draw.op == "QuickGelu" else {}
    return draw.case([x, draw.tensor(x.dtype, x.shape[-1:]) if has_bias else None], attributes)


@contrib("FusedConv")
def draw_fused_conv(draw):
    (batch, channels, filters), groups, attributes = sizes(draw, 3), draw.randint(1, 2), window(draw)
    activations = {"Relu": [], "Tanh": [], "LeakyRelu": [0.3], "Clip": [-0.5, 2.0], "HardSigmoid": [0.1, 0.4]}
    if draw.chance(0.8):
        name = attributes["activation"] = draw.choice(sorted(activations))
        attributes |= {"activation_params": activations[name]} if activations[name] else {}
    x = floats(draw, batch, groups * channels, draw.randint(3, 9), draw.randint(3, 9))
    weights, bias = (
        floats(draw, groups * filters, channels, *attributes["kernel_shape"]),
        floats(draw, groups * filters),
    )
    residual = maybe(draw, floats(draw, batch, groups * filters, 1, 1))
    return draw.case([x, weights, maybe(draw, bias), residual], attributes | {"group": groups})


@contrib("FusedGemm", "FusedMatMul", "TransposeMatMul")
def draw_fused_product(draw):
    (rows, depth), columns, flips = sizes(draw, 2), width(draw), {f"trans{x}": draw.randint(0, 1) for x in "AB"}
    batch = [] if draw.op == "FusedGemm" else sizes(draw, draw.randint(0, 2))
    a = floats(draw, *batch, *[rows, depth][:: 1 - 2 * flips["transA"]])
    b = floats(draw, *batch * draw.randint(0, 1), *[depth, columns][:: 1 - 2 * flips["transB"]])
    attributes = flips | some(draw, alpha=0.5)
    if draw.op == "FusedGemm":
        attributes |= draw.choice([{"activation": "Relu"}, {"activation": "LeakyRelu", "activation_alpha": 0.2}])
        return draw.case([a, b, maybe(draw, floats(draw, columns))], attributes)
    if draw.op == "FusedMatMul" and batch and b.ndim == a.ndim and draw.chance(0.3):
        return draw.case([np.moveaxis(a, -2, 0).copy(), b], attributes | {"transBatchA": 1})
    return draw.case([a, b], attributes)


@contrib("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def draw_skip_norm(draw):
    dtype, shape = real_type(draw), draw.shape(3, 3, empty=False)
    x, skip = floats(draw, *shape, dtype=dtype), floats(draw, *shape[draw.randint(0, 1) :], dtype=dtype)
    gamma, *others = floats(draw, 2 if "Simplified" in draw.op else 3, shape[-1], dtype=dtype)
    inputs = [x, skip, gamma, *(maybe(draw, other) for other in others)]
    return draw.case(inputs, some(draw, epsilon=0.1), outputs=draw.choice([1, 1, 4]))


@contrib("EmbedLayerNormalization", "QEmbedLayerNormalization")
def draw_embed_norm(draw):
    tokens, size = sizes(draw, 2), width(draw)
    ids, mask = [below(draw, 9, *tokens), below(draw, 2, *tokens)], maybe(draw, below(draw, 2, *tokens))
    shapes = [(9, size), (9, size), (2, size), (size,), (size,)]
    if draw.op == "EmbedLayerNormalization":
        inputs = [*ids, *(floats(draw, *shape) for shape in shapes), mask, maybe(draw, below(draw, 9, *tokens))]
        return draw.case(inputs, some(draw, epsilon=0.1), outputs=draw.randint(2, 3))
    tables = [codes(draw, np.uint8, *shape) for shape in shapes]
    return draw.case([*ids, *tables, mask, *scales(draw, 5), *codes(draw, np.uint8, 5)], outputs=2)


def padding_mask(draw, batch, queries, keys):
    forms = [[batch, keys], [batch, queries, keys]]
    return draw.choice([None, below(draw, keys, batch) + 1, below(draw, 2, *draw.choice(forms))])


@contrib("Attention", "QAttention")
def draw_self_attention(draw):
    (batch, queries, heads, size, depth), cached = sizes(draw, 5), draw.choice([0, 0, 3])
    past, keys = floats(draw, 2, batch, heads, cached, size) if cached else None, queries + cached
    bias, mask = floats(draw, 3 * heads * size), padding_mask(draw, batch, queries, keys)
    attributes = {"num_heads": heads} | some(draw, unidirectional=1, scale=0.7, mask_filter_value=-1.5)
    if draw.op == "Attention":
        inputs = [floats(draw, batch, queries, depth), floats(draw, depth, bias.size), bias, mask, past]
        inputs.append(maybe(draw, floats(draw, 1, heads, queries, keys)))
    else:
        each = draw.choice([(), bias.shape])
        inputs = [codes(draw, np.uint8, batch, queries, depth), codes(draw, np.int8, depth, bias.size), bias]
        inputs += [scales(draw), scales(draw, *each), mask, codes(draw, np.uint8), codes(draw, np.int8, *each), past]
    return draw.case(inputs, attributes, outputs=2 if cached else draw.randint(1, 2))


@contrib("MultiHeadAttention")
def draw_multi_head_attention(draw):
    (batch, queries, keys, heads, size), cached = sizes(draw, 5), draw.choice([0, 0, 3])
    is_split = not cached and draw.chance(0.3)
    pair = floats(draw, 2, batch, *([heads, keys, size] if is_split else [keys, heads * size]))
    inputs = [floats(draw, batch, queries, heads * size), *pair, maybe(draw, floats(draw, 3 * heads * size))]
    inputs += [
        padding_mask(draw, batch, queries, keys + cached),
        maybe(draw, floats(draw, 1, 1, queries, keys + cached)),
    ]
    inputs += list(floats(draw, 2, batch, heads, cached, size)) if cached else []
    attributes = {"num_heads": heads} | some(draw, unidirectional=1, scale=0.4)
    return draw.case(inputs, attributes, outputs=3 if cached else 1)


def rotary_tables(draw, half, dtype):
    angles = draw.tensor(np.float32, [24, half])
    return [np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)]


@contrib("RotaryEmbedding")
def draw_rotary_embedding(draw):
    (batch, tokens, heads, half), dtype = sizes(draw, 4), real_type(draw)
    x = floats(draw, batch, *draw.choice([[heads, tokens, 2 * half], [tokens, heads * 2 * half]]), dtype=dtype)
    positions = below(draw, 16, *draw.choice([[1], [batch, tokens]]), dtype=np.int64)
    attributes = some(draw, interleaved=1)
    if draw.chance():
        half = draw.randint(1, half)
        attributes |= {"num_heads": heads, "rotary_embedding_dim": 2 * half}
    return draw.case([x, positions, *rotary_tables(draw, half, dtype)], attributes)


@contrib("GroupQueryAttention")
def draw_group_query_attention(draw):
    dtype, batch, groups, size = real_type(draw), draw.randint(1, 2), draw.randint(1, 2), draw.choice([8, 16])
    heads, queries, capacity = groups * draw.randint(1, 3), draw.choice([1, 1, 2, 5]), draw.choice([0, 4, 12])
    lengths = below(draw, capacity + 1, batch) + queries
    inputs = [floats(draw, batch, queries, count * size, dtype=dtype) for count in (heads, groups, groups)]
    if draw.chance(0.3):
        inputs = [np.concatenate(inputs, -1), None, None]
    inputs += [
        *floats(draw, 2, batch, groups, capacity, size, dtype=dtype),
        lengths - 1,
        ints([max(lengths)], np.int32),
    ]
    attributes = {"num_heads": heads, "kv_num_heads": groups}
    attributes |= draw.choice(
        [{}, {}, {"softcap": 1.5}, {"local_window_size": 3}, {"smooth_softmax": 1}, {"scale": 0.3}]
    )
    if draw.chance():
        inputs += [*rotary_tables(draw, draw.choice([size // 2, size // 4]), dtype), None, None]
        inputs.append(maybe(draw, floats(draw, heads, dtype=dtype)))
        attributes |= {"do_rotary": 1} | some(draw, rotary_interleaved=1)
    return draw.case(inputs, attributes, outputs=3)


@contrib("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "QGemm")
def draw_integer_product(draw):
    dtype, depth, columns = byte_type(draw), width(draw), width(draw)
    rows, each = sizes(draw, 1 if draw.op == "QGemm" else draw.randint(1, 2)), draw.choice([(), (columns,)])
    b, b_scale, b_zero = codes(draw, dtype, depth, columns), scales(draw, *each), codes(draw, dtype, *each)
    bias = maybe(draw, floats(draw, columns))
    if draw.op == "DynamicQuantizeMatMul":
        return draw.case([floats(draw, *rows, depth), b, b_scale, maybe(draw, b_zero), bias])
    a, a_scale, a_zero = quantized(draw, byte_type(draw), *rows, depth)
    if draw.op == "MatMulIntegerToFloat":
        return draw.case([a, b, a_scale, b_scale, maybe(draw, a_zero), maybe(draw, b_zero), bias])
    attributes = some(draw, transB=1, alpha=0.5)
    inputs = [a, a_scale, a_zero, b.T.copy() if "transB" in attributes else b, b_scale, b_zero]
    inputs += [maybe(draw, below(draw, 5000, columns)), *parameters(draw, a.dtype) * draw.randint(0, 1)]
    return draw.case(inputs, attributes)


@contrib("QLinearAdd", "QLinearMul", "QLinearWhere")
def draw_quantized_binary(draw):
    dtype, (first, second, third) = byte_type(draw), draw.broadcastable(3)
    condition = [draw.tensor(bool, third)] * (draw.op == "QLinearWhere")
    operands = [*quantized(draw, dtype, *first), *quantized(draw, dtype, *second)]
    return draw.case([*condition, *operands, *parameters(draw, dtype)])


@contrib("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax")
def draw_quantized_unary(draw):
    dtype, shape = byte_type(draw), draw.shape(1)
    attributes = {
        "QLinearLeakyRelu": some(draw, alpha=0.3),
        "QLinearSigmoid": {},
        "QLinearSoftmax": {"axis": draw.axis(len(shape)), "opset": draw.choice([11, 13])},
    }
    return draw.case([*quantized(draw, dtype, *shape), *parameters(draw, dtype)], attributes[draw.op])


@contrib("QLinearConcat")
def draw_quantized_concat(draw):
    dtype, shape = byte_type(draw), draw.shape(1)
    parts = [value for _ in range(draw.randint(1, 3)) for value in quantized(draw, dtype, *shape)]
    return draw.case([*parameters(draw, dtype), *parts], {"axis": draw.axis(len(shape))})


@contrib("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearConv", "NhwcMaxPool")
def draw_quantized_window(draw):
    dtype, shape = byte_type(draw), [draw.randint(1, 2), *(draw.randint(3, 8) for _ in range(3))]
    x, result, layout = quantized(draw, dtype, *shape), parameters(draw, dtype), {"channels_last": draw.randint(0, 1)}
    if draw.op == "NhwcMaxPool":
        return draw.case(x[:1], window(draw))
    if draw.op == "QLinearGlobalAveragePool":
        return draw.case([*x, *result], layout)
    attributes = layout | window(draw)
    if draw.op == "QLinearAveragePool":
        return draw.case([*x, *result], attributes | some(draw, count_include_pad=1))
    channels, filters = shape[3 if layout["channels_last"] else 1], width(draw)
    weights = codes(draw, np.int8, filters, channels, *attributes["kernel_shape"])
    kernel = [weights, scales(draw, filters) / 8, np.zeros(filters, np.int8)]
    return draw.case([*x, *kernel, *result, maybe(draw, below(draw, 500, filters))], attributes)


@contrib("QuantizeLinear", "DequantizeLinear")
def draw_conversion(draw):
    dtype, shape = draw.choice([np.uint8, np.int8, np.int16, np.uint16]), draw.shape(1)
    axis = draw.axis(len(shape))
    each = draw.choice([(), (shape[axis],)])
    x = floats(draw, *shape) if draw.op == "QuantizeLinear" else codes(draw, dtype, *shape)
    return draw.case([x, scales(draw, *each), codes(draw, dtype, *each)], {"axis": axis})


@contrib("DynamicQuantizeLSTM")
def draw_quantized_lstm(draw):
    dtype, (steps, batch, depth, size) = byte_type(draw), sizes(draw, 4)
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    count, each = 1 + (direction == "bidirectional"), draw.choice([(), (4 * size,)])
    inputs = [floats(draw, steps, batch, depth), *(codes(draw, dtype, count, rows, 4 * size) for rows in (depth, size))]
    inputs += [maybe(draw, floats(draw, count, 8 * size)), maybe(draw, below(draw, steps, batch) + 1)]
    inputs += [maybe(draw, floats(draw, count, batch, size)), maybe(draw, floats(draw, count, batch, size)), None]
    inputs += [scales(draw, count, *each) / 4, codes(draw, dtype, count, *each)] * 2
    return draw.case(inputs, {"hidden_size": size, "direction": direction}, outputs=draw.randint(1, 3))


@contrib("MatMulNBits")
def draw_nbit_product(draw):
    dtype, bits, block, columns = real_type(draw), draw.choice([2, 4, 4, 8]), draw.choice([16, 32, 128]), width(draw)
    depth = draw.choice([block, 2 * block, draw.randint(1, 200)])
    blocks = -(-depth // block)
    packed_zeros = codes(draw, np.uint8, columns, -(-blocks * bits // 8))
    inputs = [floats(draw, *sizes(draw, draw.randint(0, 2)), depth, dtype=dtype)]
    inputs += [codes(draw, np.uint8, columns, blocks, block * bits // 8), scales(draw, columns, blocks, dtype=dtype)]
    inputs += [draw.choice([None, packed_zeros, draw.tensor(dtype, [columns, blocks], 0, 3)])]
    inputs += [
        below(draw, blocks, depth) if draw.chance(0.1) else None,
        maybe(draw, floats(draw, columns, dtype=dtype)),
    ]
    return draw.case(inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block})


@contrib("GatherBlockQuantized")
def draw_quantized_gather(draw):
    dtype, rows, blocks = real_type(draw), draw.size(False), draw.randint(1, 3)
    indices = draw.tensor(draw.choice([np.int32, np.int64]), draw.shape(0, 2), -rows, rows - 1)
    if draw.chance():
        bits = draw.choice([2, 4, 8])
        table, zeros = (
            codes(draw, np.uint8, rows, 2 * bits * blocks),
            codes(draw, np.uint8, rows, -(-blocks * bits // 8)),
        )
    else:
        bits, narrow = 4, draw.choice([ml_dtypes.int4, ml_dtypes.uint4])
        table, zeros = codes(draw, narrow, rows, 16 * blocks - draw.randint(0, 3)), codes(draw, narrow, rows, blocks)
    inputs = [table, indices, scales(draw, rows, blocks, dtype=dtype), maybe(draw, zeros)]
    return draw.case(inputs, {"bits": bits, "block_size": 16})


@contrib("Tokenizer")
def draw_tokenizer(draw):
    way = draw.choice([{"tokenexp": "."}, {"tokenexp": r"\w+"}, {"separators": [" "]}, {"separators": [""]}])
    attributes = way | {"mark": draw.randint(0, 1), "pad_value": "#", "mincharnum": 1}
    return draw.case([draw.tensor(object, draw.shape(1, 2, empty=False))], attributes)
