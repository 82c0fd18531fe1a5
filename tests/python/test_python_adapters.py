"""LoRA adapters, whose files ferrule and ONNX Runtime can both read and write."""

import itertools
import random

import ferrule
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from ferrule import errors

MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
    adapted (float[1, 3] x, float[3, rank] a, float[rank, 3] b) => (float[1, 3] y)
    <float[3, 0] a = {}, float[0, 3] b = {}> {
        narrow = MatMul(x, a)
        change = MatMul(narrow, b)
        y = Add(x, change)
    }""").SerializeToString()
X = np.array([[1, 2, 3]], np.float32)
ARRAYS = {"a": np.arange(6, dtype=np.float32).reshape(3, 2), "b": np.arange(6, dtype=np.float32).reshape(2, 3)}


def write(runtime, path, arrays=ARRAYS):
    adapter = runtime.AdapterFormat()
    adapter.set_adapter_version(5)
    adapter.set_model_version(7)
    adapter.set_parameters({name: runtime.OrtValue.ortvalue_from_numpy(array) for name, array in arrays.items()})
    adapter.export_adapter(str(path))
    return path


def activate(runtime, path):
    adapter, options = runtime.LoraAdapter(), runtime.RunOptions()
    adapter.Load(str(path))
    options.add_active_adapter(adapter)
    return options, adapter


@pytest.mark.parametrize(("writer", "reader"), list(itertools.product([ferrule, onnxruntime], repeat=2))[:3])
def test_an_adapter_changes_only_the_runs_that_ask_for_it(writer, reader, tmp_path):
    path = write(writer, tmp_path / "tiny.onnx_adapter")
    read = reader.AdapterFormat.read_adapter(str(path))
    assert (read.get_format_version(), read.get_adapter_version(), read.get_model_version()) == (1, 5, 7)
    np.testing.assert_equal({name: value.numpy() for name, value in read.get_parameters().items()}, ARRAYS)
    session, (options, _adapter) = reader.InferenceSession(MODEL), activate(reader, path)
    np.testing.assert_array_equal(session.run(None, {"x": X}, options)[0], X + X @ ARRAYS["a"] @ ARRAYS["b"])
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], X)


def test_an_adapter_of_another_model_is_refused(tmp_path):
    options, _ = activate(ferrule, write(ferrule, tmp_path / "other", {"c": ARRAYS["a"]}))
    with pytest.raises(errors.InvalidArgument, match=r"input name: c"):
        ferrule.InferenceSession(MODEL).run(None, {"x": X}, options)


def test_damaged_files_are_refused_by_name(tmp_path):
    path, draw, refusals = tmp_path / "damaged", random.Random(0), []
    whole = write(ferrule, path).read_bytes()
    changed = [whole[:at] + draw.randbytes(1) + whole[at + 1 :] for at in range(len(whole)) for _ in range(4)]
    for content in changed + [whole[:end] for end in range(len(whole))]:
        path.write_bytes(content)
        try:
            ferrule.LoraAdapter().Load(path)
        except (errors.Fail, errors.InvalidArgument, errors.NotImplemented) as error:
            refusals.append(str(error))
    assert len(refusals) > len(whole) and all("damaged'" in message for message in refusals)
