"""Exports cases into the cache, in the environment of requirements/corpus.txt: CASE..."""

import copy
import json
import shutil
import sys
import tempfile
from pathlib import Path

import safetensors.torch
import torch

from bench.exports import genai_builder
from tests.language_models.cases import FAMILIES, VARIANTS, folder


def vary_norms_and_biases(network):
    """They start as ones and zeros, which would hide mistakes."""
    for name, weight in network.named_parameters():
        if weight.ndim == 1 or name.endswith("bias"):
            weight.data += torch.randn_like(weight) / 10


def damp_experts(network, halvings):
    """Rounding can tip a router's near tie. Another expert should then matter no more than the rounding."""
    for name, weight in network.named_parameters():
        if "experts.down_proj" in name:
            weight.data /= 2**halvings


def add_mxfp4_experts(file, halvings):
    """The builder reads gpt-oss's experts only in the form in which they were published."""
    weights = safetensors.torch.load_file(file)
    for name in [name for name in weights if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, inputs, outputs = weights[name].shape
        blocks = experts, outputs, inputs // 32
        weights[f"{name}_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
        exponent = 121 - (halvings if name.endswith("down_proj") else 0)
        weights[f"{name}_scales"] = torch.full(blocks, exponent, dtype=torch.uint8)
    safetensors.torch.save_file(weights, file)


def restore_old_fields(config):
    """The builder expects Gemma's configuration as older versions of transformers had it."""
    if config.model_type == "gemma3_text":
        config.rope_parameters, config.rope_local_base_freq = config.rope_parameters["full_attention"], 1e4
    elif config.model_type.startswith("gemma4"):
        config.allow_global_per_layer_attribute_access = True
        config.text_config.allow_global_per_layer_attribute_access = True
        config.update(
            {key: value for key, value in FAMILIES["gemma4"][1]["text_config"].items() if "head" in key}
        )


def cache_scales(variant, file):
    """What a calibration would give the builder, for each layer."""
    scales = [torch.linspace(0.3, 0.6, 128).tolist() if variant == "kv4" else 0.03] * 2
    file.write_text(json.dumps({"scales": {"k_scales": scales, "v_scales": scales}}))
    return f"kv_cache_scale_file={file}"


def export(case, checkpoint):
    family, variant = case.split("-")
    architecture, settings = FAMILIES[family]
    precision, provider, *options = VARIANTS[variant].split()
    halvings = 5 if precision.startswith("int") else 0
    network = genai_builder.random_network(architecture, **copy.deepcopy(settings))
    vary_norms_and_biases(network)
    damp_experts(network, halvings)
    genai_builder.save_checkpoint(network, checkpoint)
    if architecture == "GptOssForCausalLM":
        add_mxfp4_experts(checkpoint / "model.safetensors", halvings)
    if variant.startswith("kv"):
        options.append(cache_scales(variant, checkpoint / "scales.json"))
    shutil.rmtree(folder(case).parent, ignore_errors=True)  # what older recipes made
    genai_builder.build(checkpoint, folder(case), precision, options, provider, restore_old_fields)


if __name__ == "__main__":
    for case in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as checkpoint:
            export(case, Path(checkpoint))
