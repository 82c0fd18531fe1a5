"""The tests that come with the onnx package, in one form.

onnx computes its node tests when they are imported, which is slow, so they are kept in a cache: one file a test, in a
folder for each version of onnx. FERRULE_TEST_CACHE names the cache; the default is build/test-cache.
"""

import importlib.metadata
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

CACHE = Path(os.environ.get("FERRULE_TEST_CACHE", Path(__file__).parents[2] / "build" / "test-cache"))
# An old release supplies the node tests at earlier opsets, and the models from PyTorch that onnx has since dropped.
OLD_RELEASE = "1.12.0"
KINDS = ("node", "simple", "light", "old-node", "old-pytorch-converted", "old-pytorch-operator")


class OnnxTest(NamedTuple):
    model: bytes
    data_sets: list[tuple[list[Any], list[Any]]]  # inputs and expected outputs
    rtol: float
    atol: float


def suite(kind: str) -> dict[str, Path]:
    """The file of each test, by name. `kind` is one of KINDS."""
    if kind.startswith("old-"):
        return _cached(f"onnx-{OLD_RELEASE}-{kind}", lambda: _old_tests(kind.removeprefix("old-")))
    collect = {"node": _node_tests, "simple": _simple_tests, "light": _light_tests}[kind]
    return _cached(f"onnx-{importlib.metadata.version('onnx')}-{kind}", collect)


def load(path: Path) -> OnnxTest:
    return OnnxTest(*pickle.loads(path.read_bytes()))


def _cached(key: str, collect: Callable[[], Iterator[tuple[str, OnnxTest]]]) -> dict[str, Path]:
    folder = CACHE / key
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=CACHE))
        try:
            for name, test in collect():
                (draft / name.removeprefix("test_")).write_bytes(pickle.dumps(tuple(test)))
            if not folder.exists():  # another run may have finished first
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return {path.name: path for path in sorted(folder.iterdir())}


def _plain(value: Any) -> Any:
    import onnx

    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, dict) else np.asarray(value)


def _node_tests() -> Iterator[tuple[str, OnnxTest]]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some tests overflow on purpose
        cases = collect_testcases()
    for case in cases:
        assert case.model is not None and case.data_sets is not None
        data_sets = [(_plain(inputs), _plain(outputs)) for inputs, outputs in case.data_sets]
        yield case.name, OnnxTest(case.model.SerializeToString(), data_sets, case.rtol, case.atol)


def _read_values(folder: Path, role: str, declared: Any) -> list[Any]:
    import onnx
    from onnx import numpy_helper

    values: list[Any] = []
    for index in range(len(list(folder.glob(f"{role}_*.pb")))):
        content = (folder / f"{role}_{index}.pb").read_bytes()
        if declared[index].type.HasField("sequence_type"):
            values.append(numpy_helper.to_list(onnx.SequenceProto.FromString(content)))
        elif declared[index].type.HasField("optional_type"):
            values.append(numpy_helper.to_optional(onnx.OptionalProto.FromString(content)))
        else:
            values.append(numpy_helper.to_array(onnx.TensorProto.FromString(content)))
    return values


def _stored_tests(root: Path) -> Iterator[tuple[str, OnnxTest]]:
    import onnx

    for path in root.glob("*/model.onnx"):
        graph = onnx.load(path).graph
        data_sets = [
            (_read_values(folder, "input", graph.input), _read_values(folder, "output", graph.output))
            for folder in sorted(path.parent.glob("test_data_set_*"))
        ]
        yield path.parent.name, OnnxTest(path.read_bytes(), data_sets, rtol=1e-3, atol=1e-7)  # as in onnx's loader


def _simple_tests() -> Iterator[tuple[str, OnnxTest]]:
    from onnx.backend.test.loader import DATA_DIR

    return _stored_tests(Path(DATA_DIR, "simple"))


def _old_tests(kind: str) -> Iterator[tuple[str, OnnxTest]]:
    with tempfile.TemporaryDirectory() as folder:
        # Only its data is read, so any platform's wheel will do.
        wheel = ["--only-binary=:all:", "--python-version=3.10", "--platform=manylinux2014_x86_64"]
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", *wheel, "--dest", folder]
        subprocess.run([*download, f"onnx=={OLD_RELEASE}"], check=True)
        shutil.unpack_archive(next(Path(folder).glob("*.whl")), folder, "zip")
        yield from _stored_tests(Path(folder, "onnx/backend/test/data", kind))


def _light_tests() -> Iterator[tuple[str, OnnxTest]]:
    """Well-known networks whose weights are constants. onnx stores their outputs, for an input that it computes."""
    from onnx.backend.test.loader import load_model_tests
    from onnx.backend.test.runner import Runner

    import onnx

    for case in load_model_tests(kind="real"):
        assert case.url is not None
        path = Path(onnx.__file__).parents[1] / case.url
        graph = onnx.load(path).graph
        weights = {initializer.name for initializer in graph.initializer}
        inputs = [Runner.generate_dummy_data(info) for info in graph.input if info.name not in weights]
        outputs = [_plain(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))]
        yield case.name, OnnxTest(path.read_bytes(), [(inputs, outputs)], case.rtol, case.atol)
