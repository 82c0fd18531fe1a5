"""Convolution and pooling. onnx's evaluator gets several geometries wrong, so the answers are worked out here."""

import dataclasses
import math

import numpy as np
from harness import fuzz, ints, is_float


@dataclasses.dataclass
class Axis:
    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self):
        return (self.kernel - 1) * self.dilation + 1

    def starts(self, ceil=False):
        room = self.size + self.before + self.after - self.span
        starts = range(-self.before, room - self.before + (self.stride if ceil else 1), self.stride)
        return starts[:-1] if ceil and starts[-1] >= self.size else starts


def draw_axes(draw, ranks=(1, 2, 2, 2, 3)):
    """Gives the axes, and the attributes that describe them."""
    known, axes = draw.schema.attributes, []
    auto_pad = draw.choice(["VALID", "SAME_UPPER", "SAME_LOWER"]) if "auto_pad" in known and draw.chance(0.3) else None
    dilates = "dilations" in known and draw.chance(0.4)
    for _ in range(draw.choice(ranks)):
        kernel, stride = draw.randint(1, 4), draw.choice([1, 1, 2, 3])
        pads = [0, 0] if auto_pad else [draw.randrange(kernel) for _ in range(2)]
        axis = Axis(0, kernel, stride, draw.randint(1, 3) if dilates else 1, *pads)
        axis.size = max(1, axis.span - sum(pads)) + draw.choice([0, 1, 2, 3, 4, 5, 6 if axes else 20])
        if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            total = max(0, (math.ceil(axis.size / stride) - 1) * stride + axis.span - axis.size)
            axis.before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            axis.after = total - axis.before
        axes.append(axis)
    attributes = {"kernel_shape": [axis.kernel for axis in axes], "strides": [axis.stride for axis in axes]}
    if dilates:
        attributes["dilations"] = [axis.dilation for axis in axes]
    pads = [axis.before for axis in axes] + [axis.after for axis in axes]
    return axes, attributes | ({"auto_pad": auto_pad} if auto_pad else {"pads": pads})


def windows_of(x, axes, padding, overhang=None):
    """[batch, channel, *windows, taps]. With a value for the overhang, the number of windows is rounded up."""
    x = np.pad(x, [(0, 0)] * 2 + [(axis.before, axis.after) for axis in axes], constant_values=padding)
    x = np.pad(x, [(0, 0)] * 2 + [(0, axis.stride) for axis in axes], constant_values=overhang or 0)
    starts = [np.array(axis.starts(overhang is not None)) + axis.before for axis in axes]
    taps = []
    for tap in np.ndindex(*[axis.kernel for axis in axes]):
        positions = [first + t * axis.dilation for first, t, axis in zip(starts, tap, axes, strict=True)]
        taps.append(x[(..., *np.ix_(*positions))])
    return np.stack(taps, -1)


def per_channel(values, rank):
    return np.asarray(values, np.float64).reshape([-1] + [1] * rank)


def convolve(x, weights, groups, axes):
    patches = np.split(windows_of(x.astype(np.float64), axes, 0), groups, 1)
    filters = np.split(weights.astype(np.float64).reshape(*weights.shape[:2], -1), groups)
    return np.concatenate([np.einsum("nc...t,mct->nm...", *pair) for pair in zip(patches, filters, strict=True)], 1)


def draw_convolution(draw, dtypes, low, high, ranks=(1, 2, 2, 2, 3)):
    axes, attributes = draw_axes(draw, ranks)
    groups, channels, filters = draw.choice([1, 1, 2, 3]), draw.size(False), draw.choice([1, 2, 3, 17])
    x = draw.tensor(dtypes[0], [draw.size() % 4, groups * channels] + [axis.size for axis in axes], low, high)
    weights = draw.tensor(dtypes[1], [groups * filters, channels] + attributes["kernel_shape"], low, high)
    if draw.chance():
        del attributes["kernel_shape"]
    return x, weights, axes, attributes | {"group": groups}


def misplaces_same_padding(attributes, axes):
    """ONNX Runtime ignores dilations when it pads, and pads by a negative amount where windows leave a gap."""
    is_same = attributes.get("auto_pad", "").startswith("SAME")
    return is_same and any(axis.dilation > 1 or axis.stride > axis.kernel for axis in axes)


@fuzz("Conv")
def test_conv(draw):
    dtype = draw.dtype()
    x, weights, axes, attributes = draw_convolution(draw, [dtype] * 2, -0.5, 0.5)
    bias = draw.tensor(dtype, weights.shape[:1]) if draw.chance() else None
    y = convolve(x, weights, attributes["group"], axes) + per_channel(0 if bias is None else bias, len(axes))
    return draw.case([x, weights, bias], attributes, expected=[y.astype(dtype)])


@fuzz("ConvInteger", "QLinearConv")
def test_quantized_conv(draw):
    x, weights, axes, attributes = draw_convolution(draw, [draw.dtype("T1"), draw.dtype("T2")], -128, 255)
    each = draw.choice([(), weights.shape[:1]])
    x_zero, weight_zero = draw.tensor(x.dtype, (), -128, 255), draw.tensor(weights.dtype, each, -128, 255)
    sums = convolve(
        x - per_channel(x_zero, 0), weights - per_channel(weight_zero, len(axes) + 1), attributes["group"], axes
    )
    saturates = np.int8 in (x.dtype, weights.dtype)  # ONNX Runtime may then add pairs of products in 16 bits.
    if draw.op == "ConvInteger":
        case = draw.case([x, weights, x_zero, weight_zero], attributes, expected=[sums.astype(np.int32)])
        return case.distrust("ort", when=saturates)
    # Powers of two leave no doubt about the rounding, and make ties common.
    x_scale, y_scale = np.array(0.5, np.float32), np.array(2.0 ** draw.randint(1, 9), np.float32)
    weight_scale = np.array(2.0 ** draw.tensor(np.int8, each, -2, 0), np.float32)
    y_zero, bias = draw.tensor(draw.dtype("T3"), (), -9, 9), draw.tensor(np.int32, weights.shape[:1], -999, 999)
    y = np.rint((sums + per_channel(bias, len(axes))) * per_channel(x_scale * weight_scale / y_scale, len(axes)))
    y = np.clip(y + y_zero, np.iinfo(y_zero.dtype).min, np.iinfo(y_zero.dtype).max).astype(y_zero.dtype)
    inputs = [x, x_scale, x_zero, weights, weight_scale, weight_zero, y_scale, y_zero, bias]
    return draw.case(inputs, attributes, expected=[y]).distrust("ort", when=saturates)


@fuzz("DeformConv")
def test_deform_conv(draw):
    """Whole offsets that are the same everywhere shift the padding; others are left to the oracles."""
    dtype, is_shift = draw.dtype(), draw.chance()
    x, weights, axes, attributes = draw_convolution(draw, [dtype] * 2, -0.5, 0.5, (1, 2, 3) if is_shift else (2,))
    groups = draw.choice([count for count in (1, 2, 3) if x.shape[1] % count == 0])
    taps, windows = groups * weights[0, 0].size, [len(axis.starts()) for axis in axes]
    attributes["offset_group"] = groups
    if is_shift:
        offsets = np.ones([len(x), taps * len(axes), *windows], dtype)
        padded = np.pad(x, [(0, 0)] * 2 + [(axis.before, axis.after + 1) for axis in axes])
        bare = [dataclasses.replace(a, size=a.size + a.before + a.after, before=0, after=0) for a in axes]
        y = convolve(padded[(..., *[slice(1, None)] * len(axes))], weights, attributes["group"], bare)
        return draw.case([x, weights, offsets], attributes, expected=[y.astype(dtype)])
    offsets = draw.tensor(dtype, [len(x), 2 * taps, *windows], -2, 2)
    mask = draw.tensor(dtype, [len(x), taps, *windows], 0, 1) if draw.chance() else None
    case = draw.case([x, weights, offsets, draw.tensor(dtype, weights.shape[:1]), mask], attributes)
    case.tolerance = 1e-5 if dtype == np.float64 else None  # The evaluator keeps coordinates in float32.
    return case.distrust("reference", when=offsets.size * weights.size > 20000)  # It would take minutes.


@fuzz("ConvTranspose")
def test_conv_transpose(draw):
    dtype, groups, channels, filters = draw.dtype(), draw.choice([1, 1, 2, 3]), draw.size(False), draw.size(False)
    axes, attributes = draw_axes(draw)
    auto_pad, extras = attributes.get("auto_pad", ""), [draw.randrange(axis.stride) for axis in axes]
    x = draw.tensor(dtype, [draw.randint(1, 2), groups * channels] + [axis.size + 2 for axis in axes], -0.5, 0.5)
    weights = draw.tensor(dtype, [groups * channels, filters, *attributes["kernel_shape"]], -0.5, 0.5)
    bias = draw.tensor(dtype, [groups * filters])
    whole = [
        (n - 1) * axis.stride + axis.span + extra for n, axis, extra in zip(x.shape[2:], axes, extras, strict=True)
    ]
    y = np.zeros([len(x), groups, filters, *whole])
    grouped = x.astype(np.float64).reshape(len(x), groups, channels, *x.shape[2:])
    for tap in np.ndindex(*weights.shape[2:]):
        kernel = weights[(..., *tap)].astype(np.float64).reshape(groups, channels, filters)
        places = [t * a.dilation + a.stride * np.arange(n) for t, a, n in zip(tap, axes, x.shape[2:], strict=True)]
        y[(..., *np.ix_(*places))] += np.einsum("ngc...,gcm->ngm...", grouped, kernel)
    y = y.reshape(len(x), -1, *whole)
    sizes = (
        [n * axis.stride for n, axis in zip(x.shape[2:], axes, strict=True)] if auto_pad.startswith("SAME") else None
    )
    if draw.chance(0.25):
        sizes = attributes["output_shape"] = [size - draw.randint(0, 2) for size in whole]
    grows = sizes and any(size > most for size, most in zip(sizes, whole, strict=True))
    for index, axis in enumerate(axes):
        if sizes:
            total = whole[index] - sizes[index]
            axis.before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            axis.after = total - axis.before
        y = np.pad(y, [(4, 4) if other == index + 2 else (0, 0) for other in range(y.ndim)])
        y = y.take(range(4 + axis.before, 4 + whole[index] - axis.after), index + 2)
    attributes |= {"group": groups, "output_padding": extras}
    case = draw.case([x, weights, bias], attributes, expected=[(y + per_channel(bias, len(axes))).astype(dtype)])
    return case.distrust("ort", when=grows)  # Its output is then shorter than SAME padding promises.


def draw_pool(draw):
    dtype, (axes, attributes) = draw.dtype(), draw_axes(draw)
    attributes |= draw.optional(
        count_include_pad=draw.randint(0, 1), p=draw.randint(1, 3), storage_order=draw.randint(0, 1)
    )
    attributes |= draw.optional(ceil_mode=1) if "pads" in attributes else {}
    x = draw.tensor(dtype, [draw.randint(1, 2), draw.choice([1, 3, 19])] + [axis.size for axis in axes])
    overhang = np.nan if "ceil_mode" in attributes else None
    windows = windows_of(x.astype(np.float64), axes, 0 if attributes.get("count_include_pad") else np.nan, overhang)
    if np.isnan(windows).all(-1).any():
        return draw_pool(draw)  # The specification gives no value to a window of padding alone.
    if draw.op == "AveragePool":
        expected = [np.nanmean(windows, -1).astype(dtype)]
    elif draw.op == "LpPool":
        order = attributes.get("p", 2)
        expected = [(np.nansum(np.abs(windows) ** order, -1) ** (1 / order)).astype(dtype)]
    else:
        expected = [np.nanmax(windows, -1).astype(dtype)]
    if len(draw.schema.outputs) == 2 and draw.chance():
        pixels = np.arange(x[0, 0].size).reshape(x.shape[2:], order="F" if attributes.get("storage_order") else "C")
        places = pixels + np.arange(0, x.size, pixels.size).reshape(x.shape[:2] + (1,) * len(axes))
        places = windows_of(places.astype(np.float64), axes, np.nan, overhang)
        expected.append(
            np.take_along_axis(places, np.nanargmax(windows, -1, keepdims=True), -1)[..., 0].astype(np.int64)
        )
    case = draw.case([x], attributes, outputs=len(expected), expected=expected)
    return case.distrust("ort", when=misplaces_same_padding(attributes, axes))


test_pool = fuzz("MaxPool", "AveragePool", "LpPool")(draw_pool)


@fuzz("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")
def test_global_pool(draw):
    x = draw.tensor(draw.dtype(), draw.shape(3, 5, empty=False))
    attributes, wide = draw.optional(p=draw.randint(1, 3)), x.astype(np.float64).reshape(*x.shape[:2], -1)
    norm = np.linalg.norm(wide, attributes.get("p", 2), -1)
    y = {"GlobalMaxPool": wide.max(-1), "GlobalAveragePool": wide.mean(-1), "GlobalLpPool": norm}[draw.op]
    return draw.case([x], attributes, expected=[y.astype(x.dtype).reshape(x.shape[:2] + (1,) * (x.ndim - 2))])


@fuzz("MaxUnpool")
def test_max_unpool(draw):
    axes, attributes = draw_axes(draw)
    shape = [draw.randint(1, 2), draw.size(False)]
    x = draw.tensor(draw.dtype(), shape + [len(axis.starts()) for axis in axes])
    sizes = ints(shape + [axis.size for axis in axes])
    least = [(len(a.starts()) - 1) * a.stride + a.span - a.before - a.after for a in axes]
    is_sized = min(least) < 1 or draw.chance()
    indices = draw.tensor(np.int64, x.shape, 0, math.prod(sizes if is_sized else shape + least) - 1)
    return draw.case([x, indices, sizes if is_sized else None], attributes)


@fuzz("Col2Im")
def test_col2im(draw):
    axes, attributes = draw_axes(draw, (2, 2, 3))
    block, windows = attributes.pop("kernel_shape"), math.prod(len(axis.starts()) for axis in axes)
    dtype = draw.dtype(where=lambda dtype: is_float(dtype) or dtype.kind in "iu")
    x = draw.tensor(dtype, [draw.randint(1, 2), draw.randint(1, 2) * math.prod(block), windows], -1, 1)
    y = np.zeros([len(x), x.shape[1] // math.prod(block)] + [axis.size for axis in axes])
    places = (
        windows_of(np.arange(y.size).reshape(y.shape), axes, -1)
        .reshape(*y.shape[:2], windows, -1)
        .swapaxes(2, 3)
        .ravel()
    )
    np.add.at(y.reshape(-1), places[places >= 0], x.astype(np.float64).ravel()[places >= 0])
    case = draw.case([x, ints(y.shape[2:]), ints(block)], attributes, expected=[y.astype(dtype)])
    return case.distrust("ort", when=len(axes) == 3 and "dilations" in attributes)  # It misplaces some blocks.


@fuzz("CausalConvWithState")
def test_causal_conv(draw):
    dtype, batch, channels, taps = draw.dtype(), draw.size(False), draw.size(False), draw.randint(1, 4)
    attributes = draw.optional(activation=draw.choice(["none", "silu", "swish"]), dilation=draw.randint(1, 3))
    shapes = (
        [batch, channels, draw.size()],
        [channels, 1, taps],
        [channels],
        [batch, channels, (taps - 1) * attributes.get("dilation", 1)],
    )
    inputs = [
        draw.tensor(dtype, shape, -1, 1) if index < 2 or draw.chance() else None for index, shape in enumerate(shapes)
    ]
    return draw.case(inputs, attributes, outputs=2)
