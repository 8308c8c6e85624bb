"""Recipes for six further kinds of model, which show whether the corpus's speed carries over.

`bench.corpus` runs this module in the environment of requirements/corpus.txt.
"""

import sys
from pathlib import Path
from typing import Any

from bench.corpus import FURTHER_CASES
from bench.exports.corpus import export, settle_batch_norm
from bench.inputs import Feeds, noise


def dinov2(model: Path) -> Feeds:
    from transformers import Dinov2Model

    return export(Dinov2Model.from_pretrained("facebook/dinov2-small"), model, {"x": noise(2, 3, 224, 224)})


def efficientnet_v2(model: Path) -> Feeds:
    """Random weights."""
    import torch
    import torchvision

    torch.manual_seed(0)
    network = settle_batch_norm(torchvision.models.efficientnet_v2_s(stochastic_depth_prob=0), 256)
    return export(
        network, model, {"x": noise(2, 3, 256, 256)}, dynamo=False, dynamic_axes={"x": {0: "batch"}}
    )


def wav2vec2(model: Path) -> Feeds:
    """Five seconds."""
    from transformers import Wav2Vec2ForCTC

    network = Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    axes = {"audio": {0: "batch", 1: "samples"}}
    return export(network, model, {"audio": noise(1, 80000)}, dynamo=False, dynamic_axes=axes)


def univnet(model: Path) -> Feeds:
    """A vocoder with random weights, for one second."""
    import torch
    from transformers import UnivNetConfig, UnivNetModel

    torch.manual_seed(0)
    return export(UnivNetModel(UnivNetConfig()), model, {"mel": noise(1, 96, 100), "noise": noise(1, 96, 64)})


def deepspeech(model: Path) -> Feeds:
    """A bidirectional recurrent recogniser with random weights, for four utterances."""
    import torch
    from torchaudio.models import DeepSpeech

    torch.manual_seed(0)
    return export(DeepSpeech(80, 512), model, {"features": noise(4, 1, 200, 80)}, dynamo=False)


def resnet18_qdq(model: Path) -> Feeds:
    """Quantised statically by ONNX Runtime, for four images."""
    import timm
    from onnxruntime import quantization

    class Calibration:
        def __init__(self) -> None:
            self._batches = ({"x": noise(4, 3, 224, 224, seed=seed)} for seed in (1, 2))

        def get_next(self) -> Any:
            return next(self._batches, None)

    floats = model.with_name("floats.onnx")
    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    feeds = export(network, floats, {"x": noise(4, 3, 224, 224)}, dynamo=False)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(floats, model, Calibration(), per_channel=True, activation_type=unsigned)
    return feeds


if __name__ == "__main__":
    case = FURTHER_CASES[sys.argv[1]]
    case.save_feeds(globals()[case.name.replace("-", "_")](case.model))
