"""Cases for ONNX Runtime's operators of language models, other than the usual attention."""

from collections.abc import Iterator
from typing import Any

from bench.operators.case import TOKENS, Case, case, constant, fed, given, indices, small, weights
from bench.operators.layers import MS
from bench.recipes import searches


def attention() -> Iterator[Case]:
    heard = fed(1, 12, 512, 64)
    yield case(MS + "DecoderMaskedMultiHeadAttention", "", fed(1, 1, 768), heard, heard, num_heads=12)
    rotated = fed(1, 12, 128, 64), indices(512, 3, 1, 128), weights(512, 32), weights(512, 32)
    yield case(MS + "MRotaryEmbedding", "", *rotated, mrope_section=[8, 12, 12])


def hybrid_layers() -> Iterator[Case]:
    x, few, gains = fed(*TOKENS), small(1, 64, 256), weights(768, dtype="float32")
    yield case(MS + "CausalConvWithState", "", fed(1, 512, 256), weights(512, 1, 4), outputs=2, activation="silu")
    rates = fed(1, 64, 4, low=-1, high=0), fed(1, 64, 4, low=0, high=1)
    yield case(MS + "LinearAttention", "", few, few, few, None, *rates, outputs=2, q_num_heads=4, kv_num_heads=4)
    yield case(MS + "LinearAttentionGate", "", x, gains, gains, x, outputs=2)
    yield case(MS + "GatedRMSNorm", "", x, weights(128), x)
    yield case(MS + "GatedAdd", "", x, x, fed(*TOKENS[:-1], 1))


def products() -> Iterator[Case]:
    routing: dict[str, Any] = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
    for variant, count in ("one row", 1), ("128 rows", 128):
        # Scores that cannot tie in float16.
        x, scores = fed(count, 512), given([[(row + 3 * expert) % 8 for expert in range(8)] for row in range(count)])
        yield case(MS + "MoE", variant, x, scores, weights(8, 1024, 512), None, weights(8, 512, 512), **routing)
        codes = [constant(indices(256, 8, columns, 256, dtype="uint8")) for columns in (1024, 512)]
        layers = codes[0], weights(8, 1024, 16), None, codes[1], weights(8, 512, 16)
        yield case(MS + "QMoE", variant, x, scores, *layers, block_size=32, **routing)
        packed = constant(indices(256, 512 * 384, dtype="uint8")), weights(8 * 768)
        yield case(MS + "MatMulBnb4", variant, x, *packed, K=512, N=768, block_size=64, quant_type=1)


def search() -> Iterator[Case]:
    prompts, longest, one = indices(searches.VOCABULARY, 4, 8, dtype="int32"), given([60], "int32"), given([1], "int32")
    gpt: dict[str, Any] = {**searches.TOKENS, "decoder": searches.gpt_decoder()}
    # No sequence may end early, since ONNX Runtime would leave the rest unwritten.
    yield case(MS + "GreedySearch", "", prompts, longest, longest, **gpt)
    yield case(MS + "Sampling", "", prompts, longest, longest, is_random=True, top_p=0.9, **gpt)
    beams = longest, longest, given([4], "int32"), one, given([1], "float32")
    yield case(MS + "BeamSearch", "", prompts, *beams, **gpt)
    whisper: dict[str, Any] = {**searches.TOKENS, **searches.encoder_and_decoder(hears=True), "model_type": 2}
    features = fed(4, 8, 50, dtype="float32")
    yield case(MS + "WhisperBeamSearch", "", features, *beams, decoder_start_token_id=1, **whisper)


def cases() -> Iterator[Case]:
    for family in attention, hybrid_layers, products, search:
        yield from family()
