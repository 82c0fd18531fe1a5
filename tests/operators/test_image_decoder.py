import io
import struct
import zlib

import ferrule
import numpy as np
import pytest
from harness import Case, run_ferrule
from PIL import Image


def encode(image_format, mode="RGB", **options):
    pixels = np.random.default_rng(0).integers(0, 256, [19, 37, 4], np.uint8)
    stream = io.BytesIO()
    image = Image.fromarray(pixels)
    (image if mode == "RGBA" else image.convert("RGB").convert(mode)).save(stream, image_format, **options)
    return stream.getvalue()


def decode(stream, **attributes):
    return run_ferrule(Case("ImageDecoder", 20, [np.frombuffer(stream, np.uint8)], attributes))[0]


@pytest.mark.parametrize(
    "stream",
    [encode("PNG", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")]
    + [encode("JPEG", mode) for mode in ("RGB", "L", "CMYK")]
    + [encode("JPEG", progressive=True), encode("JPEG", subsampling=0)],
    ids=len,
)
def test_pixels_are_pillows(stream):
    expected = Image.open(io.BytesIO(stream)).convert("RGB")
    np.testing.assert_array_equal(decode(stream), expected)
    np.testing.assert_array_equal(decode(stream, pixel_format="BGR")[..., ::-1], expected)
    np.testing.assert_array_equal(decode(stream, pixel_format="Grayscale")[..., 0], expected.convert("L"))


@pytest.mark.parametrize("stream", [b"", b"not an image", encode("PNG")[:500], encode("JPEG")[:800]], ids=len)
def test_corrupt_streams_give_an_empty_image(stream, capfd):
    assert decode(stream).shape == (0, 0, 3)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("image_format", ["BMP", "TIFF", "WebP", "JPEG2000", "PPM"])
def test_other_formats_are_refused(image_format):
    with pytest.raises(ferrule.errors.Error, match="only JPEG and PNG"):
        decode(encode(image_format))


def test_pixel_limit():
    stream = encode("PNG")
    header = b"IHDR" + struct.pack(">II", 20000, 20000) + stream[24:29]
    with pytest.raises(ferrule.errors.Error, match="20000 by 20000 is over the limit"):
        decode(stream[:12] + header + struct.pack(">I", zlib.crc32(header)) + stream[33:])
