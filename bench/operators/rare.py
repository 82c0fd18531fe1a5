"""ONNX Runtime's rarer operators."""

from collections.abc import Iterator

import numpy as np

from bench.operators.case import IMAGE, TOKENS, Case, case, computed, fed, given, indices, ints, small, weights

MS = "com.microsoft."


def cases() -> Iterator[Case]:
    streams, gates, rows = fed(1, 128, 4, 512), fed(1, 128, 4), fed(1, 128, 512)
    yield case(MS + "BranchwiseRMSNorm", "", streams, weights(512))
    yield case(MS + "HyperConnectionPreMix", "", streams, gates)
    yield case(MS + "HyperConnectionPostMix", "", streams, rows, gates, fed(1, 128, 4, 4))
    yield case(MS + "EngramGate", "", streams, streams, rows, weights(4, 512), weights(4, 512))
    yield case(MS + "ConvTransposeWithDynamicPads", "", fed(*IMAGE), weights(64, 32, 3, 3), ints(1, 1, 1, 1))
    yield case(MS + "ExpandDims", "", fed(*TOKENS), given(1, "int32"))
    yield case(MS + "GatherND", "", fed(*TOKENS), indices(2, 256, 2))
    yield case(MS + "GridSample", "", fed(*IMAGE), fed(1, 56, 56, 2, low=-1, high=1))
    yield case(MS + "Pad", "", fed(*IMAGE), ints(0, 0, 1, 1, 0, 0, 1, 1))
    yield case(MS + "Range", "", computed(lambda _: np.array(0)), given(100_000, "int64"))
    yield case(MS + "Unique", "", computed(lambda random: random.integers(0, 999, 100_000).astype("f")), outputs=3)
    yield case(MS + "UnfoldTensor", "", fed(*TOKENS), size=7)
    yield case(MS + "MurmurHash3", "", indices(1 << 20, 100_000, dtype="int32"))
    yield case(MS + "CDist", "", fed(1000, 64), weights(256, 64))
    matrices = computed(lambda random: (random.random((8, 64, 64)) + 64 * np.eye(64)).astype("f"))
    yield case(MS + "Inverse", "", matrices)
    yield case(MS + "MatMulInteger16", "", fed(128, 256, dtype="int16"), fed(256, 256, dtype="int16"))
    yield case(MS + "BifurcationDetector", "", indices(99, 500), indices(99, 100), given(0, "int64"), outputs=2)
    yield case(MS + "DynamicTimeWarping", "", fed(100, 1500))
    yield case(MS + "NGramRepeatBlock", "", indices(30, 4, 200), fed(4, 50_000), ngram_size=3)
    boxes = fed(50, 4, low=0, high=1), indices(1, 50, dtype="int32"), given([14, 14], "int32")
    yield case(MS + "CropAndResize", "", fed(*IMAGE), *boxes)
    words = fed(100, 20, low=1, high=49, dtype="int32")
    yield case(MS + "WordConvEmbedding", "", words, weights(64, 1, 3, 16), small(64), weights(50, 16))
