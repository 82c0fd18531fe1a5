"""The command: `python -m bench.chat --help`."""

import argparse
import contextlib
import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor

from bench.chat.models import CAPACITY, MODELS, genai_folder, gguf_file, matrices
from bench.chat.sides import DEPTHS, PROMPT, memory_bandwidth, speed, start
from bench.figures import positive
from bench.recipes.decoders import BLOCK, Decoder

PEERS = {"ort": ["ort"], "llama.cpp": ["llama.cpp", "llama.cpp-flash"]}


def cache_bytes(shape: Decoder, tokens: int) -> int:
    return 2 * len(shape.layers) * shape.key_heads * shape.head_size * tokens * 4


def bytes_of_a_step(shape: Decoder, depth: int) -> float:
    """With 16-bit scales, and a cache of float32."""
    return sum(columns * size for columns, size in matrices(shape).values()) * (0.5 + 2 / BLOCK) + cache_bytes(
        shape, depth
    )


def print_row(name: str, speeds: dict[str, list[float]], peers: list[str], note: str) -> None:
    cells = [f"{name:<22}{statistics.median(speeds['ferrule']):8.1f}"]
    for peer in peers:
        best = max((speeds[runtime] for runtime in PEERS[peer]), key=statistics.median)
        ratio = statistics.median(ours / theirs for ours, theirs in zip(speeds["ferrule"], best, strict=True))
        cells.append(f"{peer} {statistics.median(best):7.1f} {ratio:5.2f}x")
    print(*cells, note, sep="   ", flush=True)


def compare(name: str, peers: list[str], threads: int, rounds: int) -> None:
    shape, folder = MODELS[name].shape, genai_folder(name)
    weights = sum(file.stat().st_size for file in folder.glob("model.onnx*"))
    print(f"\n{name}, {weights / 1e6:.0f} MB, on {threads} thread(s), in tokens a second", flush=True)
    with contextlib.ExitStack() as stack:
        pools: dict[str, ProcessPoolExecutor] = {}
        for runtime in "ferrule", *(runtime for peer in peers for runtime in PEERS[peer]):
            pool = pools[runtime] = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            is_llama = runtime.startswith("llama.cpp")
            seconds, added = pool.submit(start, runtime, gguf_file(name) if is_llama else folder, threads).result()
            own = (
                ""
                if is_llama
                else f", {(added - cache_bytes(shape, CAPACITY)) / weights:.2f}x the weights beside the cache"
            )
            print(f"{runtime}: first token after {seconds:.2f} s{own}", flush=True)
        bandwidth = pools["ferrule"].submit(memory_bandwidth).result()
        for depth in None, *DEPTHS:
            speeds: dict[str, list[float]] = {runtime: [] for runtime in pools}
            for turn in range(rounds if depth is None else 3 * rounds):
                for runtime in list(pools)[:: -1 if turn % 2 else 1]:
                    speeds[runtime].append(pools[runtime].submit(speed, depth).result())
            if depth is None:
                print_row(f"prompt of {PROMPT}", speeds, peers, "")
            else:
                share = statistics.median(speeds["ferrule"]) * bytes_of_a_step(shape, depth) / bandwidth
                print_row(f"decoding after {depth}", speeds, peers, f"{share:.0%} of {bandwidth / 1e9:.1f} GB/s")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.chat", description="Time language models beside their peers."
    )
    four_bits = [name for name in MODELS if not name.endswith("float32")]
    parser.add_argument("models", nargs="+", choices=four_bits, metavar="MODEL", help=", ".join(four_bits))
    parser.add_argument("--peer", action="append", choices=PEERS, help="may be repeated (default: both)")
    parser.add_argument("--threads", type=positive, default=1, help="threads of each runtime (default: 1)")
    parser.add_argument("--rounds", type=positive, default=3, help="prompts for each runtime (default: 3)")
    arguments = parser.parse_args()
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS=str(arguments.threads))
    for name in arguments.models:
        compare(name, arguments.peer or list(PEERS), arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
