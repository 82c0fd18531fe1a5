"""The benchmark's rows: a model, its inputs, and how closely its outputs must agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.speech import whisper_features
from onnx import GraphProto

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


def next_token(layers: int, heads: int, past: int = 128, prefix: str = "past") -> Inputs:
    def make(random: np.random.Generator, batch: int) -> Feed:
        names = [f"{prefix}.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
        return {
            "input_ids": random.integers(1000, 30000, (batch, 1)),
            "attention_mask": np.ones((batch, past + 1), np.int64),
            **{name: normal(random, batch, heads, past, 64) for name in names},
        }

    return make


def phonemes(_random: np.random.Generator, _batch: int) -> Feed:
    """The ferry leaves at nine, in no voice: those are in files of their own."""
    ids = [0, 81, 83, 16, 48, 156, 86, 123, 51, 16, 54, 156, 51, 64, 68, 16, 72, 62, 16, 56, 156, 25, 56, 4, 0]
    return {"input_ids": np.array([ids]), "style": np.zeros((1, 256), np.float32), "speed": np.ones(1, np.float32)}


def kokoro_cuts(graph: GraphProto) -> list[str]:
    """Kokoro rounds its durations, takes the sine of a phase in the thousands, and the angle of a spectrum near zero.

    So a last-bit change to its input moves ONNX Runtime's own waveform by 40%.
    """
    inputs = [node.input[0] for node in graph.node if node.name.endswith(("/encoder/Round", "l_sin_gen/Sin"))]
    return [*inputs, *(node.output[0] for node in graph.node if node.op_type == "STFT")]


def in_order(outputs: Sequence[Array]) -> list[Array]:
    """Detections whose scores are nearly equal may change places."""
    return [np.sort(output, axis=0) for output in outputs]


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
    # Other forms of the model, with the same inputs. ONNX Runtime gets whichever it runs fastest.
    peer_forms: tuple[str, ...] = ()
    # What is compared of the outputs.
    summary: Callable[[Sequence[Array]], list[Array]] = list
    # Where the model is cut to be checked, though not to be timed. See cuts.py.
    cuts: Callable[[GraphProto], list[str]] | None = None


OTHER_IMAGE_MODELS = (
    "alexnet convnext deeplab deit densenet efficientnet ghostnet inception-v1 mobilenetv3 mobilevit regnet resnext "
    "shufflenet-v1 shufflenet-v2 squeezenet swin"
)

PICTURE, TEXT = image(224, 224), sentence(128)
FUSED_MINILM = ("minilm-fused",)


def whisper_input(_random: np.random.Generator, batch: int) -> Feed:
    return {"features": whisper_features().repeat(batch, 0)}


DENSE = [
    Row("minilm-128", "minilm", TEXT, default=True, peer_forms=FUSED_MINILM),
    Row("bert-base", "bert-base", TEXT, peer_forms=("bert-base-fused",)),
    Row("vit-b16", "vit-b16", PICTURE, peer_forms=("vit-b16-fused",)),
    Row("whisper-encoder", "whisper-encoder", whisper_input, peer_forms=("whisper-encoder-fused",)),
    Row("resnet50", "resnet50", PICTURE, default=True),
    Row("sam-float", "sam", image(1024, 1024), has_batch=False),
]
INT8 = [
    Row("resnet50-qdq-u8", "resnet50-qdq-u8", PICTURE, quantized_from="resnet50"),
    Row("mobilenetv2-qdq-u8", "mobilenetv2-qdq-u8", PICTURE, quantized_from="mobilenetv2"),
    Row("minilm-int8", "minilm-int8", TEXT, default=True, quantized_from="minilm", peer_forms=("minilm-fused-int8",)),
]
# Both sides run the same file.
FORMS = [
    Row("minilm-fp16", "minilm-fp16", TEXT, quantized_from="minilm"),
    Row("minilm-4bit", "minilm-4bit-level4", TEXT, quantized_from="minilm"),
    Row("minilm-fused", "minilm-fused", TEXT),
    Row("minilm-fused-int8", "minilm-fused-int8", TEXT, quantized_from="minilm"),
    Row("resnet50-fp16", "resnet50-fp16", PICTURE, quantized_from="resnet50"),
    Row("resnet50-int8", "resnet50-int8", PICTURE, quantized_from="resnet50"),
    Row("resnet50-qdq", "resnet50-qdq", PICTURE, quantized_from="resnet50"),
    Row("resnet50-qoperator", "resnet50-qoperator", PICTURE, quantized_from="resnet50"),
    Row("resnet50-4bit", "resnet50-4bit", PICTURE, quantized_from="resnet50"),
    Row("resnet50-saved", "resnet50-saved", PICTURE),
    Row("kokoro", "kokoro", phonemes, has_batch=False, cuts=kokoro_cuts),
    Row("kokoro-int8", "kokoro-int8", phonemes, has_batch=False, cuts=kokoro_cuts, quantized_from="kokoro"),
]
ASSORTED = [
    # A last-bit change to the audio moves ONNX Runtime's own result for Silero v4 by 3e-4.
    Row("silero-v4", "silero-v4", speech(512, ["h", "c"], 64), default=True, tolerance=5e-3),
    Row("silero-v6", "silero-v6", speech(576, ["state"], 128), default=True),
    Row("minilm-16", "minilm", sentence(16), default=True, peer_forms=FUSED_MINILM),
    Row("feed-forward", "feed-forward", hidden_states),
    Row("feed-forward-fp16", "feed-forward-half", half_hidden_states, tolerance=1e-3),
    Row("mobilenetv2", "mobilenetv2", PICTURE, tolerance=1e-3),
    Row("detector", "detector", image(416, 416), has_batch=False, tolerance=1e-3, summary=in_order),
    Row("gpt2-decode", "gpt2", next_token(layers=12, heads=12), peer_forms=("gpt2-fused",)),
    Row(
        "smollm2-4bit",
        "smollm2-genai-level4",
        next_token(30, 3, prefix="past_key_values"),
        quantized_from="smollm2-genai",
    ),
    Row("trees", "trees", lambda random, batch: {"X": random.random((batch, 30), np.float32)}),
    Row("sam-int8", "sam-int8", image(1024, 1024), has_batch=False, quantized_from="sam"),
]
OTHERS = [
    *(
        Row(f"other-{name}", name, image(224, 224), has_batch=False, tolerance=1e-3)
        for name in OTHER_IMAGE_MODELS.split()
    ),
    *(Row(f"other-{name}", name, sentence(64, has_types=False)) for name in ("distilbert", "e5", "t5-encoder")),
    Row("other-ocr-detector", "ocr-detector", image(480, 640, "x")),
    Row("other-ocr-direction", "ocr-direction", image(48, 192, "x")),
    Row("other-ocr-reader", "ocr-reader", image(48, 320, "x")),
]

# Each group has a geometric mean of its own.
GROUPS = {"dense": DENSE, "int8": INT8, "forms": FORMS, "assorted": ASSORTED, "others": OTHERS}
ROWS = [row for rows in GROUPS.values() for row in rows]
