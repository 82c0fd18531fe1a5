import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ferrule import errors
from ferrule._options import RunOptions, run_settings
from ferrule._ort_value import OrtValue, check_device, tensor_at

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
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Each run reads the array as it is then."""
        _check_name("input", name, list(self._session._input_types))
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._value)

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The memory at `buffer_ptr` must stay valid while it is bound."""
        check_device(device_type)
        self.bind_cpu_input(name, tensor_at(buffer_ptr, element_type, shape))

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
        check_device(device_type)
        if buffer_ptr is None:
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise ValueError("an output that is bound to a buffer needs `element_type` and `shape`")
        else:
            self._bind_output(name, OrtValue(tensor_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Runs write to the value, which must have the result's type and shape."""
        self._bind_output(name, ortvalue)

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound."""
        return [self._results.get(name) or bound or OrtValue(None) for name, bound in self._destinations.items()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            output.numpy().copy() if output.is_tensor() else copy.deepcopy(output._value)
            for output in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for on the CPU."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for on the CPU."""

    def _bind_output(self, name: str, destination: OrtValue | None) -> None:
        _check_name("output", name, self._session._output_names)
        self._destinations[name] = destination
        self._results.pop(name, None)

    def _run(self, session: "InferenceSession", options: RunOptions | None) -> None:
        bound = dict(self._destinations)
        tensors = {name: value and _writable(name, value) for name, value in bound.items()}
        results = session._engine.run_bound(tensors, dict(self._inputs), session._convert, run_settings(options))
        for (name, value), result in zip(bound.items(), results, strict=True):
            if value is None:
                self._results[name] = OrtValue(result)
            elif result is not None:
                value.update_inplace(result)


def _writable(name: str, value: OrtValue) -> Any:
    if not value._memory().flags.writeable:
        raise errors.InvalidArgument._because(f"output {name!r} is bound to a read-only array")
    return value._tensor()


def _check_name(role: str, name: str, names: list[str]) -> None:
    if name not in names:
        raise errors.InvalidArgument._because(f"Invalid {role} name: {name!r}; the model has {names}")
