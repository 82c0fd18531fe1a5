"""The part of InferenceSession that deals with providers."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ferrule import _core, errors
from ferrule._memory import OrtDevice, OrtMemoryInfo
from ferrule._ort_value import OrtValue
from ferrule._providers import CPU_PROVIDER, OrtEpAssignedNode, OrtEpAssignedSubgraph, OrtEpDevice, named_device


class ProviderQueries:
    __slots__ = ()
    _engine: _core.Session

    def get_providers(self) -> list[str]:
        """In the order in which they chose their nodes."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        chosen = {OrtEpDevice(device).ep_name: options for device, options, _ in self._engine.providers()}
        return {**chosen, CPU_PROVIDER: {}}

    _providers = property(get_providers)
    _provider_options = property(get_provider_options)

    def get_provider_graph_assignment_info(self) -> list[OrtEpAssignedSubgraph]:
        """Which provider took which node. On the CPU alone, it needs the entry that the error names."""
        nodes = self._engine.placement()
        if not nodes and not self._engine.providers():
            entry = "session.record_ep_graph_assignment_info"
            raise errors.Fail._because(f"Session configuration entry '{entry}' must be set to \"1\"")
        return [
            OrtEpAssignedSubgraph(provider, tuple(OrtEpAssignedNode(*node[2:]) for node in part))
            for (_, provider), part in itertools.groupby(nodes, lambda node: node[:2])
        ]

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo._of(fields) for fields in self._engine.memories(True)]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo._of(fields) for fields in self._engine.memories(False)]

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        devices = {memory: OrtEpDevice(device) for device, _, memory in reversed(self._engine.providers())}
        return [devices.get(memory) or named_device(CPU_PROVIDER) for memory in self._engine.memories(True)]

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: Any, device_type: str, device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """From the session's own allocator."""
        memory = OrtDevice.make(device_type, device_id, vendor_id)._memory(self._engine)
        return OrtValue._allocate(shape, element_type, memory)

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        if not options:
            raise errors.InvalidArgument._because("No options were provided")
        for key, value in options.items():
            self._engine.set_dynamic_option(key, value)

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        self._engine.release_recording(graph_annotation_id)

    def get_tuning_results(self) -> list[dict[str, Any]]:
        """None of ferrule's providers tunes its kernels by timing them."""
        return []

    def set_tuning_results(self, results: Sequence[dict[str, Any]], *, error_on_invalid: bool = False) -> None:
        if results and error_on_invalid:
            raise errors.Fail._because("no provider of this session takes tuning results")
        if results:
            warnings.warn("No provider of this session takes tuning results.", stacklevel=2)
