"""The steps before a model, against Pillow and NumPy, on ferrule and on ONNX Runtime."""

import io
import os

import ferrule
import numpy as np
import pytest
from PIL import Image, ImageOps
from wrap_support import expect, identity, make_model, noise, pixels, run, signature, value, wrap

from onnx import helper

ANY_PICTURE = identity(np.uint8, ["h", "w", "c"])
FILTERS = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}
MEANS, DEVIATIONS = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def resized(picture, height, width, method=Image.BILINEAR):
    """The width first, as Pillow does but for pictures that lose far more rows than columns."""
    return np.asarray(Image.fromarray(picture).resize((width, len(picture)), method).resize((width, height), method))


@pytest.mark.parametrize("opset", [7, 11, 17, 21])
def test_the_usual_steps(opset):
    steps = ["center-crop=24,20", "to-float", "channels-first", "normalize=0.5,0.5", "unsqueeze=0"]
    model = wrap(identity(np.float32, ["batch", 3, 24, 20], opset), steps)
    assert signature(model.graph.input) == {"x": ["height", "width", 3]}
    assert model.opset_import[0].version == max(opset, 18)
    picture = pixels(31, 40, 3)
    expect((picture[3:27, 10:30].transpose(2, 0, 1)[None] / np.float32(255) - 0.5) / 0.5, picture, atol=1e-6)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("size", [(20, 33), (150, 200), (30, 171), (97, 10), (1, 1)])
def test_resize(name, size):
    wrap(ANY_PICTURE, f"resize={size[0]},{size[1]},{name}")
    picture = pixels(97, 131, 3)
    expected = resized(picture, *size, FILTERS[name])
    expect(expected, picture, atol=1)
    # Only a sum that is a half, or within rounding of one, may go the other way.
    assert np.mean(run(ferrule, picture)["y"] != expected) < 0.01


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("channels_first", [False, True])
def test_resize_of_floats(name, channels_first):
    picture = pixels(97, 131, 3)
    planes = np.stack([resized(picture[..., c] / np.float32(255), 20, 33, FILTERS[name]) for c in range(3)])
    moves = ["channels-first", "unsqueeze=0"] if channels_first else []
    expected = planes[None] if channels_first else planes.transpose(1, 2, 0)
    wrap(identity(np.float32, expected.shape), ["to-float", *moves, f"resize=20x33,{name}"])
    expect(expected, picture, atol=1e-5)


def test_resize_to_the_nearest():
    wrap(ANY_PICTURE, "resize=7,50,nearest")
    picture = pixels(31, 17, 3)
    expect(resized(picture, 7, 50, Image.NEAREST), picture)


@pytest.mark.parametrize(
    "step, size",
    [(step, (40, 66)) for step in ("resize=shorter=40", "resize=40", "resize=shorter:40", "Resize_Shorter=40")]
    + [("resize=longer=41", (25, 41)), ("resize=41,longer", (25, 41)), ("resize=longer=1", (1, 1))],
)
def test_resize_by_one_side(step, size):
    wrap(ANY_PICTURE, step)
    picture = pixels(60, 100, 3)
    expect(resized(picture, *size), picture, atol=1)
    upright = picture.transpose(1, 0, 2).copy()
    expect(resized(upright, *size[::-1]), upright, atol=1)


@pytest.mark.parametrize("margin", range(-3, 9))
def test_center_crop(margin):
    picture = pixels(10 + margin, 17, 3)
    for option, top in [("", int(margin / 2)), (",round", round(margin / 2) if margin > 0 else int(margin / 2))]:
        wrap(ANY_PICTURE, "center-crop=10,12" + option)
        expect(Image.fromarray(picture).crop((2, top, 14, top + 10)), picture)


@pytest.mark.parametrize("size", [(60, 100), (100, 37), (12, 16), (5, 5)])
@pytest.mark.parametrize("option, fill", [("", 0), (",114", 114), (",fill=255", 255)])
def test_letterbox(size, option, fill):
    wrap(identity(np.uint8, [24, 32, 3]), "letterbox=24,32" + option)
    picture = pixels(*size, 3)
    inner = ImageOps.contain(Image.fromarray(picture), (32, 24), Image.BILINEAR)
    expected = Image.new("RGB", (32, 24), (fill,) * 3)
    expected.paste(inner, ((32 - inner.width) // 2, (24 - inner.height) // 2))
    expect(expected, picture, atol=1)


@pytest.mark.parametrize("opset", [7, 13])
def test_colours(opset):
    picture = pixels(64, 64, 3)
    wrap(identity(np.uint8, ["h", "w", 3], opset), "swap-channels")
    expect(picture[..., ::-1], picture)
    wrap(identity(np.uint8, ["h", "w", 1], opset), "grey")
    expect(np.asarray(Image.fromarray(picture).convert("L"))[..., None], picture)
    wrap(identity(np.uint8, ["h", "w"], opset), ["grey", "squeeze=-1"])
    expect(Image.fromarray(picture).convert("L"), picture)
    wrap(identity(np.float32, [1, "h", "w"], opset), ["to-float", "channels-first", "gray"])
    expect((picture @ np.float32([0.299, 0.587, 0.114]) / 255)[None], picture, atol=1e-5)


@pytest.mark.parametrize("step, low, high", [("to-float", 0, 1), ("to-float=0,255", 0, 255), ("to_float=-1,1", -1, 1)])
@pytest.mark.parametrize("dtype, atol", [(np.float32, 2e-7), (np.float16, 0), (np.float64, 2e-7)])
def test_to_float(step, low, high, dtype, atol):
    wrap(identity(dtype, [16, 16]), step)
    every_byte = np.arange(256, dtype=np.uint8).reshape(16, 16)
    expect((every_byte / 255 * (high - low) + low).astype(dtype), every_byte, atol=atol)


@pytest.mark.parametrize(
    "numbers",
    [
        "mean=0.485,0.456,0.406,std=0.229,0.224,0.225",
        "std=[0.229, 0.224, 0.225], mean=[0.485, 0.456, 0.406]",
        "0.485,0.456,0.406,0.229,0.224,0.225",
        "0.485,0.229,0.456,0.224,0.406,0.225",
        "0.485,0.456,0.406:0.229,0.224,0.225",
        "0.485,0.456,0.406/0.229,0.224,0.225",
        "0.485:0.229,0.456:0.224,0.406:0.225",
        "(0.485,0.229),(0.456,0.224),(0.406,0.225)",
        "imagenet",
    ],
)
def test_normalize_in_either_layout(numbers):
    last = noise(2, 5, 6, 3)
    wrap(identity(np.float32, ["n", 5, 6, 3]), "normalize=" + numbers)
    expect((last - MEANS) / DEVIATIONS, last, atol=2e-6)
    wrap(identity(np.float32, ["n", 3, 5, 6]), "normalize=" + numbers)
    expect(((last - MEANS) / DEVIATIONS).transpose(0, 3, 1, 2), last.transpose(0, 3, 1, 2).copy(), atol=2e-6)


def test_steps_that_keep_the_size_take_a_batch_and_keep_the_opset():
    model = wrap(identity(np.float32, ["n", 3, 5, 6], opset=9), ["to-float", "channels-first"])
    assert signature(model.graph.input) == {"x": ["n", 5, 6, 3]}
    assert model.opset_import[0].version == 9
    batch = pixels(2, 5, 6, 3)
    expect(batch.transpose(0, 3, 1, 2) / np.float32(255), batch, atol=1e-7)


def test_decode():
    wrap(ANY_PICTURE, ["decode", "center-crop=8,8"])
    picture, file = pixels(10, 12, 3), io.BytesIO()
    Image.fromarray(picture).save(file, "PNG")
    stream = np.frombuffer(file.getvalue(), np.uint8)
    np.testing.assert_array_equal(run(ferrule, stream)["y"], picture[1:9, 2:10])
    with pytest.raises(ferrule.errors.Error, match="must be a whole JPEG or PNG file"):
        run(ferrule, stream[:100])


def test_decode_for_a_model_of_one_size():
    wrap(identity(np.uint8, [10, 12, 3]), "decode")
    Image.fromarray(pixels(10, 12, 3)).save("right.png")
    np.testing.assert_array_equal(run(ferrule, np.fromfile("right.png", np.uint8))["y"], pixels(10, 12, 3))
    Image.fromarray(pixels(12, 10, 3)).save("wrong.png")
    with pytest.raises(ferrule.errors.Error, match="must have the size that the model takes"):
        run(ferrule, np.fromfile("wrong.png", np.uint8))


def test_open_sizes_that_are_written_as_minus_one():
    wrap(identity(np.uint8, [-1, -1, -1, 3]), ["center-crop=4,4", "unsqueeze"])
    expect(pixels(1, 4, 4, 3), pixels(4, 4, 3))


def test_one_of_several_inputs_even_inside_a_subgraph():
    def branch(op_type):
        return helper.make_graph([helper.make_node(op_type, ["b"], ["r"])], op_type, [], [value("r", np.float32, [4])])

    node = helper.make_node("If", ["a"], ["y"], then_branch=branch("Neg"), else_branch=branch("Abs"))
    model = make_model([node], [value("a", bool, []), value("b", np.float32, [4])], [value("y", np.float32, [4])])
    with pytest.raises(ferrule.errors.InvalidArgument, match=r"which input.*'a' bool\[\], 'b' float32\[4\]"):
        wrap(model, "to-float")
    wrap(model, "to-float", input="b")
    expect(-(pixels(4) / np.float32(255)), np.array(True), pixels(4), atol=1e-7)


def test_an_output_that_is_the_input():
    x = value("x", np.float32, [4])
    wrap(make_model([], [x], [x]), "to-float", "to-bytes=0,1")
    expect(pixels(4), pixels(4))


CHAIN = ["to-float", "channels-first", "unsqueeze=0"]


@pytest.mark.parametrize(
    "steps, mentions",
    [
        (["center-crop=200,200", *CHAIN], ["float32[1, 3, 200, 200]", "float32[1, 3, 224, 224]"]),
        (["resize=224,224", "to-float", "unsqueeze=0"], ["[1, 224, 224, 3]", "[1, 3, 224, 224]", "channels-first"]),
        (["resize=224,224", *CHAIN[:2]], ["[3, 224, 224]", "[1, 3, 224, 224]", "unsqueeze"]),
        (["resize=shorter=224", *CHAIN], ["[1, 3, ?, ?]", "[1, 3, 224, 224]", "center-crop"]),
        (["decode", "resize=224,224", *CHAIN[1:]], ["uint8[1, 3, 224, 224]", "float32[1, 3, 224, 224]", "to-float"]),
        (["resize=224,224", "grey", *CHAIN], ["[1, 1, 224, 224]", "[1, 3, 224, 224]"]),
        (["resize=9,9", "grey", "to-float", "normalize=imagenet"], ["[9, 9, 3]", "[9, 9, 1]"]),
        (["resize=9,9", "normalize=0.5,0.5", "to-float"], ["float32[9, 9, ", "uint8[9, 9, ", "to-float first"]),
        (["resize=9,9", "to-float", "to-float"], ["uint8[9, 9, ", "float32[9, 9, "]),
        (["resize=9,9", "channels-first", "channels-first"], ["[height, width, channels]", ", 9, 9]"]),
        (["to-float", "decode"], ["first step"]),
        (["softmax"], ["no step for before", "center-crop"]),
        (["resize"], ["usage: resize=HEIGHT,WIDTH"]),
        (["resize=0,5"], ["whole number"]),
        (["resize=5,5,lanczos"], ["'lanczos'"]),
        (["normalize=0.5,0"], ["above 0"]),
        (["normalize=0.5"], ["a mean and a deviation"]),
        (["normalize=0.1,0.2,0.9,0.8,0.3,0.6"], ["not clear", "mean="]),
        (["unsqueeze=9"], ["axis 9"]),
        ([], ["no step"]),
    ],
    ids=lambda steps: " ".join(steps),
)
def test_refusals(steps, mentions):
    with pytest.raises(ferrule.errors.InvalidArgument) as refusal:
        wrap(identity(np.float32, [1, 3, 224, 224]), steps)
    assert all(mention in str(refusal.value) for mention in mentions), refusal.value
    assert os.listdir() == ["model.onnx"]


def test_open_sizes_do_not_hide_a_wrong_layout():
    with pytest.raises(ferrule.errors.InvalidArgument, match="add channels-first"):
        wrap(identity(np.float32, ["n", 3, "h", "w"]), ["decode", "to-float", "unsqueeze"])
    with pytest.raises(ferrule.errors.InvalidArgument, match=r"\[1, 224, 224, 3\]"):
        wrap(identity(np.float32, [1, 224, 224, 3]), ["to-float", "channels-first"])


def run_in_little_memory(picture):
    options = ferrule.SessionOptions()
    options.memory_limit = 20 << 20
    return ferrule.InferenceSession("wrapped.onnx", options).run(None, {"x": picture})[0]


@pytest.mark.parametrize("shape", [(2, 1003), (1506, 3)])
def test_a_thin_picture_is_cut_before_it_grows(shape):
    wrap(ANY_PICTURE, ["resize=shorter=35,bicubic", "center-crop=32,32,round"])
    picture = pixels(*shape, 3)
    sides = [side * 35 // min(shape) for side in shape]
    top, left = (round((side - 32) / 2) for side in sides)
    expected = resized(picture, *sides, Image.BICUBIC)[top : top + 32, left : left + 32]
    # A sum that rounds the other way after the width can count for more than 1 in a cubic filter along the height.
    expect(expected, picture, atol=2)
    assert np.mean(run(ferrule, picture)["y"] != expected) < 0.1
    assert run_in_little_memory(np.zeros((2, 200_000, 3), np.uint8)).shape == (32, 32, 3)


def test_a_thin_picture_is_refused_without_a_crop():
    wrap(ANY_PICTURE, "resize=shorter=235")
    with pytest.raises(ferrule.errors.Error, match="too long and thin"):
        run_in_little_memory(pixels(2, 20_000, 3))


def test_a_tall_picture_loses_its_rows_first():
    wrap(ANY_PICTURE, "resize=20,224")
    picture = pixels(50_000, 2, 3)
    expected = Image.fromarray(picture).resize((2, 20), Image.BILINEAR).resize((224, 20), Image.BILINEAR)
    expect(expected, picture, atol=1)
    assert run_in_little_memory(picture).shape == (20, 224, 3)
