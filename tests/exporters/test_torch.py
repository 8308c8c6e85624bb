"""PyTorch's operator database through both of its exporters. What ONNX Runtime runs, Lissom must match.

TORCH_SAMPLES sets the samples of each operator. The exports are cached, so only the first run needs PyTorch.
"""

import collections
import hashlib
import os
from pathlib import Path

import numpy as np
import pytest

from bench.cache import CACHE, ROOT
from bench.corpus import call, environment
from differential.trial import Outcome
from exporters import torch_verdicts
from exporters.torch_verdicts import Sample, read_samples, try_samples
from support import model, ramp

USUAL_SAMPLES = {"torchscript": 9, "dynamo": 3}
SCRIPT = Path(__file__).with_name("torch_exports.py")
PARTS = 8


def folder_of(exporter, samples):
    """Another script or another PyTorch gives other exports."""
    pins = (ROOT / "requirements" / "corpus.txt").read_text().split()
    recipe = SCRIPT.read_text() + str([pin for pin in pins if pin.startswith(("torch==", "onnxscript=="))])
    return (
        CACHE / "torch-operators" / f"{exporter}-{samples}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    )


@pytest.fixture(scope="module", params=USUAL_SAMPLES)
def exports(request):
    samples = int(os.environ.get("TORCH_SAMPLES", USUAL_SAMPLES[request.param]))
    folder = folder_of(request.param, samples)
    if not (folder / "complete").exists():
        call(
            environment("corpus"), "-m", "tests.exporters.torch_exports", request.param, folder, str(samples)
        )
        (folder / "complete").touch()
    return sorted(folder.glob("*.pickle"))


@pytest.mark.exporter
@pytest.mark.parametrize("part", range(PARTS))
def test_operators(exports, part):
    verdicts = try_samples(read_samples(exports[part::PARTS]))
    counts = collections.Counter(verdict.outcome for verdict in verdicts)
    print(", ".join(f"{count} {outcome.value}" for outcome, count in counts.most_common()))
    failures = [str(verdict) for verdict in verdicts if verdict.outcome is Outcome.FAILED]
    assert not failures, "\n\n".join(failures)
    assert counts[Outcome.AGREED] >= len(exports[part::PARTS]) / 3, "too little was exported"


def test_a_planted_fault_is_found(monkeypatch):
    x = ramp(4)
    graph = model('<ir_version: 10, opset_import: ["": 20]> g (float[4] x) => (float[4] y) { y = Neg(x) }')
    samples = [Sample("neg", graph.SerializeToString(), {"x": x}, [-x])]
    assert try_samples(samples)[0].outcome is Outcome.AGREED
    monkeypatch.setattr(torch_verdicts, "ask_lissom", lambda jobs: [[[-x], [-x * np.float32(1.001)]]])
    (verdict,) = try_samples(samples)
    assert verdict.outcome is Outcome.FAILED and "PyTorch sides with ORT" in verdict.detail
