"""Drawers for the standard operators that have none in tests/operators, where each case needs an oracle."""

import io

import numpy as np
from graph_builder import element_type, make_node, subgraph, type_of
from harness import draws, ints
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from PIL import Image

from onnx import numpy_helper

ML = "ai.onnx.ml"


def floats(draw, shape):
    return draw.tensor(np.float32, shape)


def any_tensor(draw, shape):
    return draw.tensor(draw.choice([np.float32, np.float32, np.float16, np.int64, np.uint8, bool, object]), shape)


def sequence(draw, same_shapes=False):
    first = any_tensor(draw, draw.shape(1, 3))
    shapes = [first.shape if same_shapes else draw.shape(1, 3) for _ in range(draw.randint(0, 3))]
    return [first, *(draw.tensor(first.dtype, shape) for shape in shapes)]


@draws("Affine", "Scale", "ScaledTanh", "ParametricSoftplus")
def draw_experimental(draw):
    names = ["scale"] if draw.op == "Scale" else ["alpha", "beta"]
    return draw.case([floats(draw, draw.shape())], {name: draw.randint(1, 16) / 8 for name in names})


@draws("ImageScaler", "Crop")
def draw_image_step(draw):
    x = floats(draw, [draw.size(), 3, draw.randint(5, 9), draw.randint(5, 9)])
    if draw.op == "ImageScaler":
        return draw.case([x], {"scale": 0.5} | ({"bias": [1.0, 2.0, -3.0]} if draw.chance() else {}))
    return draw.case([x], {"border": draw.choices(range(3), k=4)} | ({"scale": [2, 3]} if draw.chance() else {}))


@draws("DynamicSlice")
def draw_dynamic_slice(draw):
    x = any_tensor(draw, draw.shape(1))
    axes = draw.axes(x.ndim, 1)
    return draw.case([x, *(draw.tensor(np.int64, [len(axes)]) for _ in range(2)), ints(axes)])


@draws("MemcpyFromHost", "MemcpyToHost")
def draw_copy(draw):
    return draw.case([any_tensor(draw, draw.shape())])


@draws("SimplifiedLayerNormalization")
def draw_simplified_norm(draw):
    x = draw.tensor(draw.choice([np.float32, np.float16]), draw.shape(1, empty=False))
    axis = draw.randrange(-x.ndim, x.ndim)
    return draw.case([x, draw.tensor(x.dtype, x.shape[axis:])], {"axis": axis}, outputs=draw.randint(1, 2))


@draws("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial")
def draw_random(draw):
    attributes = draw.optional(seed=1.0, mean=1.0, scale=2.0, low=-1.0, high=3.0, sample_size=draw.size(False))
    if draw.op in ("RandomNormal", "RandomUniform"):
        return draw.case([], attributes | {"shape": draw.shape(), "dtype": draw.choice([1, 10, 11])})
    shape = draw.shape(2, 2, empty=False) if draw.op == "Multinomial" else draw.shape()
    return draw.case([draw.tensor(draw.choice([np.float32, np.float16, np.float64]), shape, 0, 1)], attributes)


@draws("Dropout")
def draw_dropout(draw):
    settings = [np.float32(0.25), np.array(draw.chance())][: draw.randint(0, 2) * (draw.opset >= 12)]
    return draw.case([floats(draw, draw.shape()), *settings], outputs=draw.randint(1, 2))


@draws("DequantizePacked")
def draw_packed(draw):
    name = draw.choice(sorted(GGUF_FORMATS))
    (elements, size), rows = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]], draw.size(False)
    attributes = {"format": name, "shape": [rows, elements]} | draw.optional(output_dtype=draw.choice([1, 10, 11]))
    return draw.case([draw.tensor(np.uint8, [rows * size], 0, 60)], attributes)


@draws("ImageDecoder")
def draw_picture(draw):
    stream, pixels = io.BytesIO(), draw.tensor(np.uint8, [draw.size(False), draw.size(False), 3], 0, 255)
    Image.fromarray(pixels).convert(draw.choice(["RGB", "L"])).save(stream, draw.choice(["PNG", "JPEG"]))
    attributes = draw.optional(pixel_format=draw.choice(["RGB", "BGR", "Grayscale"]))
    return draw.case([np.frombuffer(stream.getvalue(), np.uint8)], attributes)


@draws("StringNormalizer")
def draw_normalizer(draw):
    attributes = draw.optional(
        case_change_action=draw.choice(["LOWER", "UPPER", "NONE"]),
        stopwords=["a", "É"],
        is_case_sensitive=draw.randint(0, 1),
    )
    return draw.case([draw.tensor(object, [1, draw.size(False)][draw.randint(0, 1) :])], attributes)


@draws("If")
def draw_if(draw):
    def branch(name):
        value = make_node("Constant", [], [name], {"value": numpy_helper.from_array(floats(draw, draw.shape()))})
        return subgraph([value], [], [name])

    branches = {name: branch(f"{name}_{draw.getrandbits(32)}") for name in ("then_branch", "else_branch")}
    return draw.case([np.array(draw.chance())], branches)


def accumulating_body(draw, inputs, passed_on=()):
    """Combines its last two inputs. The result is carried, and its Abs is scanned."""
    tag = f"_{draw.getrandbits(32)}"
    inputs, total, size = [name + tag for name in inputs], "total" + tag, "size" + tag
    nodes = [make_node(draw.choice(["Add", "Mul", "Sub"]), inputs[-2:], [total]), make_node("Abs", [total], [size])]
    return subgraph(nodes, inputs, [*(name + tag for name in passed_on), total, size])


@draws("Loop")
def draw_loop(draw):
    x = floats(draw, draw.shape())
    body = accumulating_body(draw, ["turn", "goes_on", "x", "y"], ["goes_on"])
    body.output.insert(1, body.input[3])
    starts = draw.choice([None, np.array(True), np.array(draw.chance(0.8))])
    return draw.case([ints(draw.randint(1, 4)), starts, x, floats(draw, x.shape)], {"body": body}, outputs=3)


@draws("Scan")
def draw_scan(draw):
    x, body = floats(draw, draw.shape(2, empty=False)), accumulating_body(draw, ["state", "item"])
    attributes = {"body": body, "num_scan_inputs": 1}
    if draw.opset < 9:
        return draw.case([None, x[:, 0].copy(), x], attributes | draw.optional(directions=[1]), outputs=2)
    axis = draw.axis(x.ndim)
    attributes |= {"scan_input_axes": [axis]} | draw.optional(
        scan_input_directions=[1], scan_output_directions=[draw.randint(0, 1)], scan_output_axes=[draw.axis(x.ndim)]
    )
    return draw.case([x.take(0, axis), x], attributes, outputs=2)


@draws("SequenceMap")
def draw_sequence_map(draw):
    items = [floats(draw, draw.shape()) for _ in range(draw.randint(1, 3))]
    other = [np.array(item) for item in items] if draw.chance() else floats(draw, [])
    return draw.case([items, other], {"body": accumulating_body(draw, ["x", "y"])}, outputs=2)


@draws("SequenceAt", "SequenceErase", "SequenceInsert", "SequenceLength")
def draw_sequence_edit(draw):
    items = sequence(draw)
    position = ints(draw.randrange(-len(items), len(items)), draw.choice([np.int32, np.int64]))
    optional = [position] * draw.randint(0, 1)
    others = {"SequenceAt": [position], "SequenceErase": optional, "SequenceInsert": [items[0], *optional]}
    return draw.case([items, *others.get(draw.op, [])])


@draws("SequenceConstruct")
def draw_sequence_construct(draw):
    return draw.case(sequence(draw))


@draws("SequenceEmpty")
def draw_sequence_empty(draw):
    return draw.case([], draw.optional(dtype=element_type(any_tensor(draw, []))))


@draws("ConcatFromSequence")
def draw_sequence_concat(draw):
    items, new_axis = sequence(draw, same_shapes=True), draw.randint(0, 1)
    return draw.case([items], {"axis": draw.axis(items[0].ndim + new_axis), "new_axis": new_axis})


@draws("SplitToSequence")
def draw_sequence_split(draw):
    x = any_tensor(draw, draw.shape(1))
    axis = draw.axis(x.ndim)
    first = draw.randint(0, x.shape[axis])
    split = draw.choice([None, ints(draw.randint(1, 3)), ints([first, x.shape[axis] - first])])
    return draw.case([x, split], {"axis": axis} | draw.optional(keepdims=draw.randint(0, 1)))


@draws("Optional", "OptionalGetElement", "OptionalHasElement")
def draw_optional(draw):
    if draw.op == "Optional" and draw.chance(0.3):
        return draw.case([], {"type": type_of(any_tensor(draw, [2]))})
    return draw.case([sequence(draw) if draw.chance() else any_tensor(draw, draw.shape())])


@draws("ZipMap", domain=ML)
def draw_zip_map(draw):
    labels = draw.choice([{"classlabels_int64s": [7, -1, 3]}, {"classlabels_strings": ["b", "a", "c"]}])
    return draw.case([floats(draw, [draw.size(), 3][draw.randint(0, 1) :])], labels)


@draws("CastMap", "DictVectorizer", domain=ML)
def draw_map_reader(draw):
    has_words = draw.op == "DictVectorizer" and draw.chance()
    known = list("abcde") if has_words else list(range(5))
    x = {key: np.float32(draw.randint(-8, 8) / 4) for key in draw.sample(known, draw.randint(1, 4))}
    if draw.op == "DictVectorizer":
        return draw.case([x], {"string_vocabulary" if has_words else "int64_vocabulary": draw.sample(known, 3)})
    attributes = draw.optional(cast_to=draw.choice(["TO_FLOAT", "TO_INT64", "TO_STRING"]))
    return draw.case([x], attributes | ({"map_form": "SPARSE", "max_map": 6} if draw.chance() else {}))
