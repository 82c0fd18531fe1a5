import io
import struct
import zlib

import ferrule
import numpy as np
import pytest
from harness import Case, make_model, run_ferrule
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
def test_other_formats_have_pillows_pixels(image_format):
    stream = encode(image_format)
    np.testing.assert_array_equal(decode(stream), Image.open(io.BytesIO(stream)).convert("RGB"))
    assert decode(stream[:10]).shape == (0, 0, 3)


def test_a_pnm_file_needs_all_its_pixels():
    stream = b"P5 # grey\n2 1\n255\n\x0a\x20"
    assert decode(stream)[0, :, 0].tolist() == [10, 32]
    assert decode(stream[:-1]).shape == (0, 0, 3)


def test_pixel_limit():
    stream = encode("PNG")
    header = b"IHDR" + struct.pack(">II", 20000, 20000) + stream[24:29]
    with pytest.raises(ferrule.errors.Error, match="20000 by 20000 is over the limit"):
        decode(stream[:12] + header + struct.pack(">I", zlib.crc32(header)) + stream[33:])


def test_a_header_cannot_promise_more_than_the_file_holds():
    png = encode("PNG")
    header = b"IHDR" + struct.pack(">II", 2**27, 1) + png[24:29]
    jpeg = encode("JPEG", progressive=True)
    sizes = jpeg.index(b"\xff\xc2") + 5
    for stream in (
        png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
        jpeg[:sizes] + struct.pack(">HH", 11000, 11000) + jpeg[sizes + 4 :],
    ):
        model, feed = make_model(Case("ImageDecoder", 20, [np.frombuffer(stream, np.uint8)]))
        options = ferrule.SessionOptions()
        options.memory_limit = 10 << 20
        assert ferrule.InferenceSession(model.SerializeToString(), options).run(None, feed)[0].shape == (0, 0, 3)


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
def test_a_blank_picture_is_not_taken_for_such_a_file(image_format):
    stream = io.BytesIO()
    Image.new("L", (4200, 4200)).save(stream, image_format, optimize=True, progressive=True)
    assert decode(stream.getvalue()).shape == (4200, 4200, 3)
