"""Tiny models with random weights, of each family that onnxruntime-genai's builder exports for the CPU."""

import importlib.util
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

SIZES = {
    "vocab_size": 320,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 256,
    # Trained weights are larger than the usual start, at which attention would hardly matter.
    "initializer_range": 0.1,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
WINDOWED = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"], "query_pre_attn_scalar": 32}
HYBRID = {"layer_types": ["conv", "full_attention"]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
LONG_ROPE = {
    "type": "longrope",
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.0] * 16,
    "long_factor": [3.0] * 16,
}


def sectioned_rope(*sections, **more):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": list(sections), **more}}


@dataclass(frozen=True)
class Family:
    architecture: str
    config: dict = field(default_factory=dict)
    options: tuple = ()
    # Where the language model is a part of a larger one, that model's configuration of its other parts.
    outer: dict | None = None
    # What the builder looks for in the configuration, and only older versions of transformers put there.
    older: dict = field(default_factory=dict)


def byte_cache(scheme, scales):
    return Family("LlamaForCausalLM", {"cache_scales": [0.04] * scales}, (f"kv_cache_quant_scheme={scheme}",))


VISION = {"vision_config": {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}}
QWEN3_ROPE = sectioned_rope(6, 5, 5, mrope_interleaved=True)
QWEN35_ROPE = sectioned_rope(2, 1, 1, mrope_interleaved=True, partial_rotary_factor=0.25)
FAMILIES = {
    "ernie": Family("Ernie4_5ForCausalLM"),
    "gemma": Family("GemmaForCausalLM"),
    "gemma2": Family("Gemma2ForCausalLM", WINDOWED),
    "gemma3": Family(
        "Gemma3ForCausalLM",
        WINDOWED,
        older={"rope_local_base_freq": 1e4, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
    ),
    "gemma4": Family(
        "Gemma4ForConditionalGeneration",
        {
            **WINDOWED,
            **EXPERTS,
            # The builder rounds the root of this size, which scales the embeddings.
            "hidden_size": 256,
            "enable_moe_block": True,
            "top_k_experts": 2,
            "global_head_dim": 64,
            "num_global_key_value_heads": 1,
            "attention_k_eq_v": True,
            "hidden_size_per_layer_input": 0,
        },
        outer={},
        older={"allow_global_per_layer_attribute_access": True, "global_head_dim": 64, "num_global_key_value_heads": 1},
    ),
    "gpt-oss": Family("GptOssForCausalLM", {**WINDOWED, "num_local_experts": 4, "num_experts_per_tok": 2}),
    "granite": Family("GraniteForCausalLM"),
    "granite-moe": Family(
        "GraniteMoeHybridForCausalLM",
        {
            "layer_types": ["attention"] * 2,
            "num_local_experts": 4,
            "shared_intermediate_size": 64,
            "position_embedding_type": "rope",
        },
    ),
    "hunyuan": Family("HunYuanDenseV1ForCausalLM"),
    "lfm2": Family("Lfm2ForCausalLM", HYBRID),
    "lfm2-moe": Family("Lfm2MoeForCausalLM", {**HYBRID, **EXPERTS, "num_dense_layers": 1}),
    "llama": Family("LlamaForCausalLM"),
    "llama-int4-cache": byte_cache("int4_per_tensor", 1),
    "llama-int8-cache": byte_cache("int8_per_channel", 64),
    "llama-last-logits": Family("LlamaForCausalLM", options=("prune_lm_head=true",)),
    "llama-qdq": Family("LlamaForCausalLM", options=("use_qdq=true",)),
    "llama-tied": Family("LlamaForCausalLM", {"tie_word_embeddings": True}, ("op_types_to_quantize=MatMul/Gather",)),
    "mistral": Family("MistralForCausalLM", {"sliding_window": None}),
    "nemotron": Family("NemotronForCausalLM"),
    "olmo": Family("OlmoForCausalLM"),
    "phi": Family("PhiForCausalLM"),
    "phi3": Family("Phi3ForCausalLM", {"original_max_position_embeddings": 256}),
    "phi3-long": Family("Phi3ForCausalLM", {"original_max_position_embeddings": 32, "rope_parameters": LONG_ROPE}),
    "qwen2": Family("Qwen2ForCausalLM"),
    "qwen2.5-vl": Family("Qwen2_5_VLForConditionalGeneration", sectioned_rope(4, 6, 6), outer=VISION),
    "qwen3": Family("Qwen3ForCausalLM"),
    "qwen3-vl": Family("Qwen3VLForConditionalGeneration", QWEN3_ROPE, outer=VISION),
    "qwen3.5": Family("Qwen3_5ForConditionalGeneration", {**LINEAR, **QWEN35_ROPE}, ("exclude_embeds=false",), VISION),
    "qwen3.5-moe": Family(
        "Qwen3_5MoeForConditionalGeneration",
        {**LINEAR, **QWEN35_ROPE, **EXPERTS, "shared_expert_intermediate_size": 64},
        ("exclude_embeds=false",),
        VISION,
    ),
    "smollm3": Family("SmolLM3ForCausalLM", {"no_rope_layers": [1, 1]}),
}


def save_checkpoint(family: Family, folder: Path):
    import tokenizers
    import torch
    import transformers

    model_class = getattr(transformers, family.architecture)
    sizes = {**SIZES, **family.config}
    config = model_class.config_class(**(sizes if family.outer is None else {"text_config": sizes, **family.outer}))
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    words = tokenizers.models.BPE({f"<{token}>": token for token in range(SIZES["vocab_size"])}, [])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="<0>", bos_token="<1>", eos_token="<2>"
    ).save_pretrained(folder)


def build(checkpoint: Path | str, precision: str, folder: Path, options=(), older=None):
    # The builder is a script, which imports its neighbours by their bare names.
    scripts = Path(importlib.util.find_spec("onnxruntime_genai").origin).with_name("models")
    sys.path.append(str(scripts))
    import builder

    read_config = builder.AutoConfig.from_pretrained

    def read_older_config(*arguments, **more):
        config = read_config(*arguments, **more)
        # With this argument it is transformers itself that reads.
        for part in () if more.get("return_unused_kwargs") else (config, config.get_text_config()):
            part.update(older or {})
        return config

    source = ("", str(checkpoint)) if isinstance(checkpoint, Path) else (checkpoint, "")
    places = (*source, str(folder), precision, "cpu", str(folder.with_name(f"{folder.name}-cache")))
    with mock.patch.object(builder.AutoConfig, "from_pretrained", read_older_config):
        builder.create_model(*places, **builder.parse_extra_options(*places, ["hf_token=false", *options]))


def build_family(name: str, precision: str, folder: Path):
    family, checkpoint = FAMILIES[name], folder.with_name(f"{folder.name}-checkpoint")
    save_checkpoint(family, checkpoint)
    options = list(family.options)
    if scales := family.config.get("cache_scales"):
        layers = [scales] * SIZES["num_hidden_layers"]
        (checkpoint / "scales.json").write_text(json.dumps({"scales": {"k_scales": layers, "v_scales": layers}}))
        options.append(f"kv_cache_scale_file={checkpoint / 'scales.json'}")
    build(checkpoint, precision, folder, options, family.older)
