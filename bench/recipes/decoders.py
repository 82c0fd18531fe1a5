"""Decoders with random weights, spelled as onnxruntime-genai's builder spells them. They need no PyTorch."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import ml_dtypes
import numpy as np

import onnx
from bench.rows import Array
from onnx import TensorProto, helper, numpy_helper

Form = Literal["float32", "4bit", "4bit-qdq"]
BLOCK = 32


@dataclass(frozen=True)
class Decoder:
    kind: str = "llama"  # the model's type in genai_config.json
    vocabulary: int = 320
    hidden: int = 128
    inner: int = 192
    heads: int = 4
    key_heads: int = 2
    head_size: int = 32
    context: int = 256
    # Each is full_attention, sliding_attention, conv or linear_attention.
    layers: tuple[str, ...] = ("full_attention",) * 2
    window: int = 16
    softcap: float = 0.0
    rotated_share: float = 1.0
    has_biases: bool = False
    normalizes_heads: bool = False
    has_gate: bool = True
    experts: int = 0
    # Whether each layer's last product has inputs for a LoRA adapter, which are empty by default.
    takes_adapters: bool = False
    gives_last_scores_only: bool = False


class _Writer:
    def __init__(self, decoder: Decoder, form: Form) -> None:
        self.decoder, self.form, self.random = decoder, form, np.random.default_rng(0)
        self.graph = helper.make_graph([], "decoder", [], [])

    def constant(self, value: Array, name: str = "") -> str:
        name = name or f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def ints(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def noise(self, size: float, *shape: int) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32) * np.float32(size))

    def node(self, op_type: str, *inputs: str, outputs: tuple[str, ...] = (), **attributes: Any) -> str:
        """Gives the first output. A name that starts with a dot is of com.microsoft."""
        name = f"value{len(self.graph.node)}"
        domain = "com.microsoft" if op_type.startswith(".") else ""
        self.graph.node.append(
            helper.make_node(op_type.lstrip("."), inputs, [name, *outputs], name, domain=domain, **attributes)
        )
        return name

    def declare(self, name: str, shape: list[int | str], element_type: int = TensorProto.FLOAT) -> str:
        values = self.graph.output if name.startswith(("present", "logits")) else self.graph.input
        values.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def codes(self, *shape: int) -> tuple[Array, Array]:
        """Packed codes and their scales. Those fit bfloat16, as they do for a checkpoint that was in bfloat16."""
        *lines, depth = shape
        sizes = self.random.uniform(0.15, 0.3, (*lines, depth // BLOCK)) / math.sqrt(depth)
        # With scales of both signs the weights have a mean of 0.
        scales = (sizes * self.random.choice([-1, 1], sizes.shape)).astype(ml_dtypes.bfloat16).astype(np.float32)
        return self.random.integers(0, 256, (*lines, depth // 2), np.uint8), scales

    def product(self, x: str, depth: int, columns: int) -> str:
        if self.form == "float32":
            y = self.node("MatMul", x, self.noise(depth**-0.5, depth, columns))
        elif self.form == "4bit":
            y = self.packed_product(x, depth, columns, *map(self.constant, self.packed_codes(columns, depth)))
        else:
            codes, scales = self.codes(columns, depth)
            table = self.constant(codes.reshape(depth, columns // 2))
            self.graph.initializer[-1].data_type, self.graph.initializer[-1].dims[1] = TensorProto.INT4, columns
            weights = self.node("DequantizeLinear", table, self.constant(scales.T.copy()), axis=0, block_size=BLOCK)
            y = self.node("MatMul", x, weights)
        return self.node("Add", y, self.noise(0.1, columns)) if self.decoder.has_biases else y

    def packed_codes(self, columns: int, depth: int) -> tuple[Array, Array]:
        codes, scales = self.codes(columns, depth)
        return codes.reshape(columns, -1, BLOCK // 2), scales

    def packed_product(self, x: str, depth: int, columns: int, codes: str, scales: str) -> str:
        return self.node(".MatMulNBits", x, codes, scales, K=depth, N=columns, block_size=BLOCK, accuracy_level=4)

    def gains(self, size: int) -> str:
        return self.constant(self.random.uniform(0.8, 1.2, size).astype(np.float32))

    def add_and_norm(self, x: str, term: str) -> tuple[str, str]:
        total = f"sum{len(self.graph.node)}"
        gains = self.gains(self.decoder.hidden)
        return total, self.node(".SkipSimplifiedLayerNormalization", x, term, gains, outputs=("", "", total))

    def split(self, x: str, axis: int, *sizes: int) -> tuple[str, ...]:
        others = tuple(f"part{len(self.graph.node)}.{index}" for index in range(1, len(sizes)))
        return self.node("Split", x, self.ints(*sizes), outputs=others, axis=axis), *others

    def for_each_head(self, op_type: str, x: str, heads: int, *inputs: str) -> str:
        size = self.decoder.head_size
        rows = self.node(op_type, self.node("Reshape", x, self.ints(0, -1, size)), *inputs)
        return self.node("Reshape", rows, self.ints(0, -1, heads * size))

    def attention(self, x: str, layer: int, shared: tuple[str, ...]) -> str:
        d = self.decoder
        sizes = [count * d.head_size for count in (d.heads, d.key_heads, d.key_heads)]
        parts = [self.product(x, d.hidden, sum(sizes)), "", ""]
        if d.normalizes_heads:
            parts = list(self.split(parts[0], 2, *sizes))
            for index, heads in enumerate((d.heads, d.key_heads)):
                gains = self.gains(d.head_size)
                parts[index] = self.for_each_head("SimplifiedLayerNormalization", parts[index], heads, gains)
        past, present = (
            tuple(
                self.declare(f"{side}.{layer}.{part}", ["batch", d.key_heads, side, d.head_size])
                for part in ("key", "value")
            )
            for side in ("past_key_values", "present")
        )
        options: dict[str, Any] = {"num_heads": d.heads, "kv_num_heads": d.key_heads, "softcap": d.softcap}
        if d.layers[layer] == "sliding_attention":
            options |= {"local_window_size": d.window, "sliding_window_cache": 1}
        y = self.node(".GroupQueryAttention", *parts, *past, *shared, outputs=present, do_rotary=1, **options)
        return self.product(y, sizes[0], d.hidden)

    def state(self, layer: int, name: str, *shape: int) -> tuple[str, str]:
        past, present = (self.declare(f"{side}.{layer}.{name}", ["batch", *shape]) for side in ("past", "present"))
        return past, present

    def convolve(self, x: str, layer: int, channels: int, activation: str) -> str:
        past, present = self.state(layer, "conv", channels, 2)
        first = self.node("Transpose", x, perm=[0, 2, 1])
        filters = self.noise(0.5, channels, 1, 3)
        y = self.node(".CausalConvWithState", first, filters, "", past, outputs=(present,), activation=activation)
        return self.node("Transpose", y, perm=[0, 2, 1])

    def short_convolution(self, x: str, layer: int) -> str:
        size = self.decoder.hidden
        before, after, signal = self.split(self.product(x, size, 3 * size), 2, size, size, size)
        mixed = self.convolve(self.node("Mul", before, signal), layer, size, "none")
        return self.product(self.node("Mul", after, mixed), size, size)

    def linear_attention(self, x: str, layer: int) -> str:
        d = self.decoder
        sizes = [count * d.head_size for count in (d.key_heads, d.key_heads, d.heads)]
        *pair, values = self.split(
            self.convolve(self.product(x, d.hidden, sum(sizes)), layer, sum(sizes), "silu"), 2, *sizes
        )
        queries, keys = (self.for_each_head("LpNormalization", part, d.key_heads) for part in pair)
        a, b = (self.node("MatMul", x, self.noise(0.1, d.hidden, d.heads)) for _ in range(2))
        beta, rates = f"beta{layer}", self.constant(np.full(d.heads, -0.1, np.float32))
        decay = self.node(".LinearAttentionGate", a, self.noise(1, d.heads), rates, b, outputs=(beta,))
        past, present = self.state(layer, "recurrent", d.heads, d.head_size, d.head_size)
        options: dict[str, Any] = {"q_num_heads": d.key_heads, "kv_num_heads": d.heads, "outputs": (present,)}
        y = self.node(".LinearAttention", queries, keys, values, past, decay, beta, **options)
        gated = self.node(".GatedRMSNorm", y, self.gains(d.head_size), self.product(x, d.hidden, sizes[2]))
        return self.product(gated, sizes[2], d.hidden)

    def mixture(self, x: str) -> str:
        d = self.decoder
        inputs = [
            x,
            self.node(
                "Reshape", self.node("MatMul", x, self.noise(0.2, d.hidden, d.experts)), self.ints(-1, d.experts)
            ),
        ]
        options: dict[str, Any] = {
            "k": 2,
            "activation_type": "swiglu",
            "swiglu_fusion": 1,
            "normalize_routing_weights": 1,
        }
        for columns, depth in (2 * d.inner, d.hidden), (d.hidden, d.inner):
            if self.form == "float32":
                inputs += [self.noise(depth**-0.5, d.experts, columns, depth), ""]
            else:
                inputs += [*map(self.constant, self.codes(d.experts, columns, depth)), ""]
        if self.form == "float32":
            return self.node(".MoE", *inputs, **options)
        return self.node(".QMoE", *inputs, block_size=BLOCK, **options)

    def feed_forward(self, x: str, layer: int) -> str:
        d = self.decoder
        if d.experts:
            return self.mixture(x)
        up = self.product(x, d.hidden, d.inner)
        if d.has_gate:
            gate = self.product(x, d.hidden, d.inner)
            up = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        else:
            up = self.node(".FastGelu", up)
        y = self.product(up, d.inner, d.hidden)
        if not d.takes_adapters:
            return y
        for name, shape in (f"lora_A.{layer}", (d.inner, 0)), (f"lora_B.{layer}", (0, d.hidden)):
            self.declare(self.constant(np.zeros(shape, np.float32), name), [size or "rank" for size in shape])
            up = self.node("MatMul", up, name)
        return self.node("Add", y, up)

    def shared_attention_inputs(self) -> tuple[str, ...]:
        d = self.decoder
        mask = self.declare("attention_mask", ["batch", "total"], TensorProto.INT64)
        last = self.node("Sub", self.node("ReduceSum", mask, self.ints(1)), self.ints(1))
        total = self.node("Gather", self.node("Shape", mask), self.constant(np.array(1)))
        pairs = int(d.head_size * d.rotated_share) // 2
        angles = np.outer(np.arange(d.context), 1e4 ** (-np.arange(pairs) / pairs))
        tables = (self.constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin))
        return *(self.node("Cast", value, to=TensorProto.INT32) for value in (last, total)), *tables

    def write(self) -> None:
        d = self.decoder
        tokens = self.declare("input_ids", ["batch", "tokens"], TensorProto.INT64)
        shared = self.shared_attention_inputs()
        if self.form == "4bit":
            # The table serves the last product too, as in a model with tied weights.
            codes, scales = map(self.constant, self.packed_codes(d.vocabulary, d.hidden))
            table = self.node("Reshape", codes, self.ints(d.vocabulary, -1))
            x = self.node(".GatherBlockQuantized", table, tokens, scales, block_size=BLOCK)
        else:
            x = self.node("Gather", self.noise(1, d.vocabulary, d.hidden), tokens)
        normalized = self.node("SimplifiedLayerNormalization", x, self.gains(d.hidden))
        for layer, kind in enumerate(d.layers):
            if kind == "conv":
                mixed = self.short_convolution(normalized, layer)
            elif kind == "linear_attention":
                mixed = self.linear_attention(normalized, layer)
            else:
                mixed = self.attention(normalized, layer, shared)
            x, normalized = self.add_and_norm(x, mixed)
            x, normalized = self.add_and_norm(x, self.feed_forward(normalized, layer))
        if d.gives_last_scores_only:
            normalized = self.node("Gather", normalized, self.ints(-1), axis=1)
        if self.form == "4bit":
            self.packed_product(normalized, d.hidden, d.vocabulary, codes, scales)
        else:
            self.product(normalized, d.hidden, d.vocabulary)
        shape: list[int | str] = ["batch", 1 if d.gives_last_scores_only else "tokens", d.vocabulary]
        self.graph.node[-1].output[0] = self.declare("logits", shape)


def _config(d: Decoder) -> dict[str, Any]:
    inputs = {"input_ids": "input_ids", "attention_mask": "attention_mask"}
    outputs = {"logits": "logits"}
    for part in "key", "value":
        inputs[f"past_{part}_names"], outputs[f"present_{part}_names"] = (
            f"past_key_values.%d.{part}",
            f"present.%d.{part}",
        )
    states = {"conv": ["conv"], "linear_attention": ["conv", "recurrent"]}
    for part in {part for kind in d.layers for part in states.get(kind, [])}:
        inputs[f"past_{part}_names"], outputs[f"present_{part}_names"] = f"past.%d.{part}", f"present.%d.{part}"
    decoder: dict[str, Any] = {
        "filename": "model.onnx",
        "session_options": {"provider_options": []},
        "head_size": d.head_size,
        "hidden_size": d.hidden,
        "num_attention_heads": d.heads,
        "num_hidden_layers": len(d.layers),
        "num_key_value_heads": d.key_heads,
        "inputs": inputs,
        "outputs": outputs,
    }
    if "conv" in d.layers:
        decoder |= {"layer_types": d.layers, "conv_cache_size": 2}
    if sliding := [index for index, kind in enumerate(d.layers) if kind == "sliding_attention"]:
        window = {"window_size": d.window, "slide_key_value_cache": False, "slide_inputs": False, "layers": sliding}
        decoder["sliding_window"] = window
    model = {"type": d.kind, "vocab_size": d.vocabulary, "context_length": d.context, "decoder": decoder}
    tokens = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    return {"model": model | tokens, "search": {"max_length": d.context, "past_present_share_buffer": True}}


def write_decoder(decoder: Decoder, form: Form, folder: Path) -> None:
    """Makes a folder that onnxruntime-genai loads. It has no tokenizer."""
    writer = _Writer(decoder, form)
    writer.write()
    opsets = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
    folder.mkdir(parents=True)
    model = helper.make_model(writer.graph, opset_imports=opsets, ir_version=10)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    (folder / "genai_config.json").write_text(json.dumps(_config(decoder)))
