"""Recipes that run an exporter, each named after its case. Random weights are seeded.

`bench.corpus` runs this module in the environment of requirements/corpus.txt.
"""

import functools
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
from huggingface_hub import snapshot_download

from bench.corpus import ALL_CASES, CASES
from bench.inputs import Feeds, noise, tokens


def export(module: Any, model: Path, feeds: Feeds, **options: Any) -> Feeds:
    import torch

    arguments = tuple(torch.from_numpy(value) for value in feeds.values())
    torch.onnx.export(module.eval(), arguments, model, input_names=list(feeds), **options)
    return feeds


def settle_batch_norm(module: Any, size: int) -> Any:
    """Gives randomly initialised weights the activation ranges of a trained network."""
    import torch

    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(torch.from_numpy(noise(4, 3, size, size)))
    return module


def llm_step(model: Path, past: int, new: int) -> Feeds:
    feeds = {"input_ids": tokens(new), "attention_mask": np.ones((1, past + new), np.int64)}
    for value in onnx.load(model, load_external_data=False).graph.input:
        if value.name.startswith("past_key_values"):
            feeds[value.name] = noise(1, 3, past, 64)
    return feeds


def zipformer(model: Path) -> Feeds:
    """One 320 ms chunk of the streaming encoder, 65M random weights. The folder suits sherpa-onnx."""
    import torch
    from zipformer.bin import export as exporter

    flags = "--causal 1 --chunk-size 16 --left-context-frames 128 --use-ctc 0 --export-fp16 0"
    params = exporter.get_params()
    params.update(vars(exporter.get_parser().parse_args(flags.split())))
    params.update(exp_dir=model.parent, suffix="x", vocab_size=500, blank_id=0, sos_id=1, eos_id=1)
    torch.manual_seed(0)
    network = exporter.get_model(params).eval()
    with (
        torch.no_grad(),
        mock.patch("torch.onnx.export", functools.partial(torch.onnx.export, dynamo=False)),
        mock.patch("torch.jit.script", lambda module: module, create=True),
    ):
        for weight in network.parameters():  # layers start as copies, which the exporter would merge
            weight += torch.randn_like(weight) / 100
        exporter.export_onnx_streaming_transducer(params, network)
    for file in model.parent.glob("*-x.*"):
        file.rename(file.with_name(file.name.replace("-x.", ".")))
    model.symlink_to("encoder.onnx")
    names = ["<blk>", "<sos/eos>", "<unk>", *(f"▁T{i}" for i in range(3, 500))]
    model.with_name("tokens.txt").write_text("".join(f"{name} {i}\n" for i, name in enumerate(names)))
    feeds: Feeds = {}
    for value in onnx.load(model).graph.input:
        shape = [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim]
        feeds[value.name] = np.full(shape, 128) if value.name == "processed_lens" else noise(*shape)
    return feeds


def zipformer_int8(model: Path) -> Feeds:
    model.symlink_to("../zipformer/encoder.int8.onnx")
    return CASES["zipformer"].build().feeds()


def whisper_encoder(model: Path) -> Feeds:
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return export(encoder, model, {"mel": noise(1, 80, 3000) / 2})


def smollm2_decode(model: Path) -> Feeds:
    """One token after 256, with 4-bit weights. The folder suits onnxruntime-genai."""
    source = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct")
    flags: list[str | Path] = [
        "-i",
        source,
        "-o",
        model.parent,
        "-c",
        model.parent / "scratch",
        "-p",
        "int4",
        "-e",
        "cpu",
    ]
    subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *flags], check=True)
    return llm_step(model, past=256, new=1)


def smollm2_prefill(model: Path) -> Feeds:
    for file in CASES["smollm2-decode"].build().folder.glob("model.onnx*"):
        shutil.copy(file, model.parent)
    return llm_step(model, past=0, new=128)


def distilgpt2(model: Path) -> Feeds:
    """One token after 64."""
    import torch
    from transformers import DynamicCache, GPT2LMHeadModel

    class Step(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")

        def forward(self, ids: Any, *past: Any) -> Any:
            cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
            logits = self.network(ids, past_key_values=cache).logits
            return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    past = {f"past_{i}": noise(1, 12, 64, 64, seed=i) for i in range(12)}
    return export(Step(), model, {"input_ids": tokens(1)} | past, dynamo=False)


def resnet50(model: Path) -> Feeds:
    import timm

    return export(timm.create_model("resnet50.a1_in1k", pretrained=True), model, {"x": noise(1, 3, 224, 224)})


def mobilenet_v2(model: Path) -> Feeds:
    """Random weights."""
    import torch
    import torchvision

    torch.manual_seed(0)
    return export(
        settle_batch_norm(torchvision.models.mobilenet_v2(), 224), model, {"x": noise(1, 3, 224, 224)}
    )


def yolo11n(model: Path) -> Feeds:
    """Random weights."""
    import torch
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    network = settle_batch_norm(DetectionModel("yolo11n.yaml", verbose=False), 640).eval().fuse(verbose=False)
    network.model[-1].export, network.model[-1].format = True, "onnx"
    return export(network, model, {"images": noise(1, 3, 640, 640)}, dynamo=False, opset_version=17)


def forest(model: Path) -> Feeds:
    """200 trees trained on scikit-learn's digits, scoring 1,000 rows."""
    from skl2onnx import to_onnx
    from sklearn.datasets import load_digits
    from sklearn.ensemble import RandomForestClassifier

    x, y = load_digits(return_X_y=True)
    trees = RandomForestClassifier(200, random_state=0).fit(x, y)
    onnx.save(to_onnx(trees, x[:1].astype(np.float32), options={"zipmap": False}), model)
    return {"X": x[:1000].astype(np.float32)}


if __name__ == "__main__":
    case = ALL_CASES[sys.argv[1]]
    case.save_feeds(globals()[case.name.replace("-", "_")](case.model))
