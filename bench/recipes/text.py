"""Text and speech transformers with their trained weights, exported by PyTorch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from bench.recipes.export import FreeAxes, export

TOKEN_AXES = {0: "batch", 1: "tokens"}


def token_ids(count: int) -> torch.Tensor:
    return torch.randint(100, 1000, (2, count))


def bert(target: Path) -> None:
    model = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    ids = token_ids(8)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "token_type_ids": torch.zeros_like(ids)}
    free = dict.fromkeys(inputs, TOKEN_AXES)
    export(target, model, inputs, ["last_hidden_state"], call=lambda *values: model(*values)[0], free=free)


def t5(target: Path, dynamo: bool) -> None:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")

    def translate(ids: torch.Tensor, mask: torch.Tensor, decoder_ids: torch.Tensor) -> Any:
        result = model(ids, mask, decoder_ids, use_cache=False)
        return result.logits, result.encoder_last_hidden_state

    ids = token_ids(8)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "decoder_input_ids": token_ids(3)}
    free = {"input_ids": TOKEN_AXES, "attention_mask": TOKEN_AXES, "decoder_input_ids": {0: "batch", 1: "decoded"}}
    export(target, model, inputs, ["logits", "encoded"], call=translate, free=free, dynamo=dynamo)


def export_decoder(
    target: Path,
    model: Any,
    step: Callable[..., torch.Tensor],
    inputs: dict[str, torch.Tensor],
    free: FreeAxes,
    cache_shape: Sequence[int],
    dynamo: bool,
) -> None:
    """Adds the cache to `step(cache, *inputs)`. `cache_shape` is (layers, heads, head size)."""
    layers, heads, head_size = cache_shape
    entries = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    past = {f"past.{entry}": torch.randn(2, heads, 5, head_size) for entry in entries}

    def call(*values: torch.Tensor) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(layers):
            first = len(inputs) + 2 * layer
            cache.update(values[first], values[first + 1], layer)
        logits = step(cache, *values[: len(inputs)])
        layers_after: Any = cache.layers
        return logits, *(part for layer in layers_after for part in (layer.keys, layer.values))

    outputs = ["logits", *(f"present.{entry}" for entry in entries)]
    free = {**free, **{name: {0: "batch", 2: "past"} for name in past}}
    export(target, model, inputs | past, outputs, call=call, free=free, dynamo=dynamo)


def language_model(target: Path, name: str, dynamo: bool = False) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    export_decoder(
        target,
        model,
        lambda cache, ids, mask: model(ids, attention_mask=mask, past_key_values=cache).logits,
        {"input_ids": token_ids(3), "attention_mask": torch.ones(2, 8, dtype=torch.int64)},
        {"input_ids": TOKEN_AXES, "attention_mask": {0: "batch", 1: "total"}},
        (config.num_hidden_layers, heads, config.hidden_size // config.num_attention_heads),
        dynamo,
    )


def whisper() -> Any:
    return transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def whisper_encoder(target: Path, dynamo: bool) -> None:
    encoder = whisper().model.encoder
    inputs, free = {"features": torch.randn(2, 80, 3000)}, {"features": {0: "batch"}}
    export(target, encoder, inputs, ["encoded"], call=lambda features: encoder(features)[0], free=free, dynamo=dynamo)


def whisper_decoder(target: Path, dynamo: bool) -> None:
    model = whisper()
    config = model.config

    def step(cache: Any, ids: torch.Tensor, encoded: torch.Tensor) -> Any:
        caches = transformers.EncoderDecoderCache(cache, transformers.DynamicCache())
        return model.proj_out(model.model.decoder(ids, encoder_hidden_states=encoded, past_key_values=caches)[0])

    export_decoder(
        target,
        model,
        step,
        {"input_ids": token_ids(3), "encoded": torch.randn(2, 20, config.d_model)},
        {"input_ids": TOKEN_AXES, "encoded": {0: "batch", 1: "frames"}},
        (config.decoder_layers, config.decoder_attention_heads, config.d_model // config.decoder_attention_heads),
        dynamo,
    )
