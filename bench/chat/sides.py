"""One runtime with one model. Each lives in a process of its own, and keeps a short and a long conversation."""

import ctypes
import json
import os
import re
import time
import timeit
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from bench.chat.models import CAPACITY

PROMPT = 512
DEPTHS = (32, 2000)


class Conversation(Protocol):
    def rewind(self, length: int) -> None: ...
    def append(self, tokens: list[int]) -> None: ...
    def generate(self) -> None:
        """Runs the model on the likeliest next token."""


class GenaiConversation:
    def __init__(self, genai: Any, model: Any) -> None:
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(max_length=CAPACITY, min_length=CAPACITY, do_sample=False)
        self._generator = genai.Generator(model, parameters)

    def rewind(self, length: int) -> None:
        self._generator.rewind_to(length)

    def append(self, tokens: list[int]) -> None:
        self._generator.append_tokens(np.array(tokens, np.int32))
        # This one only chooses a token. Each later one first runs the model.
        self._generator.generate_next_token()

    def generate(self) -> None:
        self._generator.generate_next_token()


class LlamaConversation:
    def __init__(self, llama: Any, model: Any, threads: int, has_flash_attention: bool) -> None:
        parameters = llama.llama_context_default_params()
        parameters.n_ctx = CAPACITY
        parameters.n_threads = parameters.n_threads_batch = threads
        parameters.flash_attn_type = int(has_flash_attention)
        self._llama, self._context = llama, llama.llama_init_from_model(model, parameters)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self._next = 0

    def rewind(self, length: int) -> None:
        self._llama.llama_memory_seq_rm(self._llama.llama_get_memory(self._context), 0, length, -1)

    def append(self, tokens: list[int]) -> None:
        array = (ctypes.c_int32 * len(tokens))(*tokens)
        if status := self._llama.llama_decode(self._context, self._llama.llama_batch_get_one(array, len(tokens))):
            raise RuntimeError(f"llama_decode gave {status}")
        scores = np.ctypeslib.as_array(self._llama.llama_get_logits_ith(self._context, -1), (self._vocabulary,))
        self._next = int(scores.argmax())

    def generate(self) -> None:
        self.append([self._next])


def resident_bytes() -> int:
    """Less the pages of shared libraries. Mapped weights count."""
    mappings = re.findall(r"(\S*)\nSize:.*\n.*\n.*\nRss: +(\d+)", Path("/proc/self/smaps").read_text())
    return 1024 * sum(int(size) for name, size in mappings if ".so" not in name)


def _tokens(count: int) -> list[int]:
    return [int(token) for token in np.random.default_rng(count).integers(1000, 30000, count)]


class Side:
    """`runtime` is ferrule, ort, llama.cpp or llama.cpp-flash."""

    def __init__(self, runtime: str, path: Path, threads: int) -> None:
        self._runtime, self._threads = runtime, threads
        if runtime == "ferrule":
            import ferrule

            ferrule.replace_onnxruntime()
        self._library = __import__("llama_cpp" if runtime.startswith("llama.cpp") else "onnxruntime_genai")
        before, begun = resident_bytes(), time.perf_counter()
        self._model = self._load(path)
        self._short = self._converse()
        self._short.append(_tokens(DEPTHS[0]))
        self.first_token_seconds = time.perf_counter() - begun
        for _ in range(8):
            self._short.generate()
        self.added_bytes = resident_bytes() - before
        self._long = self._converse()
        self._long.append(_tokens(DEPTHS[1]))

    def _load(self, path: Path) -> Any:
        if self._runtime.startswith("llama.cpp"):
            self._library.llama_backend_init()
            return self._library.llama_model_load_from_file(
                os.fsencode(path), self._library.llama_model_default_params()
            )
        config = self._library.Config(str(path))
        options = {"session_options": {"intra_op_num_threads": self._threads}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        return self._library.Model(config)

    def _converse(self) -> Conversation:
        if self._runtime.startswith("llama.cpp"):
            return LlamaConversation(self._library, self._model, self._threads, self._runtime.endswith("flash"))
        return GenaiConversation(self._library, self._model)

    def prompt_speed(self) -> float:
        # Rewinding to the very start would clear the whole cache.
        self._short.rewind(1)
        begun = time.perf_counter()
        self._short.append(_tokens(PROMPT))
        return PROMPT / (time.perf_counter() - begun)

    def decoding_speed(self, depth: int, count: int = 16) -> float:
        conversation = self._short if depth == DEPTHS[0] else self._long
        conversation.rewind(depth - 1)
        conversation.append(_tokens(1))
        begun = time.perf_counter()
        for _ in range(count):
            conversation.generate()
        return count / (time.perf_counter() - begun)


# Set in each runtime's process.
_sides: list[Side] = []


def start(runtime: str, path: Path, threads: int) -> tuple[float, int]:
    # llama.cpp describes each tensor that it loads.
    if runtime.startswith("llama.cpp"):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    _sides.append(Side(runtime, path, threads))
    return _sides[0].first_token_seconds, _sides[0].added_bytes


def speed(depth: int | None) -> float:
    tokens_a_second = _sides[0].prompt_speed() if depth is None else _sides[0].decoding_speed(depth)
    # Its threads spin for a while, on the cores that the next runtime needs.
    time.sleep(0.1)
    return tokens_a_second


def memory_bandwidth() -> float:
    """Bytes a second, as NumPy multiplies a gigabyte by a vector. It reads several rows at once, as ferrule does."""
    matrix = np.ones((1 << 13, 1 << 15), np.float32)
    return matrix.nbytes / min(timeit.repeat(lambda: matrix @ matrix[0], repeat=5, number=1))
