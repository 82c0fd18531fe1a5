"""Files that are not models, the encodings of tensors, and external data."""

import gzip
import os
import random

import ferrule
import numpy as np
import pytest
from ferrule import errors
from format_helpers import X, load, parse, refusal, run

import onnx
from onnx import TensorProto, helper, numpy_helper

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
WEIGHTS = np.arange(9000, dtype=np.float32)


def giving(*tensors):
    """A model whose outputs are its initializers."""
    model = parse("g () => () {}", 25, 14)
    for tensor in tensors:
        is_sparse = isinstance(tensor, onnx.SparseTensorProto)
        (model.graph.sparse_initializer if is_sparse else model.graph.initializer).append(tensor)
        model.graph.output.add(name=(tensor.values if is_sparse else tensor).name)
    return model


def field(number, payload):
    assert number < 16 and len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"", errors.Fail, "empty"),
        (LFS, errors.InvalidProtobuf, "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html><html></html>", errors.InvalidProtobuf, "web page"),
        (b"\xef\xbb\xbf<html></html>", errors.InvalidProtobuf, "web page"),
        (b"PK\3\4" + bytes(30), errors.InvalidProtobuf, "zip archive"),
        (gzip.compress(b"model", mtime=0), errors.InvalidProtobuf, "gzip"),
        (b"\x14\0\0\0ORTM\0\0", errors.InvalidProtobuf, ".ort format"),
        (random.Random(0).randbytes(999), errors.InvalidProtobuf, "not an ONNX file"),
        (bytes(100), errors.InvalidProtobuf, "Protobuf parsing failed"),
        (b"\x08\x0a" + field(7, b"\x08\x01"), errors.InvalidProtobuf, "wrong wire type"),
        (b"\x08\x0a", errors.Error, "no graph"),
        (parse("g () => () {}", 99).SerializeToString(), errors.Fail, "support for domain ai.onnx is till opset 29"),
        (parse("g () => () {}", 21, 99).SerializeToString(), errors.Fail, "Unsupported model IR version: 99"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_content_is_named(tmp_path, content, error, message):
    path = tmp_path / "mine.onnx"
    path.write_bytes(content)
    assert message in refusal(content, error)
    assert message in refusal(path, error)
    assert "mine.onnx" in refusal(path)


def test_paths_that_are_no_files(tmp_path):
    assert "File doesn't exist" in refusal(tmp_path / "absent.onnx", errors.NoSuchFile)
    assert "absent.onnx" in refusal(tmp_path / ("long" * 50) / "absent.onnx")
    assert "directory" in refusal(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert "pipe, socket or device" in refusal(tmp_path / "pipe")


def test_every_truncation_is_called_one():
    model = parse("g (float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { y = Add(x, w) }")
    del model.opset_import[1]
    data = model.SerializeToString()
    for size in range(1, len(data)):
        assert any(word in refusal(data[:size]) for word in ("truncated", "incomplete"))


@pytest.mark.parametrize("number", [n for n in TensorProto.DataType.values() if n], ids=TensorProto.DataType.Name)
@pytest.mark.parametrize("count", [0, 1, 7])
def test_element_types(number, count, tmp_path):
    dtype = helper.tensor_dtype_to_np_dtype(number)
    values = np.array([1, -2, 0.5, 1, 3, -1, 2][:count])
    if number == TensorProto.STRING:
        values = values.astype(str).astype(object)
    else:
        values = (abs(values) if "uint" in dtype.name or "e8m0" in dtype.name else values).astype(dtype)
    model = giving(numpy_helper.from_array(values, "raw"), helper.make_tensor("listed", number, [count], values))
    options = ferrule.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    found = load(model, options).run(None, {})
    found += map(numpy_helper.to_array, onnx.load(tmp_path / "saved.onnx").graph.initializer)
    assert [(array.dtype, array.tolist()) for array in found] == [(dtype, values.tolist())] * 4


def test_booleans_become_zero_or_one():
    raw = TensorProto(name="a", data_type=TensorProto.BOOL, dims=[2], raw_data=b"\0\xfe")
    listed = TensorProto(name="b", data_type=TensorProto.BOOL, dims=[2], int32_data=[0, 256])
    assert [array.tobytes() for array in load(giving(raw, listed)).run(None, {})] == [b"\0\1"] * 2


def test_fields_in_any_order_and_packing():
    unpacked_float, packed_floats = b"\x25" + X[:1].tobytes(), field(4, X[1:].tobytes())
    unknown = b"\xf8\x07\x01"
    tensor = unpacked_float + field(8, b"w") + unknown + packed_floats + b"\x10\x01" + field(1, b"\x01\x03")
    graph = field(12, field(1, b"w")) + field(5, tensor)
    assert run(field(8, b"\x10\x15" + field(1, b"ai.onnx")) + field(7, graph) + b"\x08\x0a") == [[X.tolist()]]


@pytest.mark.parametrize("encoding", ["raw", "floats", "integers", "strings"])
def test_tensors_that_span_several_reads(tmp_path, encoding):
    values = {"integers": WEIGHTS.astype(np.int64) * -999, "strings": WEIGHTS.astype(str).astype(object)}.get(
        encoding, WEIGHTS
    )
    tensor = helper.make_tensor(
        "w", helper.np_dtype_to_tensor_dtype(values.dtype), values.shape, values, raw=encoding == "raw"
    )
    onnx.save(giving(tensor), tmp_path / "model.onnx")
    assert run(tmp_path / "model.onnx") == [values.tolist()]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "float32[3] takes 12 bytes, found 8"),
        ({"dims": [3], "float_data": [1, 2]}, "takes 3 stored values, found 2"),
        ({"dims": [1], "float_data": [1, 2]}, "found more"),
        ({"dims": [2**40], "float_data": [1]}, "found fewer"),
        ({"dims": [2**40, 2**40]}, "limit"),
        ({"dims": [1] * 17, "float_data": [1]}, "rank of 17"),
        ({"dims": [-1]}, "negative size"),
        ({"data_type": 99}, "element type 99"),
        ({"data_type": TensorProto.STRING, "raw_data": b"a"}, "raw bytes"),
    ],
)
def test_broken_tensors(fields, message):
    text = refusal(giving(TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT} | fields)))
    assert message in text
    assert "initializer 'w'" in text


def sparse(indices, dims=(2, 3)):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(X[:2], "w"), numpy_helper.from_array(np.array(indices)), dims
    )


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_become_dense(indices):
    assert run(giving(sparse(indices))) == [[[0, 1, 0], [0, 0, -2]]]
    model = parse("g () => (float[2, 3] y) {}")
    model.graph.node.append(helper.make_node("Constant", [], ["y"], sparse_value=sparse(indices)))
    assert run(model) == [[[0, 1, 0], [0, 0, -2]]]


def test_broken_sparse_tensors():
    assert "index 6 is outside" in refusal(giving(sparse([1, 6])))
    assert "index 3 is outside" in refusal(giving(sparse([[0, 3], [1, 0]])))
    assert "cannot have the indices" in refusal(giving(sparse([1])))
    assert "limit" in refusal(giving(sparse([0, 1], [2**20, 2**20])))


@pytest.fixture
def external(tmp_path):
    """Saves a model whose weights are at `location`. They are in model/w.bin, and in w.bin outside its folder."""
    (tmp_path / "model").mkdir()
    for name in ("w.bin", "model/w.bin"):
        (tmp_path / name).write_bytes(b"odd" + WEIGHTS.tobytes())

    def save(location="w.bin", **entries):
        tensor = TensorProto(
            name="w", data_type=TensorProto.FLOAT, dims=WEIGHTS.shape, data_location=TensorProto.EXTERNAL
        )
        for key, value in ({"location": location, "offset": 3} | entries).items():
            tensor.external_data.add(key=key, value=str(value))
        path = tmp_path / "model/model.onnx"
        path.write_bytes(giving(tensor).SerializeToString())
        return path

    return save


def test_external_data(external, monkeypatch):
    assert run(external()) == run(external("./sub/../w.bin", length=WEIGHTS.nbytes)) == [WEIGHTS.tolist()]
    monkeypatch.chdir(external().parent)
    assert run("model.onnx") == [WEIGHTS.tolist()]
    assert "loaded from bytes" in refusal(external().read_bytes())


def test_an_unused_initializer_needs_no_file(external):
    path = external("absent.bin")
    model = parse("g (float[3] x) => (float[3] y) { y = Neg(x) }")
    model.graph.initializer.extend(onnx.load(path, load_external_data=False).graph.initializer)
    path.write_bytes(model.SerializeToString())
    assert run(path) == [(-X).tolist()]


@pytest.mark.parametrize("raw", [False, True])
def test_large_constants_in_either_encoding(raw):
    values = np.arange(40000, dtype=np.float32)
    tensor = helper.make_tensor("w", TensorProto.FLOAT, values.shape, values.tobytes() if raw else values, raw)
    model = giving(tensor)
    model.graph.node.append(helper.make_node("Constant", [], ["c"], value=tensor))
    model.graph.output.add(name="c")
    assert run(model) == 2 * [values.tolist()]


def test_external_data_stays_in_the_folder(external, tmp_path):
    (tmp_path / "model/link").symlink_to("../w.bin")
    (tmp_path / "model/up").symlink_to("..")
    for location in ("../w.bin", "sub/../../w.bin", tmp_path / "model/w.bin", "link", "up/w.bin"):
        assert "outside the model's folder" in refusal(external(location))


def test_external_data_that_is_not_there(external, tmp_path):
    assert "'absent.bin': File doesn't exist" in refusal(external("absent.bin"))
    assert "no file name" in refusal(external(""))
    assert "truncated" in refusal(external(offset=4))
    assert "truncated" in refusal(external(offset=2**64 - 1))
    assert "count of bytes" in refusal(external(offset=-1))
    assert "takes 36000 bytes, found 8" in refusal(external(length=8))
    (tmp_path / "model/w.bin").write_bytes(LFS)
    assert "Git LFS" in refusal(external())
