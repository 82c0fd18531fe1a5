"""Array files as NumPy and people write them."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_mentions, identity

from onnx import TensorProto

NUMBERS = np.arange(24).reshape(2, 3, 4)
TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16", "U"]


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def zipped(entries, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return file.getvalue()


def through_identity(ferrule, content, dtype):
    Path("x.npy").write_bytes(content)
    result = ferrule("run", identity(dtype=dtype), "x.npy", "-o", "y.npy")
    return np.load("y.npy"), result.stderr


def assert_reads_as(ferrule, content, expected):
    found, notes = through_identity(ferrule, content, expected.dtype)
    np.testing.assert_array_equal(found, expected, strict=expected.dtype.kind != "U")
    assert found.shape == expected.shape
    assert notes == ""


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("byte_order", "order"), [("<", "C"), (">", "F")])
def test_types_and_orders(ferrule, dtype, byte_order, order):
    array = (NUMBERS + 2j if dtype.startswith("c") else NUMBERS).astype(dtype)
    assert_reads_as(ferrule, npy_bytes(array.astype(array.dtype.newbyteorder(byte_order), order=order)), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (5,)])
def test_versions_and_shapes(ferrule, version, shape):
    array = np.full(shape, 1.5, np.float32)
    assert_reads_as(ferrule, npy_bytes(array, version), array)


def test_strings(ferrule):
    words = np.array(["", "naïve", "猫🐈", "a\0b"])
    assert_reads_as(ferrule, npy_bytes(words), words)
    assert_reads_as(ferrule, npy_bytes(np.char.encode(words)), words)
    not_text = np.array([b"\xff\xd8", b"a"])
    assert_reads_as(ferrule, npy_bytes(not_text), not_text)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }\n",
        '{"shape":(1,2),"fortran_order":False,"descr":"=i2"}',
    ],
)
def test_headers_of_other_writers(ferrule, header):
    assert_reads_as(ferrule, with_header(header, b"\1\0\2\0"), np.array([[1, 2]], np.int16))


def test_any_byte_but_zero_is_true(ferrule):
    found, _ = through_identity(ferrule, npy_bytes(np.array([0, 1, 255], np.uint8).view(bool)), bool)
    assert found.view(np.uint8).tolist() == [0, 1, 1]


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_archives(ferrule, compression):
    array = np.arange(100_000, dtype=np.float32)
    entries = {"x.npy": npy_bytes(array), "__MACOSX/._x.npy": b"junk", "notes.txt": b"hello"}
    assert_reads_as(ferrule, zipped(entries, compression), array)


GOOD = npy_bytes(np.ones(100, np.float32))
ONE = b"\0\0\x80\x3f"


@pytest.mark.parametrize(
    ("content", "mention"),
    [
        (b"", "empty"),
        (b"1,2,3\n", "starts with '1,2,3\\n'"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git-lfs"),
        (GOOD[:7], "truncated"),
        (GOOD[:50], "truncated"),
        (GOOD[:-5], "expected 100 elements, found 98"),
        (GOOD + GOOD, "numpy.savez"),
        (GOOD.replace(b"NUMPY\x01", b"NUMPY\x04"), "version 4"),
        (npy_bytes(np.array([{}, 1], object)), "pickled"),
        (npy_bytes(np.zeros(2, "f4,i4")), "structured"),
        (npy_bytes(np.zeros(2, "M8[s]")), "'<M8[s]'"),
        (npy_bytes(np.zeros(2, "V2")), "bfloat16"),
        (npy_bytes(np.zeros((1,) * 17)), "16 dimensions"),
        (npy_bytes(np.array(["\ud800"])), "U+D800"),
        (with_header("{'descr': '<f4', 'shape': (), }", ONE), "lacks"),
        (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,), }", ONE), "expected a size"),
        (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (1000000000000,), }", ONE), "truncated"),
        (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296), }"), "4294967296"),
        (with_header("{'descr': '<U0', 'fortran_order': False, 'shape': (1000000000000,), }"), "'<U0'"),
        (zipped({"x.npy": GOOD})[:-30], "truncated"),
        (zipped({"x.npy": GOOD}).replace(ONE, b"\1" + ONE[1:], 1), "CRC"),
        (zipped({"x.npy": npy_bytes(np.array([{}], object))}), "array 'x': it holds pickled"),
        (zipped({"archive/data.pkl": b""}), "without NumPy arrays"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(ferrule, content, mention):
    Path("x.npy").write_bytes(content)
    assert_mentions(ferrule("run", identity(), "x.npy", code=2).stderr, "'x.npy'", mention)


@pytest.mark.parametrize(
    ("array", "dtype"),
    [
        (np.array([0.1, np.nan, -np.inf, 1e-60]), np.float32),
        (np.array([0.1, 65504], np.float32), np.float16),
        (np.array([1.0, -3.0]), np.int64),
        (np.array([-(2**31), 5], np.int32), np.int64),
        (np.array([-(2**31), 2**31 - 1]), np.int32),
        (np.array([0, 255]), np.uint8),
        (np.array([0, 1]), np.bool_),
        (np.array([-3, 2**24]), np.float32),
    ],
)
def test_safe_conversions(ferrule, array, dtype):
    found, notes = through_identity(ferrule, npy_bytes(array), dtype)
    np.testing.assert_array_equal(found, array.astype(dtype), strict=True)
    assert notes == f"note: converted input 'x' from {array.dtype} to {found.dtype}\n"


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1e300, "float32"),
        (1e5, "float16"),
        (0.5, "int64"),
        (np.nan, "int32"),
        (2.0**63, "int64"),
        (2**31, "int32"),
        (-1, "uint64"),
        (2, "bool"),
        (2**24 + 1, "float32"),
        (2**53 + 1, "float64"),
    ],
)
def test_unsafe_conversions(ferrule, value, dtype):
    array = np.array([0, value])
    np.save("x.npy", array)
    message = ferrule("run", identity(dtype=dtype), "x.npy", code=2).stderr
    assert_mentions(message, "input 'x'", f"expected {dtype}", f"found {array.dtype}[2]", "cannot hold", "(element 1)")


@pytest.mark.parametrize(
    ("dtype", "saved_as"),
    [(TensorProto.BFLOAT16, np.float32), (TensorProto.FLOAT8E4M3FN, np.float32), (TensorProto.INT4, np.int8)],
)
def test_types_that_numpy_lacks(ferrule, dtype, saved_as):
    found, notes = through_identity(ferrule, npy_bytes([-2.0, 7.0]), dtype)
    np.testing.assert_array_equal(found, np.array([-2, 7], saved_as), strict=True)
    assert "NumPy has no" in notes
