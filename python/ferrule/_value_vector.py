from collections.abc import Callable, Sequence
from typing import Any

from ferrule._memory import OrtDevice
from ferrule._ort_value import OrtValue, tensor_at


class OrtValueVector(list[OrtValue]):
    def push_back(self, value: Any) -> None:
        """An OrtValue, or what DLPack can take."""
        self.append(value if isinstance(value, OrtValue) else OrtValue.from_dlpack(value))

    def push_back_batch(
        self,
        tensors: Sequence[object],
        addresses: Sequence[int],
        element_types: Sequence[Any],
        shapes: Sequence[Sequence[int]],
        devices: Sequence[OrtDevice],
    ) -> None:
        """Views of the tensors' memory, which keep them alive."""
        for tensor, address, *fields, device in zip(tensors, addresses, element_types, shapes, devices, strict=True):
            self.append(OrtValue(tensor_at(address, fields[0], fields[1], device._memory()), tensor))

    def element_type_at(self, idx: int) -> int:
        return self[idx].element_type()

    def dlpack_at(self, index: int) -> Any:
        return self[index].to_dlpack()

    def to_dlpacks(self, to_tensor: Callable[[Any], Any] | None) -> list[Any]:
        return [to_tensor(value.to_dlpack()) if to_tensor else value.to_dlpack() for value in self]

    def reserve(self, count: int) -> None:
        """Does nothing: a list manages its own room."""

    def shrink_to_fit(self) -> None:
        """Does nothing: a list manages its own room."""
