"""Times the CUDA backend beside PyTorch and ONNX Runtime's CUDA provider: python -m bench.gpu

The models have the real ones' layers, and random weights. Inputs and outputs stay on the GPU for every side, and each
run is waited for. The figure is the least of several alternating rounds' medians.
"""

import argparse
import contextlib
import importlib
import importlib.util
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

CUDA = "CUDAExecutionProvider"
ROUNDS = 5
TOKENS = 128
Run = Callable[[], object]


def _encoder(width: int, layers: int) -> Any:
    import torch
    from torch import nn

    class Layer(nn.Module):  # type: ignore[misc,unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(4))
            self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
            self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

        def forward(self, x: Any) -> Any:
            q, k, v = (self.projections[i](x).reshape(-1, TOKENS, 12, width // 12).transpose(1, 2) for i in range(3))
            mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
            x = self.norms[0](x + self.projections[3](mixed))
            return self.norms[1](x + self.feed_forward(x))

    return nn.Sequential(nn.Embedding(30522, width), nn.LayerNorm(width), *(Layer() for _ in range(layers)))


def _resnet50() -> Any:
    from torch import nn

    def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
        return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))

    class Bottleneck(nn.Module):  # type: ignore[misc,unused-ignore]
        def __init__(self, inputs: int, inner: int, stride: int) -> None:
            super().__init__()
            self.main = nn.Sequential(
                convolution(inputs, inner, 1),
                nn.ReLU(),
                convolution(inner, inner, 3, stride),
                nn.ReLU(),
                convolution(inner, 4 * inner, 1),
            )
            self.shortcut = nn.Identity() if inputs == 4 * inner else convolution(inputs, 4 * inner, 1, stride)

        def forward(self, x: Any) -> Any:
            return (self.main(x) + self.shortcut(x)).relu()

    layers, channels = [convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for inner, count in (64, 3), (128, 4), (256, 6), (512, 3):
        for index in range(count):
            layers.append(Bottleneck(channels, inner, 2 if index == 0 and inner > 64 else 1))
            channels = 4 * inner
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


MODELS: dict[str, Callable[[], Any]] = {
    "minilm": lambda: _encoder(384, 6),
    "resnet50": _resnet50,
    "bert": lambda: _encoder(768, 12),
}


def _session_run(runtime: str, path: Path, x: Any, expected: Any) -> Run | None:
    ort = importlib.import_module(runtime) if importlib.util.find_spec(runtime) else None
    if ort is None or CUDA not in ort.get_available_providers():
        return None
    session = ort.InferenceSession(str(path), providers=[(CUDA, {"enable_cuda_graph": "1"})])
    if session.get_providers()[0] != CUDA:
        return None
    values = [ort.OrtValue.ortvalue_from_numpy(array, "cuda", 0) for array in (x, np.zeros_like(expected))]
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", values[0])
    binding.bind_ortvalue_output("y", values[1])
    session.run_with_iobinding(binding)
    error = np.abs(values[1].numpy().astype(np.float32) - expected).max() / np.abs(expected).max()
    print(f"  {runtime} is off by {error:.1e} of the largest result")
    return lambda: (session.run_with_iobinding(binding), values)


def _torch_runs(model: Any, x: Any) -> Iterator[tuple[str, Run]]:
    import torch

    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    if x.dim() == 4:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    for _ in range(3):
        model(x)
    yield "PyTorch", lambda: (model(x), torch.cuda.synchronize())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        model(x)
    yield "PyTorch with graphs", lambda: (graph.replay(), torch.cuda.synchronize())


def _median_seconds(run: Run, seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(name: str, batch: int, dtype: str, rounds: int) -> None:
    import torch

    print(f"{name}, batch {batch}, {dtype}", flush=True)
    torch.manual_seed(0)
    device, kind = "cuda" if torch.cuda.is_available() else "cpu", getattr(torch, dtype)
    model = MODELS[name]().eval().to(device, kind)
    x = (torch.randn(batch, 3, 224, 224).to(kind) if name == "resnet50" else torch.randint(30522, (batch, TOKENS))).to(
        device
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        with contextlib.redirect_stdout(sys.stderr):
            torch.onnx.export(model, (x,), path, input_names=["x"], output_names=["y"], opset_version=17, dynamo=False)
        arrays = x.cpu().numpy(), model(x).cpu().numpy()
        runs = {runtime: run for runtime in ("ferrule", "onnxruntime") if (run := _session_run(runtime, path, *arrays))}
    if device == "cuda":
        runs.update(_torch_runs(model, x))
    medians = [{side: _median_seconds(run, 0.2) for side, run in runs.items()} for _ in range(rounds)]
    least = {side: min(each[side] for each in medians) for side in runs}
    for side, seconds in least.items():
        print(f"  {side}: {1e3 * seconds:.3f} ms, {seconds / least['ferrule']:.2f} times ferrule's", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS, help="by default, all")
    parser.add_argument(
        "--batch", action="append", type=int, help="1 is timed in float32 and others in float16; by default, 1 and 32"
    )
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    if missing := [name for name in ("torch", "onnx") if importlib.util.find_spec(name) is None]:
        return print(f"The benchmark was NOT run: it exports its models with {' and '.join(missing)}.")
    with importlib.import_module("torch").no_grad():
        for name in options.model or MODELS:
            for batch in options.batch or (1, 32):
                compare(name, batch, "float32" if batch == 1 else "float16", options.rounds)


if __name__ == "__main__":
    main()
