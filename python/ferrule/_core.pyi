from collections.abc import Callable
from typing import Any

# Node, operator, kernel, then start and duration in nanoseconds of the monotonic clock.
_Step = tuple[str, str, str, int, int]

class Stop:
    def request(self) -> None: ...

class Session:
    def describe(self) -> dict[str, Any]: ...
    def run(
        self,
        names: list[str],
        feed: dict[str, Any],
        convert: Callable[[str, Any], Any],
        stop: Stop | None,
        destinations: list[Any] | None,
        steps: list[_Step] | None,
    ) -> list[Any]: ...

def load(model: bytes, is_path: bool, settings: dict[str, Any], stop: Stop | None) -> Session: ...
def wrap(model: bytes, destination: bytes, pre: list[str], post: list[str], input: str, output: str, /) -> None: ...
def version() -> str: ...
def instruction_set() -> str: ...
