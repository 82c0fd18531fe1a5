import math

import numpy as np
from harness import Case, fuzz, ints, is_float, is_integer, run_reference

import onnx

INT64 = np.iinfo(np.int64)


def moving(draw, inputs, attributes=None, lists=(), **details):
    """A case whose results are exact. `lists` follow the inputs, or are attributes where the schema has those."""
    inputs, attributes = list(inputs), dict(attributes or {})
    for name, values in dict(lists).items():
        if name not in draw.schema.attributes:
            inputs.append(None if values is None else ints(values))
        elif values is not None:
            attributes[name] = values
    return draw.case(inputs, attributes, tolerance=0, **details)


def data(draw, shape):
    return draw.tensor(draw.dtype(), shape)


def has_zero(dtype):
    """For the others the reference fills with the number 0 and with NaN."""
    return dtype.name not in ("object", "float8_e8m0fnu")


def indices_below(draw, size, shape, dtype=np.int64):
    return draw.tensor(dtype, shape, -size if draw.opset >= 11 else 0, size - 1)


@fuzz("Identity", "Size", "Shape", "NonZero", "Dropout")
def test_whole_tensor(draw):
    x = data(draw, draw.shape())
    case = moving(draw, [x], draw.optional(start=draw.randint(-5, 5), end=draw.randint(-5, 5)))
    return case.distrust("ort", when=draw.op == "NonZero" and x.ndim == 0)  # It gives a scalar one coordinate.


@fuzz("Reshape")
def test_reshape(draw):
    shape = draw.shape()
    target = draw.sample(shape, len(shape)) + [1] * draw.randint(0, 1)
    if len(target) > 1 and draw.chance():
        target = [target[0] * target[1], *target[2:]]
    allows_zero = draw.opset >= 14 and (0 in shape or draw.chance())
    if not allows_zero:
        target = shape if 0 in shape else target
        target = [0 if shape[axis : axis + 1] == [size] and draw.chance() else size for axis, size in enumerate(target)]
    if target and 0 not in shape and draw.chance():
        target[draw.randrange(len(target))] = -1
    return moving(draw, [data(draw, shape), ints(target)], {"allowzero": 1} if allows_zero else {})


@fuzz("Flatten")
def test_flatten(draw):
    shape = draw.shape(1)
    return moving(draw, [data(draw, shape)], draw.optional(axis=draw.choice([len(shape), draw.axis(len(shape))])))


@fuzz("Squeeze")
def test_squeeze(draw):
    shape = draw.shape()
    axes = draw.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return moving(draw, [data(draw, shape)], lists={"axes": axes or None})


@fuzz("Unsqueeze")
def test_unsqueeze(draw):
    shape, count = draw.shape(), draw.randint(1, 3)
    x, axes = data(draw, shape), draw.axes(len(shape) + count, count, count)
    # Before opset 13 the reference adds the axes one by one.
    return moving(draw, [x], lists={"axes": axes}, expected=[np.expand_dims(x, axes)] if draw.opset < 13 else None)


@fuzz("Slice", cases=100)
def test_slice(draw):
    shape = draw.shape(1)
    named = draw.axes(len(shape), 1) if draw.chance(0.8) else None
    sizes = [shape[axis] for axis in named or range(len(shape))]
    starts, ends = (
        [draw.choice([0, -1, INT64.min, INT64.max, *(draw.randint(-n - 2, n + 2) for _ in range(4))]) for n in sizes]
        for _ in range(2)
    )
    lists = {"starts": starts, "ends": ends, "axes": named}
    if draw.opset >= 10 and draw.chance(0.7):
        lists["steps"] = [draw.choice([1, 1, 2, 3, -1, -1, -2, INT64.max, INT64.min + 1]) for _ in sizes]
    case = moving(draw, [data(draw, shape)], lists=lists)
    for size, start, end, step in zip(sizes, starts, ends, lists.get("steps", []), strict=False):
        case.distrust("ort", when=step < 0 and end == INT64.max)  # It runs to the front.
        case.distrust("reference", when=step < 0 and start < -size)  # NumPy does not clamp such a start to 0.
    return case


@fuzz("Concat")
def test_concat(draw):
    dtype, shape = draw.dtype(), draw.shape(1)
    axis, parts = draw.axis(len(shape)), []
    for _ in range(draw.randint(1, 4)):
        shape[axis] = draw.randint(0, 4)
        parts.append(draw.tensor(dtype, shape))
    return moving(draw, parts, {"axis": axis})


@fuzz("Split")
def test_split(draw):
    shape, count = draw.shape(1), draw.randint(1, 4)
    attributes = {"axis": draw.axis(len(shape))}
    lengths = [draw.randint(0, 4) for _ in range(count)] if draw.chance() else None
    size = sum(lengths) if lengths else count * draw.randint(1, 4)
    if not lengths and draw.opset >= 18:
        attributes["num_outputs"] = count
        size -= draw.randrange(min(count, size // count))
    shape[attributes["axis"]] = size
    return moving(draw, [data(draw, shape)], attributes, {"split": lengths}, outputs=count)


@fuzz("Expand")
def test_expand(draw):
    shape, target = draw.broadcastable(2)
    return moving(draw, [data(draw, shape), ints(target)])


@fuzz("Tile")
def test_tile(draw):
    shape = draw.shape(1, 3)
    return moving(draw, [data(draw, shape), ints([draw.size() for _ in shape])])


@fuzz("Pad", cases=100)
def test_pad(draw):
    mode = draw.choice(["constant", "reflect", "edge", "wrap"][: 4 if draw.opset >= 19 else 3])
    x = data(draw, draw.shape(1, empty=mode == "constant"))
    named = draw.axes(x.ndim, 1) if draw.opset >= 18 and draw.chance() else None
    pairs = []
    for axis in named or range(x.ndim):
        crop = max(x.shape[axis] - 1, 0) // 2
        pair = [draw.choice([0, draw.randint(-crop, 2), draw.randint(0, 9)]) for _ in range(2)]
        kept = x.shape[axis] + sum(min(pad, 0) for pad in pair)
        pairs.append([min(pad, kept - 1) for pad in pair] if mode == "reflect" else pair)  # The oracles reflect once.
    pads = [pair[side] for side in range(2) for pair in pairs]
    if draw.opset < 11:
        return moving(draw, [x], {"mode": mode, "pads": pads, **draw.optional(value=draw.randint(-8, 8) / 4)})
    value = draw.tensor(x.dtype, []) if draw.chance() or not has_zero(x.dtype) else None
    return moving(draw, [x, ints(pads), value, named and ints(named, draw.dtype(3))], {"mode": mode})


@fuzz("CenterCropPad")
def test_center_crop_pad(draw):
    x = draw.tensor(draw.dtype(where=has_zero), draw.shape(1))
    attributes = draw.optional(axes=draw.axes(x.ndim, 1))
    return moving(draw, [x, ints([draw.size() for _ in attributes.get("axes", x.shape)], draw.dtype(1))], attributes)


@fuzz("DepthToSpace", "SpaceToDepth")
def test_blocks(draw):
    block, shape = draw.randint(1, 3), np.array(draw.shape(4, 4))
    shape *= [1, block * block, 1, 1] if draw.op == "DepthToSpace" else [1, 1, block, block]
    return moving(draw, [data(draw, shape)], {"blocksize": block, **draw.optional(mode=draw.choice(["DCR", "CRD"]))})


@fuzz("Transpose")
def test_transpose(draw):
    shape = draw.shape(1, 5)
    return moving(draw, [data(draw, shape)], draw.optional(perm=draw.sample(range(len(shape)), len(shape))))


@fuzz("Gather")
def test_gather(draw):
    shape = draw.shape(1)
    axis = draw.axis(len(shape))
    shape[axis] = shape[axis] or 1
    indices = indices_below(draw, shape[axis], draw.shape(0, 2), draw.dtype(1))
    return moving(draw, [data(draw, shape), indices], {"axis": axis})


def scatter(draw, shape, indices, update_shape, attributes, make_distinct):
    reductions = ["none", "add", "mul", "max", "min", "mean"][
        : 1 + 2 * (draw.opset >= 16) + 2 * (draw.opset >= 18) + (draw.opset >= 29)
    ]
    reduction = draw.choice(reductions)
    if reduction == "none":
        dtype = draw.dtype()
        make_distinct(indices)
    else:
        attributes["reduction"] = reduction
        kinds = {"add": "iufVbc", "mul": "iufVbc", "mean": "iufV"}.get(reduction, "iufVb")
        dtype = draw.dtype(where=lambda dtype: dtype.kind in kinds)
    low, high = (0.5, 1.5) if is_float(dtype) else (-4, 4)
    return draw.case(
        [draw.tensor(dtype, shape, low, high), indices, draw.tensor(dtype, update_shape, low, high)], attributes
    )


@fuzz("GatherElements", "ScatterElements", "Scatter", cases=50)
def test_by_element(draw):
    shape = draw.shape(1, empty=False)
    axis = draw.axis(len(shape))
    index_shape = [size if draw.chance(0.7) else draw.randint(0, size) for size in shape]
    if draw.op == "GatherElements":
        index_shape[axis] = draw.size()
    indices = indices_below(draw, shape[axis], index_shape, draw.dtype(1))
    if draw.op == "GatherElements":
        return moving(draw, [data(draw, shape), indices], {"axis": axis})

    def make_distinct(indices):
        indices[...] = np.argsort(draw.numpy.random(shape), axis)[tuple(map(slice, index_shape))]

    return scatter(draw, shape, indices, index_shape, {"axis": axis}, make_distinct)


@fuzz("GatherND", "ScatterND", cases=50)
def test_by_slice(draw):
    shape = draw.shape(1, empty=False)
    attributes = draw.optional(batch_dims=draw.randrange(len(shape)))
    batch_rank = attributes.get("batch_dims", 0)
    sizes = shape[batch_rank : draw.randint(batch_rank + 1, len(shape))]
    leading = shape[:batch_rank] + draw.shape(0, 2)
    if draw.op == "ScatterND" and math.prod(leading) > math.prod(sizes):
        leading = [math.prod(sizes)]
    dtype = draw.dtype(1)
    indices = np.stack([indices_below(draw, size, leading, dtype) for size in sizes], -1)
    if draw.op == "GatherND":
        return moving(draw, [data(draw, shape), indices], attributes)

    def make_distinct(indices):
        chosen = draw.numpy.permutation(math.prod(sizes))[: math.prod(leading)]
        indices[...] = np.stack(np.unravel_index(chosen, sizes), -1).reshape(indices.shape)

    return scatter(draw, shape, indices, leading + shape[len(sizes) :], {}, make_distinct)


@fuzz("TensorScatter")
def test_tensor_scatter(draw):
    cache = data(draw, draw.shape(2))
    axis, mode = draw.randrange(1, cache.ndim), draw.choice(["linear", "circular"])
    size, shape = cache.shape[axis], list(cache.shape)
    shape[axis] = draw.randint(0, size)
    starts = draw.tensor(np.int64, shape[:1], 0, 3 * size if mode == "circular" else size - shape[axis])
    inputs = [cache, draw.tensor(cache.dtype, shape), starts if draw.chance(0.8) else None]
    return moving(draw, inputs, {"axis": draw.choice([axis, axis - cache.ndim]), "mode": mode})


@fuzz("Trilu")
def test_trilu(draw):
    inputs = [
        draw.tensor(draw.dtype(where=has_zero), draw.shape(2)),
        ints(draw.randint(-8, 8)) if draw.chance(0.8) else None,
    ]
    return moving(draw, inputs, draw.optional(upper=draw.randint(0, 1)))


@fuzz("OneHot")
def test_one_hot(draw):
    shape, depth = draw.shape(0, 3), draw.size(empty=False)
    dtypes = [np.int64, np.int64, np.float32] if draw.chance(0.3) else [draw.dtype(index) for index in range(3)]
    low = -depth - 2 if draw.opset >= 11 and np.dtype(dtypes[0]).kind != "u" else 0
    indices = draw.tensor(np.int64, shape, low, depth + 2).astype(dtypes[0])
    inputs = [indices, np.array(depth, dtypes[1]), draw.tensor(dtypes[2], [2])]
    return moving(draw, inputs, draw.optional(axis=draw.axis(len(shape) + 1)))


@fuzz("Compress")
def test_compress(draw):
    x = data(draw, draw.shape(1))
    attributes = draw.optional(axis=draw.axis(x.ndim))
    size = x.shape[attributes["axis"]] if attributes else x.size
    return moving(draw, [x, draw.tensor(bool, [draw.choice([size, draw.randint(0, size)])])], attributes)


@fuzz("Unique", cases=50)
def test_unique(draw):
    x = data(draw, draw.shape(1, 3))
    if is_float(x.dtype) or is_integer(x.dtype):
        x = draw.tensor(np.int64, x.shape, 0, 1 + draw.randint(0, 2)).astype(x.dtype)
    attributes = draw.optional(axis=draw.axis(x.ndim), sorted=draw.randint(0, 1))
    return moving(draw, [x], attributes, outputs=draw.randint(1, 4)).distrust("ort", when=x.size == 0)  # It aborts.


@fuzz("ReverseSequence")
def test_reverse_sequence(draw):
    shape, batch_axis = draw.shape(2), draw.randint(0, 1)
    lengths = draw.tensor(np.int64, [shape[batch_axis]], 0, shape[1 - batch_axis])
    return moving(draw, [data(draw, shape), lengths], {"batch_axis": batch_axis, "time_axis": 1 - batch_axis})


@fuzz("Pack", "Unpack")
def test_packing(draw):
    shape, bits = draw.shape(1, 3), draw.randint(1, 8)
    radix, group_size = draw.choice([(3, 5), (3, 39), (2, 62), (255, 7), (10, 3), (2**bits, 1), (2**bits, 1)])
    attributes = {"bits": bits} if group_size == 1 else {"radix": radix, "group_size": group_size}
    attributes["axis"] = draw.axis(len(shape))
    word = {"output_type": draw.choice([onnx.TensorProto.UINT8, onnx.TensorProto.UINT32])}
    codes = draw.tensor(np.uint8, shape, 0, radix - 1)
    packing = Case("Pack", draw.opset, [codes], attributes | word)
    if draw.op == "Pack":
        return packing
    return draw.case([*run_reference(packing), ints(shape[attributes["axis"]])], attributes, expected=[codes])
