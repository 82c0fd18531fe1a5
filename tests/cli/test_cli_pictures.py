import io
import os
import pty
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_mentions, identity, save_model, tensor
from PIL import Image, ImageOps

from onnx import TensorProto, helper

RGBA = np.random.default_rng(0).integers(0, 256, [19, 37, 4], np.uint8)
RGB = RGBA[..., :3]
ORIENTATION = 0x0112


def encode(image_format, mode="RGB", orientation=None, **options):
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][ORIENTATION] = orientation
        options["exif"].endian = "<>"[orientation % 2]
    image, file = Image.fromarray(RGBA), io.BytesIO()
    (image if "A" in mode else image.convert("RGB")).convert(mode).save(file, image_format, **options)
    return file.getvalue()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, colour_type, rows=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def deep_png(channels, colour_type):
    samples = (RGBA[..., :channels].astype(">u2") * 256 + 200).astype(">u2")
    return png(37, 19, 16, colour_type, b"".join(b"\0" + row.tobytes() for row in samples))


def shown(file, mode="RGB"):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    # Pillow's convert() would clip these at 255 of 65535, which is not how it shows them.
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image.convert(mode))


FILES = {
    **{f"{mode}.png": encode("PNG", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")},
    "transparent.png": encode("PNG", "P", transparency=3),
    **{f"deep{channels}.png": deep_png(channels, kind) for channels, kind in [(1, 0), (2, 4), (3, 2), (4, 6)]},
    "turned.png": encode("PNG", orientation=6),
    **{f"{mode}.jpg": encode("JPEG", mode) for mode in ("RGB", "L", "CMYK")},
    "progressive.JPEG": encode("JPEG", progressive=True),
    **{f"turned{number}.jpg": encode("JPEG", orientation=number) for number in range(10)},
    "turned-inks.jpg": encode("JPEG", "CMYK", 8, progressive=True),
    "xmp.jpg": encode("JPEG", xmp=b'<x tiff:Orientation="3"/>'),
    "broken-exif.jpg": encode("JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f"),
}


def pixel_model(ferrule, decodes):
    identity("m.onnx", np.uint8, ["h", "w", 3])
    if decodes:
        ferrule("wrap", "m.onnx", "-o", "m.onnx", "--pre", "decode")


def write_files(folder, files):
    os.mkdir(folder)
    for name, content in files.items():
        Path(folder, name).write_bytes(content)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("form", ["bytes", "RGB", "L", "RGBA"])
def test_pictures_are_as_pillow_shows_them(ferrule, form):
    write_files("in", {name.replace(".", "-") + Path(name).suffix: content for name, content in FILES.items()})
    if form == "bytes":
        pixel_model(ferrule, decodes=True)
    else:
        identity("m.onnx", np.uint8, ["h", "w", len(form)])
    ferrule("run", "m.onnx", "in", "-o", "out.npz")
    found = np.load("out.npz")
    for name, content in FILES.items():
        expected = shown(content, "RGB" if form == "bytes" else form)
        np.testing.assert_array_equal(found[name.replace(".", "-")].squeeze(), expected, name)


@pytest.mark.parametrize(
    "shape, expected",
    [
        (None, RGB),
        ([1, 19, 37, 3], RGB[None]),
        (["n", 3, "h", "w"], RGB.transpose(2, 0, 1)[None]),
        (["h", "w"], shown(FILES["RGB.png"], "L")),
    ],
)
def test_layouts_in_and_out(ferrule, shape, expected):
    Path("no-extension").write_bytes(FILES["RGB.png"])
    identity("m.onnx", np.uint8, shape)
    ferrule("run", "m.onnx", "no-extension", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), expected, strict=True)
    ferrule("run", "m.onnx", "x=no-extension", "-o", "y.png")
    np.testing.assert_array_equal(Image.open("y.png"), RGB if expected.ndim > 2 else expected, strict=True)


@pytest.mark.parametrize("decodes", [False, True])
@pytest.mark.parametrize(
    "content, code, mention",
    [
        (FILES["RGB.png"][:900], 2, "PNG file is truncated"),
        (FILES["RGB.jpg"][:900], 2, "JPEG file is truncated"),
        (FILES["progressive.JPEG"][:-50], 2, "JPEG file is truncated"),
        (FILES["RGB.png"][:100] + bytes(50) + FILES["RGB.png"][150:], 2, "damaged"),
        (png(20000, 20000, 8, 2), 7, "over the limit of 134217728 pixels"),
        (png(2**31 - 1, 2**31 - 1, 8, 2), 7, "over the limit"),
        (FILES["RGB.jpg"].replace(b"\x08\x00\x13\x00\x25", b"\x08\xff\xff\xff\xff"), 7, "over the limit"),
        (encode("GIF"), 2, "starts with 'GIF8"),
        (b"<html>", 2, "starts with '<html>'"),
        (b"", 2, "empty"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_pictures(ferrule, decodes, content, code, mention):
    pixel_model(ferrule, decodes)
    Path("bad.png").write_bytes(content)
    assert_mentions(ferrule("run", "m.onnx", "bad.png", "-o", "y.png", code=code).stderr, "'bad.png'", mention)
    assert not os.path.exists("y.png")


def test_what_is_no_picture(ferrule):
    Path("a.png").write_bytes(FILES["RGB.png"])
    identity("floats.onnx", shape=[1, 3, 19, 37])
    assert_mentions(ferrule("run", "floats.onnx", "a.png", code=2).stderr, "float32[1, 3, 19, 37]", "ferrule wrap")
    assert_mentions(ferrule("run", "floats.onnx", "x=0", "-o", "y.png", code=2).stderr, "to-bytes")
    identity("small.onnx", np.uint8, [8, 8, 3])
    assert_mentions(ferrule("run", "small.onnx", "a.png", code=2).stderr, "uint8[19, 37, 3]", "uint8[8, 8, 3]")
    identity("list.onnx", np.uint8, [5])
    assert_mentions(ferrule("run", "list.onnx", "x=1", "-o", "y.png", code=2).stderr, "uint8[5]", "one picture")


def test_a_folder_goes_on_after_a_bad_picture(ferrule):
    pixel_model(ferrule, decodes=False)
    good = {"a.png": FILES["RGB.png"], "a.jpg": FILES["RGB.jpg"], "c.png": FILES["L.png"]}
    write_files("in", {**good, "b.png": b"", "notes.txt": b"", "._a.png": b""})
    result = ferrule("run", "m.onnx", "in", "-o", "out", "--format", "png", code=2)
    assert_mentions(result.stderr, "b.png", "1 of 4 pictures failed")
    assert_mentions(result.stdout, "in/a.jpg: y: uint8[19, 37, 3]", "out/a_2.png")
    assert sorted(os.listdir("out")) == ["a.png", "a_2.png", "c.png"]
    np.testing.assert_array_equal(Image.open("out/a_2.png"), RGB)

    assert_mentions(ferrule("run", "m.onnx", "in", "-o", "in", "--format", "png", code=2).stderr, "another folder")
    assert Path("in/a.png").read_bytes() == good["a.png"]
    assert_mentions(ferrule("run", "m.onnx", "in", "-o", "y.png", code=2).stderr, "one picture")


@pytest.mark.parametrize("pictures", [["in"], ["x=in"], ["in/a.png", "in/b.png"]])
def test_many_pictures_beside_other_inputs_and_outputs(ferrule, pictures):
    nodes = [helper.make_node("Add", ["x", "more"], ["y"]), helper.make_node("Identity", ["more"], ["z"])]
    more, x, y, z = (
        tensor(name, TensorProto.UINT8, ["h", "w", 3] if name in "xy" else []) for name in ("more", *"xyz")
    )
    save_model("m.onnx", nodes, [more, x], [y, z])
    write_files("in", {"a.png": FILES["RGB.png"], "b.png": FILES["L.png"]})
    assert ferrule("run", "m.onnx", *pictures, "more=1", "-o", "out").stderr == ""
    assert sorted(os.listdir("out")) == ["a.y.npy", "a.z.npy", "b.y.npy", "b.z.npy"]
    np.testing.assert_array_equal(np.load("out/a.y.npy"), RGB + 1)


def test_a_terminal_shows_a_progress_bar(ferrule):
    pixel_model(ferrule, decodes=False)
    write_files("in", {"a.png": FILES["RGB.png"], "b.png": FILES["L.png"]})
    reader, terminal = pty.openpty()
    ferrule("run", "m.onnx", "in", stderr=terminal, env={**os.environ, "TERM": "xterm"})
    assert_mentions(os.read(reader, 4096).decode(), "] 0/2", "#.", "] 1/2")
    os.close(reader)
    os.close(terminal)
