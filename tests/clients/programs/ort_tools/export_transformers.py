"""optimum exports MiniLM, or small transformers with random weights: FOLDER ARCHITECTURE-ATTENTION..."""

import sys
from pathlib import Path

import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

SIZES = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}
TEXT = {"vocab_size": 128, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
IMAGE = {"image_size": 32, "patch_size": 8, "intermediate_size": 64}
DECODER_SIZES = {
    "decoder_layers": 2,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
}
ENCODER, DECODER = ("AutoModel", "feature-extraction"), ("AutoModelForCausalLM", "text-generation-with-past")
SEQUENCES = "AutoModelForSeq2SeqLM", "text2text-generation-with-past"
SPEECH = "AutoModelForSpeechSeq2Seq", "automatic-speech-recognition-with-past"
ARCHITECTURES = {
    "bert": (*ENCODER, TEXT | {"intermediate_size": 64}),
    "roberta": (*ENCODER, TEXT | {"intermediate_size": 64}),
    "distilbert": (*ENCODER, TEXT | {"hidden_dim": 64}),
    "vit": (*ENCODER, IMAGE),
    "gpt2": (*DECODER, TEXT),
    "whisper": (*SPEECH, TEXT | DECODER_SIZES | {"num_mel_bins": 8, "decoder_start_token_id": 1}),
    "t5": (*SEQUENCES, TEXT | {"d_kv": 8, "d_ff": 64, "num_decoder_layers": 2, "decoder_start_token_id": 1}),
}


def load(architecture, attention):
    if architecture == "minilm":
        name = "sentence-transformers/all-MiniLM-L6-v2"
        return transformers.AutoModel.from_pretrained(name, attn_implementation=attention), ENCODER[1]
    kind, task, settings = ARCHITECTURES[architecture]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **SIZES, **settings)
    model = getattr(transformers, kind).from_config(config, attn_implementation=attention).eval()
    with torch.no_grad():
        for parameter in model.parameters():  # or the exporter would merge the biases, which start as zeros
            parameter += torch.randn_like(parameter) / 10
    return model, task


folder, *names = sys.argv[1:]
for name in names:
    model, task = load(*name.split("-"))
    onnx_export_from_model(model, Path(folder, name), task=task, do_validation=False, no_post_process=True)
