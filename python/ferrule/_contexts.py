"""What a provider compiled, where a program keeps it somewhere other than in files."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ferrule import errors


def _check_range(offset: int, length: int, size: int) -> None:
    if offset < 0 or length < 0 or offset + length > size:
        raise errors.InvalidArgument._because(f"{length} bytes at {offset} lie outside the data's {size}")


class OrtEpContextData:
    """What the function of `ModelCompiler.set_ep_context_data_write_func` gets."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    @property
    def size(self) -> int:
        return len(self._content)

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        length = self.size - offset if length is None else length
        _check_range(offset, length, self.size)
        return self._content[offset : offset + length]


class OrtEpContextDataBuffer:
    """What the function of `SessionOptions.set_ep_context_data_read_func` fills."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._content: bytearray | None = None

    @property
    def max_size(self) -> int:
        return self._max_size

    @property
    def is_allocated(self) -> bool:
        return self._content is not None

    @property
    def size(self) -> int:
        return len(self._content or b"")

    def allocate(self, size: int) -> None:
        if self.is_allocated:
            raise errors.InvalidArgument._because("the buffer is allocated already")
        _check_range(0, size, self._max_size)
        self._content = bytearray(size)

    def write(self, data: Any, offset: int = 0) -> None:
        view = memoryview(data).cast("B")
        _check_range(offset, len(view), self.size)
        self._allocated()[offset : offset + len(view)] = view

    def _allocated(self) -> bytearray:
        if self._content is None:
            raise errors.InvalidArgument._because("the buffer's `allocate` was not called")
        return self._content


class ContextReader(NamedTuple):
    read: Callable[[str, OrtEpContextDataBuffer], object]
    max_size: int

    def __call__(self, name: str) -> bytes:
        buffer = OrtEpContextDataBuffer(self.max_size)
        self.read(name, buffer)
        return bytes(buffer._allocated())
