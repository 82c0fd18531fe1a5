import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ferrule import _core, errors
from ferrule._memory import OrtDevice
from ferrule._options import RunOptions, run_settings
from ferrule._ort_value import OrtValue, tensor_at
from ferrule._value_vector import OrtValueVector

if TYPE_CHECKING:
    from ferrule._session import InferenceSession


class IOBinding:
    """Inputs and outputs that stay attached to a session from one run to the next.

    It holds Python's objects, to keep them alive. The code behind the C ABI's RunWithBinding checks and writes them.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._destinations: dict[str, OrtValue | None] = {}  # None where each run makes a new value
        self._memories: dict[str, _core.Memory | None] = {}  # where it makes it
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Each run reads the array as it is then."""
        _check_name("input", name, list(self._session._input_types))
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue if ortvalue._owner is not None else ortvalue._value)

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The memory at `buffer_ptr` must stay valid while it is bound."""
        memory = OrtDevice.make(device_type, device_id)._memory(self._session._engine)
        self.bind_cpu_input(name, tensor_at(buffer_ptr, element_type, shape, memory))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Runs write to `buffer_ptr`, which must stay valid while it is bound. Without it, each makes a new value."""
        self._bind_output_on(name, OrtDevice.make(device_type, device_id), element_type, shape, buffer_ptr)

    def _bind_output_on(
        self, name: str, device: OrtDevice, element_type: Any, shape: Sequence[int] | None, buffer_ptr: int | None
    ) -> None:
        memory = device._memory(self._session._engine)
        if buffer_ptr is None:
            self._bind_output(name, None)
            self._memories[name] = memory
        elif element_type is None or shape is None:
            raise ValueError("an output that is bound to a buffer needs `element_type` and `shape`")
        else:
            self._bind_output(name, OrtValue(tensor_at(buffer_ptr, element_type, shape, memory)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Runs write to the value, which must have the result's type and shape."""
        self._bind_output(name, ortvalue)

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound."""
        return [self._results.get(name) or bound or OrtValue(None) for name, bound in self._destinations.items()]

    def get_outputs_as_ortvaluevector(self) -> OrtValueVector:
        return OrtValueVector(self.get_outputs())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            output.numpy().copy() if output.is_tensor() else copy.deepcopy(output._value)
            for output in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._memories.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for: copies and runs are complete when they return."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: copies and runs are complete when they return."""

    def _bind_output(self, name: str, destination: OrtValue | None) -> None:
        _check_name("output", name, self._session._output_names)
        self._destinations[name] = destination
        self._results.pop(name, None)

    def _run(self, session: "InferenceSession", options: RunOptions | None) -> None:
        bound = dict(self._destinations)
        tensors = {name: _writable(name, value) if value else self._memories.get(name) for name, value in bound.items()}
        results = session._engine.run_bound(tensors, dict(self._inputs), session._convert, run_settings(options))
        for (name, value), result in zip(bound.items(), results, strict=True):
            if value is None:
                self._results[name] = OrtValue(result)
            elif result is not None:
                value.update_inplace(result)


class SessionIOBinding(IOBinding):
    """The same with an OrtDevice in place of a device's name and number."""

    def bind_input(self, name: str, source: Any, *view: Any) -> None:
        """An array, or a device with an element type, a shape and an address."""
        if view:
            source = tensor_at(view[2], view[0], view[1], source._memory(self._session._engine))
        self.bind_cpu_input(name, source)

    def bind_output(self, name: str, device: OrtDevice, *view: Any) -> None:  # type: ignore[override]
        self._bind_output_on(name, device, *(view or (None, None, None)))


def _writable(name: str, value: OrtValue) -> Any:
    if value._is_read_only():
        raise errors.InvalidArgument._because(f"output {name!r} is bound to a read-only array")
    return value._tensor()


def _check_name(role: str, name: str, names: list[str]) -> None:
    if name not in names:
        raise errors.InvalidArgument._because(f"Invalid {role} name: {name!r}; the model has {names}")
