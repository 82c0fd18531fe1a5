import numpy as np
from harness import fuzz, ints, is_float

COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
SCALES = [0.25, 0.5, 0.75, 1, 1, 1.5, 2, 2.5, 3]


def floats(values):
    return np.array(values, np.float32)


def draw_old_resize(draw):
    x, mode = (
        draw.tensor(np.float32, [2, 2, draw.randint(4, 9), draw.randint(4, 9)]),
        draw.choice(["nearest", "linear"]),
    )
    scales = [1.0, 1.0, *map(float, draw.choices([s for s in SCALES if s >= 1 or draw.op == "Resize"], k=2))]
    case = (
        draw.case([x], {"mode": mode, "scales": scales})
        if draw.opset < 9
        else draw.case([x, floats(scales)], {"mode": mode})
    )
    return case.distrust("reference")  # It knows only Upsample with whole scales, and Resize from opset 11 on.


@fuzz("Resize", cases=100)
def test_resize(draw):
    if draw.opset < 11:
        return draw_old_resize(draw)
    mode = draw.choice(["nearest", "linear", "cubic"])
    dtype = draw.dtype(where=lambda dtype: is_float(dtype) or (mode == "nearest" and dtype.kind in "iu"))
    x = draw.tensor(dtype, [draw.randint(1, 9) for _ in range(draw.choice([1, 2, 3, 4, 4, 4]))], -1, 1)
    attributes = {"mode": mode} | (draw.optional(axes=draw.axes(x.ndim, 1)) if draw.chance() else {})
    fixed = 2 if (x.ndim == 4 and "axes" not in attributes and draw.chance(0.8)) else 0
    shape = [x.shape[axis] for axis in attributes.get("axes", range(x.ndim))]
    scales = floats([1] * fixed + [draw.choice([s for s in SCALES if s * size >= 1]) for size in shape[fixed:]])
    coordinates = draw.choice(COORDINATES + ["half_pixel_symmetric"] * (draw.opset >= 19))
    attributes |= {"coordinate_transformation_mode": coordinates}
    attributes |= draw.optional(
        nearest_mode=draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        cubic_coeff_a=-0.5,
        extrapolation_value=7.0,
    )
    if mode != "nearest":
        attributes |= draw.optional(antialias=draw.randint(0, 1), exclude_outside=draw.randint(0, 1))
    empty = floats([]) if draw.opset < 13 else None
    roi, sizes = empty, None
    if coordinates == "tf_crop_and_resize":
        free = shape[fixed:]
        roi = floats(
            [0] * fixed + [draw.randint(-1, 3) / 8 for _ in free] + [1] * fixed + [draw.randint(5, 9) / 8 for _ in free]
        )
    if draw.chance():
        # Sizes that are a power of two times the input's, or any sizes where no tie has to be broken.
        wanted = [size * draw.choice([1, 2, 4]) if mode == "nearest" else draw.randint(1, 12) for size in shape[fixed:]]
        scales, sizes = empty, ints(shape[:fixed] + wanted)
        if not fixed and mode != "nearest":
            attributes |= draw.optional(keep_aspect_ratio_policy=draw.choice(["stretch", "not_larger", "not_smaller"]))
    # The evaluator works the weights of cubic resizing out in float32.
    case = draw.case([x, roi, scales, sizes], attributes, tolerance=1e-5 if dtype == np.float64 else None)
    # ONNX Runtime loses negative axes when it keeps the aspect ratio.
    case.distrust("ort", when="keep_aspect_ratio_policy" in attributes and min(attributes.get("axes", [0])) < 0)
    keeps_a_size = 1 in scales[fixed:] if sizes is None else (sizes == shape)[fixed:].any()
    return case.distrust(
        "ort", when=keeps_a_size and coordinates == "tf_crop_and_resize"
    )  # It does not crop that axis.


test_upsample = fuzz("Upsample")(draw_old_resize)


@fuzz("GridSample", cases=50)
def test_grid_sample(draw):
    dtype, rank = draw.dtype(where=is_float), 2 if draw.opset < 20 else draw.choice([1, 2, 2, 3])
    batch, mode = draw.randint(1, 2), draw.choice(["nearest", "linear", "cubic"])
    x = draw.tensor(dtype, [batch, draw.randint(1, 2)] + [draw.randint(2, 4) for _ in range(rank)], -1, 1)
    # Multiples of a sixteenth are exact in every type, and fall on ties.
    grid = draw.tensor(np.int32, [batch] + [draw.randint(1, 3) for _ in range(rank)] + [rank], -50, 50) / 16
    attributes = {"mode": "bi" + mode if draw.opset < 20 and mode != "nearest" else mode}
    attributes |= draw.optional(
        padding_mode=draw.choice(["zeros", "border", "reflection"]), align_corners=draw.randint(0, 1)
    )
    case = draw.case([x, grid.astype(draw.dtype(1))], attributes)
    # Unlike PyTorch and ONNX Runtime, the evaluator moves a point to the border before it takes the 16 neighbours.
    return case.distrust("reference", when=mode == "cubic" and attributes.get("padding_mode") == "border")


@fuzz("AffineGrid")
def test_affine_grid(draw):
    rank, batch = draw.randint(2, 3), draw.size(False)
    size = ints([batch, 3] + [draw.randint(2, 6) for _ in range(rank)])
    theta = draw.tensor(draw.dtype(), [batch, rank, rank + 1], -1, 1)
    return draw.case([theta, size], draw.optional(align_corners=draw.randint(0, 1)))


def draw_regions(draw, dtype):
    """Gives images, boxes that may reach outside them, and the image of each box."""
    x = draw.tensor(dtype, [draw.randint(1, 2), draw.randint(1, 2), draw.randint(1, 9), draw.randint(1, 9)], -1, 1)
    corners = draw.tensor(np.int32, [draw.randint(1, 3), 2], -12, 24)
    boxes = np.hstack([corners, corners + draw.tensor(np.int32, corners.shape, 0, 32)]) / 4
    return x, boxes.astype(dtype), draw.tensor(np.int64, [len(boxes)], 0, len(x) - 1)


@fuzz("RoiAlign")
def test_roi_align(draw):
    attributes = draw.optional(
        mode=draw.choice(["avg", "max"]),
        coordinate_transformation_mode=draw.choice(["half_pixel", "output_half_pixel"]),
        output_height=draw.choice([1, 2, 4]),
        output_width=draw.choice([1, 2, 4]),
        sampling_ratio=draw.randint(0, 2),
        spatial_scale=draw.choice([0.5, 2.0]),
    )
    case = draw.case(draw_regions(draw, draw.dtype()), attributes)
    return case.distrust("reference", when=draw.opset < 16)  # It shifts by half a pixel at every opset.


@fuzz("MaxRoiPool")
def test_max_roi_pool(draw):
    draw.opset = 21  # the last that an oracle knows
    x, boxes, images = draw_regions(draw, np.float32)
    attributes = {"pooled_shape": [draw.randint(1, 3), draw.randint(1, 3)]} | draw.optional(spatial_scale=0.5)
    return draw.case([x, np.hstack([floats(images[:, None]), boxes])], attributes)


@fuzz("NonMaxSuppression")
def test_non_max_suppression(draw):
    batch, count = draw.randint(1, 2), draw.choice([0, 1, 6, 30])
    # Few distinct values make equal scores and empty boxes common.
    boxes = floats(draw.tensor(np.int32, [batch, count, 4], 0, 6))
    scores = floats(draw.tensor(np.int32, [batch, draw.randint(1, 3), count], 0, 8) / 8)
    settings = [ints([draw.choice([0, 2, 5, 2**62])]), floats([draw.choice([0, 0.25, 0.5, 1])]), floats([0.5])]
    return draw.case(
        [boxes, scores, *settings[: draw.choice([0, 1, 2, 2, 3, 3])]],
        draw.optional(center_point_box=draw.randint(0, 1)),
    )
