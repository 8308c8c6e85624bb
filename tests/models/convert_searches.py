"""Puts a model inside a search operator with ONNX Runtime's converters.

    python convert_searches.py NAME FOLDER [SOURCE]    # in the environment `search_converters`

It writes FOLDER/model.onnx. Without SOURCE, the model is tiny and has random weights.
"""

import functools
import os
import sys
from pathlib import Path

import torch
import transformers
from onnxruntime.transformers import convert_generation

onnx_model_t5 = sys.modules["onnx_model_t5"]  # the converters import their neighbours by bare names

MASKS = "--vocab_mask --prefix_vocab_mask --custom_attention_mask"
SCORES = "--output_sequences_scores --output_token_scores"
FLAGS = {
    "gpt2-beam": f"--no_repeat_ngram_size 2 {MASKS} {SCORES}",
    "gpt2-greedy": "--num_beams 1",
    "gpt2-sampling": "--num_beams 1 --top_p 0.9 --seed",
    "t5-beam": f"--model_type t5 --no_repeat_ngram_size 2 {SCORES}",
    "t5-beam-from-encoder": f"--model_type t5 --no_repeat_ngram_size 2 --encoder_decoder_init {SCORES}",
    "whisper-beam": "--optimize_onnx --use_forced_decoder_ids --use_logits_processor --use_temperature "
    "--output_sequence_scores --no_repeat_ngram_size 2 --use_external_data_format",
}


def save_tiny(family, folder):
    torch.manual_seed(0)
    if family == "gpt2":
        sizes = {"n_layer": 2, "n_embd": 64, "n_head": 2, "initializer_range": 0.2}
        model = transformers.GPT2LMHeadModel(
            transformers.GPT2Config(500, bos_token_id=1, eos_token_id=2, **sizes)
        )
    elif family == "t5":
        sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}
        model = transformers.T5ForConditionalGeneration(
            transformers.T5Config(500, decoder_start_token_id=0, **sizes)
        )
    else:
        sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
        sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
        config = transformers.WhisperConfig.from_pretrained(
            "openai/whisper-tiny", d_model=32, init_std=0.2, **sizes
        )
        model = transformers.WhisperForConditionalGeneration(config)
        transformers.WhisperTokenizer.from_pretrained("openai/whisper-tiny").save_pretrained(folder)
    model.save_pretrained(folder)


def convert_whisper(flags):
    sys.path.append(str(Path(convert_generation.__file__).parent / "models" / "whisper"))
    from onnxruntime.transformers.models.whisper import convert_to_onnx

    convert_to_onnx.WhisperHelper.verify_onnx = lambda *_: 0  # which would download speech
    convert_to_onnx.main([*flags, "--output", "converted"])
    for file in Path("converted").iterdir():
        file.rename("model.onnx" if file.suffix == ".onnx" else file.name)


def main(name, folder, source=None):
    os.chdir(folder)
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    transformers.GPT2PreTrainedModel._supports_sdpa = False  # the converter exports opset 11
    onnx_model_t5.FusionRelativePositionBiasBlock.apply = lambda _: None  # which only a GPU runs
    family, strategy, *_ = name.split("-")
    if not source:
        save_tiny(family, source := "./source")
    flags = ["-m", source, *FLAGS[name].split()]
    if family == "whisper":
        return convert_whisper(flags)
    kind = {"beam": "BEAMSEARCH", "greedy": "GREEDYSEARCH", "sampling": "SAMPLING"}[strategy]
    arguments = convert_generation.parse_arguments([*flags, "--output", "./model.onnx"])
    return convert_generation.convert_generation_model(arguments, convert_generation.GenerationType[kind])


if __name__ == "__main__":
    main(*sys.argv[1:])
