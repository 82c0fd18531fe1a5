"""The language models: a folder for onnxruntime-genai, and a GGUF file of the same shape for llama.cpp."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.models import cache_folder
from bench.recipes.decoders import BLOCK, Decoder, write_decoder

CAPACITY = 8192


def _llama(vocabulary: int, hidden: int, inner: int, heads: int, key_heads: int, layers: int) -> Decoder:
    kinds = ("full_attention",) * layers
    return Decoder(
        "llama", vocabulary, hidden, inner, heads, key_heads, 64, CAPACITY, kinds, gives_last_scores_only=True
    )


SMOLLM2 = _llama(49152, 576, 1536, 9, 3, 30)
# The shape of Llama 3.2 1B.
ONE_BILLION = _llama(128256, 2048, 8192, 32, 8, 16)


def _built(precision: str, *options: str) -> Callable[[Path], None]:
    def build(folder: Path) -> None:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", precision, "-e", "cpu"]
        places = ["-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-o", str(folder), "-c", str(folder.parent / "download")]
        subprocess.run(
            [*builder, *places, "--extra_options", "hf_token=false", *options], check=True, stdout=sys.stderr
        )

    return build


@dataclass(frozen=True)
class Model:
    shape: Decoder
    write: Callable[[Path], None]


# llama.cpp too computes only the scores of a prompt's last token.
MODELS = {
    "smollm2": Model(SMOLLM2, _built("int4", "prune_lm_head=true")),
    "smollm2-qdq": Model(SMOLLM2, _built("int4", "prune_lm_head=true", "use_qdq=true", "shared_embeddings=false")),
    "smollm2-float32": Model(SMOLLM2, _built("fp32")),
    "1b": Model(ONE_BILLION, lambda folder: write_decoder(ONE_BILLION, "4bit", folder)),
}


def _cached(name: str, write: Callable[[Path], None]) -> Path:
    path = cache_folder() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".making-", dir=path.parent) as scratch:
            write(Path(scratch) / name)
            (Path(scratch) / name).replace(path)
    return path


def genai_folder(name: str) -> Path:
    return _cached(f"chat-{name}", MODELS[name].write)


def matrices(d: Decoder) -> dict[str, tuple[int, int]]:
    """The columns and the depth of each product of a token, by llama.cpp's names."""
    queries, keys = d.heads * d.head_size, d.key_heads * d.head_size
    layer = {"attn_q": (queries, d.hidden), "attn_output": (d.hidden, queries), "ffn_down": (d.hidden, d.inner)}
    layer |= dict.fromkeys(("attn_k", "attn_v"), (keys, d.hidden)) | dict.fromkeys(
        ("ffn_gate", "ffn_up"), (d.inner, d.hidden)
    )
    layers = {f"blk.{index}.{name}": shape for index in range(len(d.layers)) for name, shape in layer.items()}
    return {"output": (d.vocabulary, d.hidden), **layers}


def _write_gguf(d: Decoder, path: Path) -> None:
    """Random weights, all in Q4_0. Its times do not depend on their values."""
    import gguf

    writer, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(d.vocabulary)
    writer.add_context_length(d.context)
    writer.add_embedding_length(d.hidden)
    writer.add_feed_forward_length(d.inner)
    writer.add_block_count(len(d.layers))
    writer.add_head_count(d.heads)
    writer.add_head_count_kv(d.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    for name, (columns, depth) in {"token_embd": (d.vocabulary, d.hidden), **matrices(d)}.items():
        blocks = random.integers(0, 256, (columns, depth // BLOCK, 2 + BLOCK // 2), np.uint8)
        blocks[..., :2] = (random.choice([-0.2, 0.2], (*blocks.shape[:2], 1)) / depth**0.5).astype("<f2").view(np.uint8)
        writer.add_tensor(f"{name}.weight", blocks.reshape(columns, -1), raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    for name in "output", *(f"blk.{index}.{part}" for index in range(len(d.layers)) for part in ("attn", "ffn")):
        writer.add_tensor(f"{name}_norm.weight", np.ones(d.hidden, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_file(name: str) -> Path:
    return _cached(f"chat-{name}.gguf", lambda path: _write_gguf(MODELS[name].shape, path))
