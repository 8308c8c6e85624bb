"""The models of bench/language, with random weights: python -m bench.exports.language NETWORK FOLDER

Runs in the environment of requirements/corpus.txt, with gguf.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import onnx
import torch

from bench.exports import genai_builder

_SHARED = {
    "hidden_size": 1024,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": True,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_QWEN3_600M = _SHARED | {
    "vocab_size": 151936,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
}
# The builder does not export Granite's mixtures, so these sizes are given to LFM2's, without convolutions.
_GRANITE_1B_A400M = _SHARED | {
    "vocab_size": 49152,
    "moe_intermediate_size": 512,
    "num_hidden_layers": 24,
    "layer_types": ["full_attention"] * 24,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "num_dense_layers": 0,
    "num_experts": 32,
    "num_experts_per_tok": 8,
}
_QWEN35_800M = _SHARED | {
    "vocab_size": 248320,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 6,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_section": [11, 11, 10],
        "mrope_interleaved": True,
    },
}
_UNUSED_VISION = {
    "depth": 1,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_heads": 2,
    "out_hidden_size": 1024,
}

NETWORKS: dict[str, tuple[str, dict[str, Any]]] = {
    "dense": ("Qwen3ForCausalLM", _QWEN3_600M),
    "experts": ("Lfm2MoeForCausalLM", _GRANITE_1B_A400M),
    "hybrid": (
        "Qwen3_5ForConditionalGeneration",
        {"text_config": _QWEN35_800M, "vision_config": _UNUSED_VISION, "tie_word_embeddings": True},
    ),
}


def export(name: str, folder: Path) -> None:
    architecture, settings = NETWORKS[name]
    network = genai_builder.random_network(architecture, dtype="bfloat16", **settings)
    _calm(network, damping=64 if name == "hybrid" else 8)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        checkpoint, made = Path(scratch, "checkpoint"), Path(scratch, "made")
        genai_builder.save_checkpoint(network, checkpoint)
        genai_builder.build(checkpoint, made / name, "int4", ["prune_lm_head=1", "exclude_embeds=0"])
        if name == "dense":
            _write_gguf(network, made / name / "model.gguf")
            _build_float16(checkpoint, made / "dense-f16")
        if name == "experts":
            _allow_rounding(made / name, made / "experts-int8")
        for model in made.iterdir():
            shutil.rmtree(folder / model.name, ignore_errors=True)
            model.rename(folder / model.name)


def _calm(network: Any, damping: float) -> None:
    """Random layers amplify rounding errors, linear attention most of all, and those would hide real ones."""
    for title, weight in network.named_parameters():
        if any(part in title for part in ("o_proj", "out_proj", "down_proj")):
            weight.data /= damping
        elif "conv1d" in title:  # keeps the signal's size
            weight.data.normal_(std=0.32)
        elif "A_log" in title:  # heads remember from tens to hundreds of tokens
            weight.data.copy_(torch.linspace(-6, -2, len(weight)))
        elif "dt_bias" in title:
            weight.data.zero_()


def _build_float16(checkpoint: Path, folder: Path) -> None:
    """The builder writes this form only for GPUs."""
    options = "prune_lm_head=1", "accuracy_level=4", "fuse_qk_norm_gqa=0"
    genai_builder.build(checkpoint, folder, "int4", options, provider="webgpu")
    config = json.loads((folder / "genai_config.json").read_text())
    config["model"]["decoder"]["session_options"]["provider_options"] = []
    (folder / "genai_config.json").write_text(json.dumps(config, indent=4))


def _allow_rounding(source: Path, folder: Path) -> None:
    """The builder lets MatMulNBits round its activations to 8 bits, but not QMoE."""
    shutil.copytree(source, folder, copy_function=os.link, ignore=shutil.ignore_patterns("model.onnx"))
    model = onnx.load(source / "model.onnx", load_external_data=False)
    for node in model.graph.node:
        if node.op_type == "QMoE":
            node.attribute.append(onnx.helper.make_attribute("accuracy_level", 4))
    onnx.save(model, folder / "model.onnx")


def _write_gguf(network: Any, file: Path) -> None:
    """Every matrix in Q4_0, which rounds as the builder does."""
    config, kind = network.config, gguf.GGMLQuantizationType.Q4_0
    writer = gguf.GGUFWriter(file, config.model_type)
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers)
    for title, weight in network.named_parameters():
        name, values = names.get_name(title, [".weight"]), weight.detach().float().numpy()
        if values.ndim == 2:
            writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
