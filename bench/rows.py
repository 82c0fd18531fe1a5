"""The benchmark's rows: a model, its inputs, and how closely its outputs must agree."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.speech import whisper_features

Array = NDArray[Any]
Feed = dict[str, Array]
# Makes the inputs for a batch size.
Inputs = Callable[[np.random.Generator, int], Feed]


def normal(random: np.random.Generator, *shape: int) -> Array:
    return random.standard_normal(shape, np.float32)


def speech(samples: int, state_names: list[str], state_size: int) -> Inputs:
    def make(random: np.random.Generator, batch: int) -> Feed:
        states = {name: 0.1 * normal(random, 2, batch, state_size) for name in state_names}
        return {"input": 0.1 * normal(random, batch, samples), "sr": np.array(16000), **states}

    return make


def image(height: int, width: int, name: str = "image") -> Inputs:
    return lambda random, batch: {name: normal(random, batch, 3, height, width)}


def sentence(tokens: int, has_types: bool = True) -> Inputs:
    def make(random: np.random.Generator, batch: int) -> Feed:
        ids = random.integers(1000, 30000, (batch, tokens))
        types = {"token_type_ids": np.zeros_like(ids)} if has_types else {}
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), **types}

    return make


def hidden_states(random: np.random.Generator, batch: int) -> Feed:
    return {"x": normal(random, batch, 256, 192)}


def half_hidden_states(random: np.random.Generator, batch: int) -> Feed:
    return {name: array.astype(np.float16) for name, array in hidden_states(random, batch).items()}


def next_token(layers: int, heads: int, past: int = 128) -> Inputs:
    def make(random: np.random.Generator, batch: int) -> Feed:
        names = [f"past.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
        return {
            "input_ids": random.integers(1000, 30000, (batch, 1)),
            "attention_mask": np.ones((batch, past + 1), np.int64),
            **{name: normal(random, batch, heads, past, 64) for name in names},
        }

    return make


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    inputs: Inputs
    default: bool = False
    has_batch: bool = True
    # The largest relative error allowed.
    tolerance: float = 1e-4
    # For an integer or float16 model, the model that it was made from. The gap between the two replaces `tolerance`.
    quantized_from: str | None = None


OTHER_IMAGE_MODELS = (
    "alexnet convnext deeplab deit densenet efficientnet ghostnet inception-v1 mobilenetv3 mobilevit regnet resnext "
    "shufflenet-v1 shufflenet-v2 squeezenet swin"
)

ROWS = [
    # A last-bit change to the audio moves ONNX Runtime's own result for Silero v4 by 3e-4.
    Row("silero-v4", "silero-v4", speech(512, ["h", "c"], 64), default=True, tolerance=5e-3),
    Row("silero-v6", "silero-v6", speech(576, ["state"], 128), default=True),
    Row("minilm-16", "minilm", sentence(16), default=True),
    Row("minilm-128", "minilm", sentence(128), default=True),
    Row("minilm-int8", "minilm-int8", sentence(128), default=True, quantized_from="minilm"),
    Row("resnet50", "resnet50", image(224, 224), default=True),
    Row("resnet50-qdq", "resnet50-qdq", image(224, 224), quantized_from="resnet50"),
    Row("minilm-fp16", "minilm-fp16", sentence(128), quantized_from="minilm"),
    Row("resnet50-fp16", "resnet50-fp16", image(224, 224), quantized_from="resnet50"),
    Row("feed-forward", "feed-forward", hidden_states),
    Row("feed-forward-fp16", "feed-forward-half", half_hidden_states, tolerance=1e-3),
    Row("mobilenetv2", "mobilenetv2", image(224, 224), tolerance=1e-3),
    Row("bert-base", "bert-base", sentence(128)),
    Row("vit-b16", "vit-b16", image(224, 224)),
    Row("whisper-encoder", "whisper-encoder", lambda _random, batch: {"features": whisper_features().repeat(batch, 0)}),
    Row("gpt2-decode", "gpt2", next_token(layers=12, heads=12)),
    Row("smollm2-4bit", "smollm2-4bit", next_token(layers=30, heads=3)),
    Row("trees", "trees", lambda random, batch: {"X": random.random((batch, 30), np.float32)}),
    Row("sam-float", "sam", image(1024, 1024), has_batch=False),
    Row("sam-int8", "sam-int8", image(1024, 1024), has_batch=False, quantized_from="sam"),
    *(
        Row(f"other-{name}", name, image(224, 224), has_batch=False, tolerance=1e-3)
        for name in OTHER_IMAGE_MODELS.split()
    ),
    *(Row(f"other-{name}", name, sentence(64, has_types=False)) for name in ("distilbert", "e5", "t5-encoder")),
    Row("other-ocr-detector", "ocr-detector", image(480, 640, "x")),
    Row("other-ocr-direction", "ocr-direction", image(48, 192, "x")),
    Row("other-ocr-reader", "ocr-reader", image(48, 320, "x")),
]
