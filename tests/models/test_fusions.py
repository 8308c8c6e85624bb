"""The fusions that real models depend on for their speed."""

from collections import Counter

import pytest

import lissom
from bench.corpus import CASES

EXPECTED = {
    "minilm-16": {"FusedMatMul": 36, "FusedAttention": 6, "LayerNormalization": 13, "MatMul": 0, "Add": 0},
    "whisper-encoder": {"FusedAttention": 4, "FusedConv": 2, "Gelu": 0, "Softmax": 0},
    "piper": {"LayerNormalization": 36, "Erf": 0},
    "zipformer": {"FusedMatMul": 274, "Abs": 0, "Log": 0},
    "resnet50": {"FusedConv": 49, "Relu": 0, "Add": 0},
    "mobilenet-v2": {"FusedConv": 45, "Clip": 0, "Add": 0},
    "yolo11n": {"FusedConv": 80, "Swish": 0, "Sigmoid": 1},
    "ocr-detect": {"FusedConv": 75, "FusedConvTranspose": 2, "Erf": 0},
    "ocr-read": {"FusedConv": 57, "FusedAttention": 2, "LayerNormalization": 5, "BatchNormalization": 0},
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if CASES[name].recipe else [pytest.mark.exported]) for name in EXPECTED],
)
def test_fusions(name):
    counts = Counter(lissom.InferenceSession(CASES[name].build().model).operators())
    assert {operator: counts[operator] for operator in EXPECTED[name]} == EXPECTED[name]
