"""Tiny models of the families that onnxruntime-genai's builder exports. A case is named FAMILY-VARIANT."""

# ruff: noqa: C408

import functools
import hashlib
from pathlib import Path

from bench.cache import CACHE, ROOT

# No layer may be as wide as the vocabulary, or the builder takes it for the head.
TINY = dict(
    vocab_size=500, hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4,
    num_key_value_heads=2, head_dim=64, max_position_embeddings=256, initializer_range=0.05,
    bos_token_id=1, eos_token_id=2, pad_token_id=3,
)  # fmt: skip
WINDOW = 16

_SLIDING = dict(sliding_window=WINDOW, layer_types=["sliding_attention", "full_attention"])
_EXPERTS = dict(num_experts=8, num_experts_per_tok=2, moe_intermediate_size=128)
_CONV = dict(layer_types=["conv", "full_attention"])
_LINEAR = dict(
    layer_types=["linear_attention", "full_attention"], linear_num_key_heads=2, linear_num_value_heads=4
)
_ODD_LINEAR = dict(
    linear_num_key_heads=3, linear_num_value_heads=3, linear_key_head_dim=40, linear_value_head_dim=24,
    linear_conv_kernel_dim=3,
)  # fmt: skip
_GEMMA4 = _SLIDING | dict(global_head_dim=128, num_global_key_value_heads=1, attention_k_eq_v=True)
_VISION = dict(depth=1, hidden_size=32, intermediate_size=32, num_heads=2, out_hidden_size=256)
_VIT = dict(hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
_LONG_ROPE = dict(
    type="longrope", short_factor=[1.0] * 24, long_factor=[2.0] * 24, partial_rotary_factor=0.75
)


def _text(architecture, **settings):
    return f"{architecture}ForCausalLM", TINY | settings


def _multimodal(architecture, vision, **text):
    return f"{architecture}ForConditionalGeneration", dict(text_config=TINY | text, vision_config=vision)


def _qwen_vl(architecture, sections, interleaved=True, **text):
    rope = dict(rope_type="default", rope_theta=1e4, mrope_section=sections, mrope_interleaved=interleaved)
    return _multimodal(architecture, _VISION, rope_parameters=rope, **text)


def _heads(queries, keys, size):
    return dict(
        hidden_size=queries * size, num_attention_heads=queries, num_key_value_heads=keys, head_dim=size
    )


# The class in transformers, and its configuration.
FAMILIES = {
    "ernie": _text("Ernie4_5"),
    "gemma": _text("Gemma", num_key_value_heads=1, head_dim=256),
    "gemma2": _text("Gemma2", **_SLIDING, attn_logit_softcapping=2.0, final_logit_softcapping=3.0),
    "gemma3": _text("Gemma3", **_SLIDING),
    "gemma4": ("Gemma4UnifiedForConditionalGeneration", dict(text_config=TINY | _GEMMA4)),
    "gptoss": _text("GptOss", **_SLIDING, num_local_experts=8, num_experts_per_tok=2),
    "gptoss_32experts": _text(
        "GptOss", **_SLIDING, num_local_experts=32, num_experts_per_tok=4,
        hidden_size=160, intermediate_size=96
    ),
    "granite": _text("Granite", residual_multiplier=0.22, attention_multiplier=0.1, logits_scaling=8.0),
    "granite4": _text(
        "GraniteMoeHybrid", num_local_experts=0, layer_types=["attention"] * 2, position_embedding_type="rope"
    ),
    "hunyuan": _text("HunYuanDenseV1"),
    "lfm2": _text("Lfm2", **_CONV),
    "lfm2moe": _text("Lfm2Moe", **_CONV, **_EXPERTS, num_dense_layers=0),
    "lfm2vl": _multimodal("Lfm2Vl", _VIT, **_CONV),
    "llama": _text("Llama", tie_word_embeddings=True),
    "llama_head48": _text("Llama", **_heads(7, 1, 48), intermediate_size=328),
    "mistral": _text("Mistral", sliding_window=None),
    "mistral_window": _text("Mistral", sliding_window=WINDOW),
    "mistral3": _multimodal("Mistral3", _VIT, sliding_window=None),
    "nemotron": _text("Nemotron"),
    "olmo": _text("Olmo"),
    "phi2": _text("Phi"),
    "phi2_head80": _text("Phi", **_heads(3, 3, 80), partial_rotary_factor=0.4),
    "phi3": _text("Phi3", original_max_position_embeddings=256),
    "phi3_head96": _text("Phi3", **_heads(3, 3, 96), original_max_position_embeddings=256),
    "phi4mini": _text("Phi3", original_max_position_embeddings=32, rope_parameters=_LONG_ROPE),
    "qwen2": _text("Qwen2"),
    "qwen2.5vl": _qwen_vl("Qwen2_5_VL", [8, 12, 12], interleaved=False),
    "qwen3": _text("Qwen3"),
    "qwen3vl": _qwen_vl("Qwen3VL", [12, 10, 10]),
    "qwen3.5": _qwen_vl("Qwen3_5", [3, 3, 2], **_LINEAR),
    "qwen3.5_head40": _qwen_vl("Qwen3_5", [3, 3, 2], **_LINEAR | _ODD_LINEAR),
    "qwen3.5moe": _qwen_vl("Qwen3_5Moe", [3, 3, 2], **_LINEAR, **_EXPERTS),
    "qwen3.5moe_64experts": _qwen_vl(
        "Qwen3_5Moe", [3, 3, 2], **_LINEAR, num_experts=64, num_experts_per_tok=8, moe_intermediate_size=32
    ),
    "whisper": (
        "WhisperForConditionalGeneration",
        TINY | dict(
            d_model=256, num_key_value_heads=4, decoder_layers=2, decoder_attention_heads=4,
            decoder_start_token_id=1,
        ),
    ),
}  # fmt: skip

# The builder's precision, provider and extra options.
VARIANTS = {
    "int4": "int4 cpu",
    "int8": "int8 cpu",
    "fp32": "fp32 cpu",
    "fp16": "fp16 cpu",
    "q4f16": "int4 webgpu fuse_qk_norm_gqa=0",  # as published for browsers
    "qdq": "int4 cpu use_qdq=1 shared_embeddings=0",
    "kquant": "int4 cpu algo_config=k_quant matmul_mixed_precision=last_matmul:int8",
    "block128": "int4 cpu block_size=128 is_symmetric=0 shared_embeddings=0",
    "pruned": "int4 cpu prune_lm_head=1",
    "fused": "int4 cpu fuse_mlp_gate_up=1",
    "fullcache": "int4 cpu windowed_kv_cache=0",
    "kv8": "int4 cpu kv_cache_quant_scheme=int8_per_tensor",
    "kv4": "int4 cpu kv_cache_quant_scheme=int4_per_channel",
    "experts8": "int4 cpu moe_quant_type=int8",
    "expertrows": "int4 cpu qmoe_block_size=0",  # one scale for each row
}

# Other families have only int4.
_FAMILY_VARIANTS = {
    "gemma3": "int4 fp32 fullcache kv8",
    "gemma4": "int4 fullcache",
    "gptoss": "int4 fp32 q4f16 fullcache experts8 expertrows",
    "lfm2": "int4 fp32 q4f16",
    "lfm2moe": "int4 fp32",
    "llama": "int4 int8 fp32 fp16 q4f16 qdq kquant block128 pruned fused kv8 kv4",
    "mistral_window": "fullcache",  # by default, genai gives it too short a cache
    "phi4mini": "int4 fp32",
    "qwen3.5": "int4 fp32 q4f16",
    "qwen3.5moe": "int4 fp32",
    "whisper": "int4 fp32",
}
CASES = [
    f"{family}-{variant}" for family in FAMILIES for variant in _FAMILY_VARIANTS.get(family, "int4").split()
]


@functools.cache
def _recipes_digest():
    files = (
        Path(__file__).with_name("export.py"),
        ROOT / "bench/exports/genai_builder.py",
        ROOT / "requirements/corpus.txt",
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def folder(case):
    """Its place in the cache, which changes with anything that goes into it."""
    family, variant = case.split("-")
    recipe = repr((FAMILIES[family], VARIANTS[variant], _recipes_digest()))
    return CACHE / "language-models" / case / hashlib.sha256(recipe.encode()).hexdigest()[:8]


def parts(case):
    """The files of its models, by their names in genai's configuration."""
    if case.startswith("whisper"):
        return {part: folder(case) / f"{part}.onnx" for part in ("encoder", "decoder")}
    return {"decoder": folder(case) / "model.onnx"}
