"""usage: python -m ferrule SCRIPT [ARGUMENT...]
       python -m ferrule -m MODULE [ARGUMENT...]
       python -m ferrule -c CODE [ARGUMENT...]

Runs a Python program with `import onnxruntime` giving ferrule, also in the workers that it starts with
multiprocessing. To inspect, run or time a model, use the `ferrule` command."""

import multiprocessing.spawn
import os
import runpy
import sys
import types
from typing import Any

import ferrule


class _ReplacesWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return ferrule.replace_onnxruntime, ()


def _reach_spawned_workers() -> None:
    """A spawned worker is a new interpreter. It unpickles this data before it imports the program."""
    prepare = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: {**prepare(name), "ferrule": _ReplacesWhenUnpickled()}


def _run_code(code: str) -> None:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    exec(compile(code, "<string>", "exec"), vars(module))


def main(arguments: list[str]) -> int:
    first = arguments[0] if arguments else ""
    if first in ("-h", "--help"):
        print(__doc__)
        return 0
    has_option = first in ("-m", "-c")
    if len(arguments) < 1 + has_option or (first.startswith("-") and not has_option):
        print(__doc__, file=sys.stderr)
        return 2
    if not has_option and not os.path.exists(first):
        print(f"python -m ferrule: there is no script {first!r}\n\n{__doc__}", file=sys.stderr)
        return 2

    ferrule.replace_onnxruntime()
    _reach_spawned_workers()
    sys.argv = [first, *arguments[1 + has_option :]]
    if first == "-m":
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif first == "-c":
        _run_code(arguments[1])
    else:
        if not getattr(sys.flags, "safe_path", sys.flags.isolated):
            sys.path[0] = os.path.dirname(os.path.realpath(first))
        runpy.run_path(first, run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
