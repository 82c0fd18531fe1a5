"""Serves the requests of driver.cpp with OpenVINO, with the model's shapes fixed to the inputs'.

It calls the C library in the `openvino` package, whose Python layer would add to each run and reports usage on import.
It computes at its default precision, which is bfloat16 where the processor has that, unless FERRULE_PRECISION is exact.
"""

import ctypes
import os
import signal
import sys
import time
from ctypes import POINTER, byref, c_char_p, c_int64, c_size_t, c_void_p
from typing import Any

# OpenVINO's numbers for ONNX's float32, int32 and int64.
TYPES = {1: 4, 6: 9, 7: 10}
PR_SET_PDEATHSIG = 1


class Shape(ctypes.Structure):
    _fields_ = (("rank", c_int64), ("sizes", POINTER(c_int64)))


class PartialShape(ctypes.Structure):
    _fields_ = (("least_rank", c_int64), ("most_rank", c_int64), ("ranges", c_void_p))


class Runtime:
    def __init__(
        self, library: str, model_path: str, threads: str, inputs: list[tuple[bytes, int, Shape, bytes]]
    ) -> None:
        self._library = ctypes.CDLL(library)
        self._library.ov_get_last_err_msg.restype = c_char_p
        core = self._make("core_create")
        model = self._make("core_read_model", core, model_path.encode(), None)
        for name, _, shape, _ in inputs:
            if shape.rank > 0:
                self._call(
                    "model_reshape_input_by_name",
                    model,
                    name,
                    self._make("shape_to_partial_shape", shape, kind=PartialShape),
                )
        settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
        if os.environ.get("FERRULE_PRECISION") == "exact":
            settings["INFERENCE_PRECISION_HINT"] = "f32"
        words = [word.encode() for pair in settings.items() for word in pair]
        self._compiled = c_void_p()
        self._call("core_compile_model", core, model, b"CPU", c_size_t(len(words)), byref(self._compiled), *words)
        self._request = self._make("compiled_model_create_infer_request", self._compiled)
        for name, dtype, shape, data in inputs:
            tensor = self._make("tensor_create_from_host_ptr", TYPES[dtype], shape, data)
            self._call("infer_request_set_tensor", self._request, name, tensor)

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._library, f"ov_{function}")(*arguments) != 0:
            sys.exit(self._library.ov_get_last_err_msg().decode())

    def _make(self, function: str, *arguments: object, kind: Any = c_void_p) -> Any:
        """Calls a function whose last argument takes its result."""
        result = kind()
        self._call(function, *arguments, byref(result))
        return result

    def burst(self, seconds: float) -> float:
        start, runs = time.perf_counter(), 0
        while runs == 0 or time.perf_counter() - start < seconds:
            self._call("infer_request_infer", self._request)
            runs += 1
        return (time.perf_counter() - start) / runs

    def write_outputs(self) -> None:
        count = self._make("compiled_model_outputs_size", self._compiled, kind=c_size_t).value
        print(count, flush=True)
        for index in range(count):
            tensor = self._make("infer_request_get_output_tensor_by_index", self._request, c_size_t(index))
            dtype = self._make("tensor_get_element_type", tensor, kind=ctypes.c_int).value
            shape = self._make("tensor_get_shape", tensor, kind=Shape)
            print(next(key for key, value in TYPES.items() if value == dtype), *shape.sizes[: shape.rank], flush=True)
            size = int(sys.stdin.buffer.readline())
            sys.stdout.buffer.write(ctypes.string_at(self._make("tensor_data", tensor), size))
            sys.stdout.flush()


def main() -> None:
    # A stopped process would never notice that its parent has gone.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    library, model, threads = sys.argv[1:4]
    inputs = []
    while request := sys.stdin.buffer.readline().split():
        match request:
            case [b"input", name, dtype, size, rank, *sizes]:
                shape = Shape(int(rank), (c_int64 * int(rank))(*map(int, sizes)))
                inputs.append((name, int(dtype), shape, sys.stdin.buffer.read(int(size))))
            case [b"load"]:
                start = time.perf_counter()
                runtime = Runtime(library, model, threads, inputs)
                runtime.burst(0)
                print(time.perf_counter() - start, flush=True)
            case [b"burst", seconds]:
                print(runtime.burst(float(seconds)), flush=True)
            case [b"outputs"]:
                runtime.write_outputs()
            case _:
                sys.exit(f"unexpected request: {request}")


if __name__ == "__main__":
    main()
