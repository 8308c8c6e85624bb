"""onnxruntime-genai on WebGPU's plug-in: make test-providers."""

from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from bench import corpus, plugins
from bench.environments import ONNXRUNTIME, from_pypi, installed
from clients.harness import on_shim_and_onnxruntime
from providers.test_published import ON_GPU

pytestmark = pytest.mark.provider

GENAI_FLAGS = "-p", "int4", "-e", "webgpu", "--extra_options", "enable_webgpu_graph=true"


def decoder_for_webgpu():
    """SmolLM2 with 4-bit weights and float16 logits, which genai casts with a model of its own making."""

    def export(folder):
        source = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct")
        builder = corpus.environment("corpus"), "-m", "onnxruntime_genai.models.builder"
        corpus.call(*builder, "-i", source, "-o", folder, "-c", folder / "scratch", *GENAI_FLAGS)

    return installed("smollm2-webgpu", GENAI_FLAGS, export)


def test_genai_generates_the_same_text_on_webgpu_with_and_without_graph_capture(monkeypatch):
    for name, value in ({} if ON_GPU else plugins.software_vulkan()).items():
        monkeypatch.setenv(name, value)
    python = from_pypi("genai", "onnxruntime-genai==0.18.0", ONNXRUNTIME)
    (library,) = (plugins.packages() / "onnxruntime_ep_webgpu").glob("*providers_webgpu.*")
    program = Path(__file__).with_name("run_genai.py")
    ours, theirs = on_shim_and_onnxruntime(python, program, decoder_for_webgpu(), library)
    assert ours == theirs and ours["plain"] == ours["captured"] and ours["plain"].startswith(" four")
