"""The interface of `onnx.backend`. Pass this module wherever a backend is wanted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ferrule import errors
from ferrule._options import RunOptions, SessionOptions
from ferrule._session import InferenceSession
from ferrule._types import element_type


def _with_keywords(options: Any, keywords: Mapping[str, Any]) -> Any:
    for name, value in keywords.items():
        if not name.startswith("_") and hasattr(options, name):
            setattr(options, name, value)
    return options


class BackendRep:
    """A prepared model."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **kwargs: Any) -> list[Any]:
        """`inputs` is a list in the model's order, a dict, or a model's only input. Keywords set RunOptions."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [arg.name for arg in self._session.get_inputs()]
            if len(values) > len(names):
                raise errors.InvalidArgument._because(f"expected values for {names}, found {len(values)}")
            inputs = dict(zip(names, values, strict=False))
        return self._session.run(None, inputs, _with_keywords(RunOptions(), kwargs))


def supports_device(device: str) -> bool:
    return device.partition(":")[0].upper() == "CPU"


def is_compatible(model: Any, device: str | None = None, **kwargs: Any) -> bool:
    return supports_device(device or "CPU")


def prepare(model: Any, device: str | None = None, **kwargs: Any) -> BackendRep:
    """`model` is a ModelProto, a path, bytes or a session. Keywords set SessionOptions."""
    if not is_compatible(model, device):
        raise errors.Fail._because(f"ferrule runs on the CPU only, but the device is {device!r}")
    if isinstance(model, BackendRep):
        return model
    if isinstance(model, InferenceSession):
        return BackendRep(model)
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    return BackendRep(InferenceSession(source, _with_keywords(SessionOptions(), kwargs)))


def run_model(model: Any, inputs: Any, device: str | None = None, **kwargs: Any) -> list[Any]:
    return prepare(model, device, **kwargs).run(inputs, **kwargs)


run = run_model


def run_node(
    node: Any, inputs: Sequence[Any], device: str | None = None, outputs_info: Any = None, **kwargs: Any
) -> list[Any]:
    """Runs one NodeProto on tensors, at `opset_version` or else at the operator's newest version."""
    from onnx import defs, helper

    arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
    graph = helper.make_graph(
        [node],
        node.op_type,
        [helper.make_tensor_value_info(name, element_type(array.dtype), array.shape) for name, array in arrays.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    version = kwargs.get("opset_version") or defs.get_schema(node.op_type, node.domain).since_version
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
    return run_model(model, arrays, device, **kwargs)
