"""Cases for operators that move, pick, sample or make elements, and for sequences and control flow."""

from collections.abc import Iterator

import numpy as np

import onnx
from bench.operators.case import (
    IMAGE,
    SIZES,
    TOKENS,
    Case,
    case,
    computed,
    fed,
    given,
    indices,
    ints,
)
from bench.rows import Array

X, PICTURE = fed(*TOKENS), fed(*IMAGE)


def movement() -> Iterator[Case]:
    yield case("Transpose", "matrix", fed(512, 512), types=SIZES)
    yield case("Transpose", "heads", fed(2, 128, 12, 64), perm=[0, 2, 1, 3], types=SIZES)
    yield case("Transpose", "channels last", PICTURE, perm=[0, 2, 3, 1], types=SIZES)
    yield case("Transpose", "3 channels first", fed(1, 256, 256, 3), perm=[0, 3, 1, 2], types=SIZES)
    yield case("Transpose", "3 channels last", fed(1, 3, 256, 256), perm=[0, 2, 3, 1], types=SIZES)
    yield case("Concat", "channels", PICTURE, PICTURE, axis=1, types=SIZES)
    yield case("Concat", "pairs", fed(100000, 1), fed(100000, 1), axis=1, types=SIZES)
    yield case("Split", "", X, axis=2, num_outputs=3, outputs=3, types=SIZES)
    yield case("Split", "columns", fed(50000, 4), axis=1, num_outputs=4, outputs=4)
    yield case("Slice", "", X, ints(64), ints(704), ints(2), types=SIZES)
    yield case("Slice", "every other", PICTURE, ints(0, 0), ints(56, 56), ints(2, 3), ints(2, 2), types=SIZES)
    yield case("Slice", "reversed", X, ints(-1), ints(-9999), ints(2), ints(-1))
    yield case("DynamicSlice", "", X, ints(64), ints(704), ints(2), types=["float32"])
    for mode in "constant", "reflect", "edge", "wrap":
        yield case("Pad", mode, PICTURE, ints(0, 0, 3, 3, 0, 0, 3, 3), mode=mode, types=["float32", "uint8"])
    yield case("Expand", "rows", fed(1, 1, 768), ints(*TOKENS), types=SIZES)
    yield case("Expand", "columns", fed(2, 128, 1), ints(*TOKENS), types=SIZES)
    yield case("Tile", "", fed(1, 64, 28, 28), ints(1, 1, 2, 2), types=SIZES)
    yield case("Reshape", "", X, ints(256, 12, 64), types=SIZES)
    yield case("Squeeze", "", PICTURE, ints(0), types=SIZES)
    yield case("Unsqueeze", "", X, ints(0), types=SIZES)
    yield case("DepthToSpace", "", PICTURE, blocksize=2)
    yield case("DepthToSpace", "CRD", PICTURE, blocksize=2, mode="CRD")
    yield case("SpaceToDepth", "", PICTURE, blocksize=2)
    yield case("CenterCropPad", "", fed(256, 256, 3), ints(224, 224, 3), types=SIZES)
    yield case("Crop", "", PICTURE, border=[2] * 4)
    yield case("Trilu", "", fed(512, 512))
    yield case("ReverseSequence", "", fed(128, 4, 384), ints(128, 100, 64, 7), types=SIZES)
    yield case("Col2Im", "", fed(1, 32 * 9, 28 * 28), ints(28, 28), ints(3, 3), pads=[1] * 4)


def picking() -> Iterator[Case]:
    yield case("Gather", "rows", fed(2000, 384), indices(2000, 4, 128), types=SIZES)
    yield case("Gather", "columns", X, indices(768, 384), axis=2, types=SIZES)
    yield case("Gather", "elements", fed(10000), indices(10000, 100000))
    yield case("Gather", "one column", fed(50000, 4), given(2, "int64"), axis=1)
    yield case("GatherElements", "last", X, indices(768, *TOKENS), axis=2, types=SIZES)
    yield case("GatherElements", "inner", X, indices(128, *TOKENS), axis=1)
    yield case("GatherND", "rows", fed(64, 64, 128), indices(64, 2000, 2), types=SIZES)
    yield case("GatherND", "elements", fed(256, 256), indices(256, 50000, 2))
    shuffled = computed(lambda random: random.permuted(np.tile(np.arange(768), (2, 128, 1)), axis=2))
    yield case("ScatterElements", "last", X, shuffled, X, axis=2, types=SIZES)
    yield case("ScatterElements", "add", fed(512, 64), indices(512, 3000, 64), fed(3000, 64), reduction="add")
    yield case("Scatter", "", X, shuffled, X, axis=2, types=["float32"])
    rows = computed(lambda random: random.permutation(2000)[:500, None])
    yield case("ScatterND", "rows", fed(2000, 128), rows, fed(500, 128), types=SIZES)
    yield case("ScatterND", "add", fed(256, 256), indices(256, 50000, 2), fed(50000), reduction="add")
    yield case("TensorScatter", "", fed(1, 4, 1024, 64), fed(1, 4, 1, 64), ints(100), types=SIZES)
    yield case("Compress", "rows", fed(2000, 128), fed(2000, dtype="bool"), axis=0, types=SIZES)
    yield case("Compress", "elements", fed(100000), fed(100000, dtype="bool"))
    yield case("NonZero", "", fed(256, 256, low=0, high=1))
    yield case("Unique", "", fed(10000, low=0, high=100), outputs=4)
    yield case("OneHot", "", indices(100, 2000), given(100, "int64"), given([0, 1]))
    corners = computed(lambda _: np.arange(64 * 28 * 28).reshape(1, 64, 28, 28) * 4)
    yield case("MaxUnpool", "", fed(1, 64, 28, 28), corners, kernel_shape=[2, 2], strides=[2, 2])


def boxes(random: np.random.Generator, count: int, extent: float) -> Array:
    corner = random.uniform(0, 0.7 * extent, (count, 2))
    return np.hstack([corner, corner + random.uniform(0.05 * extent, 0.3 * extent, (count, 2))]).astype(np.float32)


def sampling() -> Iterator[Case]:
    x, photo, double = fed(1, 64, 28, 28), fed(1, 3, 360, 480, low=0, high=255), given([1, 1, 2, 2], "float32")
    for mode in "nearest", "linear", "cubic":
        types = ["float32"] if mode == "cubic" else ["float32", "float16", "uint8"]
        yield case("Resize", f"{mode}, 2x", x, None, double, mode=mode, types=types, slack=1)
        yield case("Resize", f"{mode}, photo", photo, None, None, ints(1, 3, 224, 224), mode=mode, types=types, slack=1)
        grid = fed(1, 56, 56, 2, low=-1.1, high=1.1)
        yield case("GridSample", mode, fed(1, 16, 56, 56), grid, mode=mode)
    yield case("Resize", "antialias", photo, None, None, ints(1, 3, 224, 224), mode="linear", antialias=1)
    yield case("Resize", "channels last", fed(1, 360, 480, 3), None, None, ints(1, 224, 224, 3), mode="linear")
    yield case("Resize", "1-D", fed(1, 64, 500), None, given([1, 1, 8], "float32"), mode="linear")
    yield case("Resize", "3-D", fed(1, 8, 16, 16, 16), None, given([1, 1, 2, 2, 2], "float32"), mode="linear")
    yield case("Upsample", "", x, double, types=["float32"])
    yield case("GridSample", "3-D", fed(1, 4, 16, 32, 32), fed(1, 16, 32, 32, 3, low=-1, high=1))
    yield case("AffineGrid", "", fed(2, 2, 3), ints(2, 3, 224, 224))
    regions, first = computed(lambda random: boxes(random, 50, 56)), given([0] * 50, "int64")
    yield case("RoiAlign", "", PICTURE, regions, first, output_height=7, output_width=7, sampling_ratio=2)
    numbered = computed(lambda random: np.pad(boxes(random, 50, 55), [(0, 0), (1, 0)]))
    yield case("MaxRoiPool", "", PICTURE, numbered, pooled_shape=[7, 7])
    candidates, overlap = computed(lambda random: boxes(random, 4000, 640)[None]), given([0.5], "float32")
    for variant, classes, least in ("one class", 1, 0.0), ("80 classes", 80, 0.99):
        scores = fed(1, classes, 4000, low=0, high=1, dtype="float32")
        yield case("NonMaxSuppression", variant, candidates, scores, ints(200), overlap, given([least], "float32"))


def signals() -> Iterator[Case]:
    yield case("DFT", "512", fed(64, 512, 1), onesided=1)
    yield case("DFT", "400", fed(16, 400, 1), onesided=1)
    yield case("DFT", "inverse", fed(64, 512, 2), inverse=1)
    for size in 512, 400:
        yield case("STFT", str(size), fed(1, 8000, 1), given(160, "int64"), fed(size), given(size, "int64"))
    for name in "BlackmanWindow", "HammingWindow", "HannWindow":
        yield case(name, "", computed(lambda _: np.array(1024)))
    bins, rest = computed(lambda _: np.array(80)), (given(512, "int64"), given(16000, "int64"))
    yield case("MelWeightMatrix", "", bins, *rest, given(0, "float32"), given(8000, "float32"))


def making() -> Iterator[Case]:
    yield case("ConstantOfShape", "", computed(lambda _: np.array(TOKENS)))
    yield case("Range", "", given(0), fed(low=30000, high=30000), given(1), types=["float32", "int64", "int32"])
    yield case("EyeLike", "", fed(512, 512))
    for name in "RandomNormal", "RandomUniform":
        yield case(name, "", shape=TOKENS, is_random=True)
        yield case(name + "Like", "", X, is_random=True, types=["float32"])
    yield case("Multinomial", "", fed(4, 32000), is_random=True)


def graph(text: str) -> onnx.GraphProto:
    return onnx.parser.parse_graph(text)


def containers() -> Iterator[Case]:
    sequence = computed(lambda random: list(random.random((64, 16, 128), np.float32)))
    position, floats = given(3, "int64"), ["float32"]
    yield case("SequenceAt", "", sequence, position)
    yield case("SequenceErase", "", sequence, position)
    yield case("SequenceInsert", "", sequence, fed(16, 128), types=floats)
    yield case("SequenceLength", "", sequence)
    yield case("SequenceConstruct", "", X, X, types=floats)
    yield case("ConcatFromSequence", "", sequence, axis=0)
    yield case("SplitToSequence", "", X, axis=1, types=floats)
    yield case("SequenceMap", "", sequence, body=graph("g (float[16,128] a) => (float[16,128] b) { b = Relu(a) }"))
    for name in "Optional", "OptionalGetElement", "OptionalHasElement":
        yield case(name, "", X, types=floats)
    branch = graph("g () => (float[1] b) { b = Constant <value = float[1] {1}> () }")
    yield case("If", "", fed(dtype="bool"), then_branch=branch, else_branch=branch)
    step = "g (int64 i, bool go, float[256] a) => (bool on, float[256] b) { on = Identity(go) b = Tanh(a) }"
    yield case("Loop", "", given(200, "int64"), given(True, "bool"), fed(256), body=graph(step), types=floats)
    step = "g (float[256] a, float[256] x) => (float[256] b, float[256] y) { b = Add(a, x) y = Tanh(b) }"
    yield case("Scan", "", fed(256), fed(200, 256), body=graph(step), num_scan_inputs=1, outputs=2, types=floats)


def cases() -> Iterator[Case]:
    for family in movement, picking, sampling, signals, making, containers:
        yield from family()
