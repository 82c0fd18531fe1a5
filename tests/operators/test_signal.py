import numpy as np
from harness import fuzz, ints

from onnx import TensorProto

# Powers of two, small radices, and primes past them.
LENGTHS = [1, 2, 3, 4, 6, 8, 15, 31, 37, 49, 64, 74, 100, 101]


@fuzz("DFT", cases=50)
def test_dft(draw):
    attributes = draw.optional(inverse=draw.randint(0, 1), onesided=draw.randint(0, 1))
    is_one_sided, is_inverse = attributes.get("onesided"), attributes.get("inverse")
    shape = [draw.size(False) for _ in range(draw.randint(2, 3))]
    axis = draw.randrange(len(shape))
    shape[axis] = draw.choice(LENGTHS[1:])
    x = draw.tensor(draw.dtype(), [*shape, 1 + bool(is_inverse) if is_one_sided else draw.randint(1, 2)], -0.25, 0.25)
    length = ints(draw.choice(LENGTHS), draw.dtype(1)) if draw.chance() else None
    axis -= x.ndim * draw.chance()
    case = (
        draw.case([x, length], attributes | {"axis": axis})
        if draw.opset < 20
        else draw.case([x, length, ints(axis)], attributes)
    )
    case.distrust(
        "ort", when=is_one_sided and is_inverse and length is not None
    )  # It keeps bins that the length drops.
    return case.distrust("ort", when=(length or x.shape[axis]) not in (2, 4, 8))  # Its errors exceed the tolerance.


@fuzz("STFT")
def test_stft(draw):
    dtype, index_type, length, parts = draw.dtype(), draw.dtype(1), draw.choice(LENGTHS), draw.randint(1, 2)
    x = draw.tensor(dtype, [draw.randint(1, 2), length + draw.randint(0, 20), parts], -0.25, 0.25)
    window = draw.tensor(dtype, [length], 0, 1) if draw.chance() else None
    given_length = ints(length, index_type) if window is None or draw.chance() else None
    case = draw.case(
        [x, ints(draw.randint(1, 9), index_type), window, given_length], {"onesided": int(parts == 1 and draw.chance())}
    )
    return case.distrust("ort", when=length not in (2, 4, 8))  # Likewise.


@fuzz("HannWindow", "HammingWindow", "BlackmanWindow")
def test_window(draw):
    attributes = draw.optional(
        periodic=draw.randint(0, 1), alpha=0.625, beta=0.375, output_datatype=TensorProto.FLOAT16
    )
    return draw.case([ints(draw.choice(LENGTHS[1:]), draw.dtype())], attributes)


@fuzz("MelWeightMatrix")
def test_mel_weight_matrix(draw):
    integers = [ints(value, np.int64) for value in (draw.randint(1, 40), draw.choice([16, 255, 400, 512]), 16000)]
    return draw.case(
        [*integers, np.array(draw.uniform(0, 300), np.float32), np.array(draw.uniform(3000, 8000), np.float32)]
    )
