"""Inference clients whose only `onnxruntime` is a shim without ONNX Runtime's tools."""

import shutil
import tomllib

import numpy as np
import pytest
from huggingface_hub import snapshot_download

import lissom
from bench.cache import ROOT
from bench.corpus import CASES, environment
from bench.environments import hugging_face, site_packages
from clients import harness
from clients.harness import (
    ORACLE,
    assert_close,
    call,
    corpus,
    from_pypi,
    on_library,
    on_onnxruntime,
    with_shim,
)
from models.test_generation import exported
from models.test_kokoro import assert_sounds_the_same
from providers.example import EXAMPLE, copy_of_library

pytestmark = pytest.mark.client

PROGRAMS = harness.PROGRAMS / "on_shim"


def on_both(python, program, *arguments, sessions):
    command = python, PROGRAMS / program, *arguments
    return harness.on_shim_and_onnxruntime(*command, sessions=sessions, options=["--no-tools"])


@pytest.mark.parametrize(
    ("kind", "repository", "task", "sessions"),
    [
        ("ORTModelForCausalLM", "distilbert/distilgpt2", "text-generation-with-past", 1),
        ("ORTModelForSeq2SeqLM", "google-t5/t5-small", "text2text-generation-with-past", 2),
    ],
)
def test_optimum_generates(kind, repository, task, sessions):
    prompts = "translate English to German: The house is small.", "The capital of France is"
    arguments = kind, exported(repository, task), *prompts
    ours, theirs = on_both(hugging_face(), "optimum_generate.py", *arguments, sessions=sessions)
    assert ours == theirs and ours[0] == ours[1]
    assert ours[0][0].removeprefix(prompts[0]).strip()


def test_sentence_transformers():
    files = ["*.json", "vocab.txt", "model.safetensors"]
    folder = snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=files)
    texts = "A small runtime.", "A sentence that is a good deal longer, so that the other is padded."
    assert_close(*on_both(hugging_face(), "embed_sentences.py", folder, *texts, sessions=2))


def test_the_type_helper_converts_as_onnxruntimes_does():
    model = lissom.datasets.get_example("sigmoid.onnx")
    ours, theirs = on_both(hugging_face(), "convert_types.py", model, sessions=1)
    assert ours == theirs and len(ours) == 10 and all(map(any, ours.values()))


def test_ultralytics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, theirs = on_both(environment("corpus"), "detect_objects.py", sessions=1)
    assert len(set(theirs["scores"])) == 10
    assert ours["classes"] == theirs["classes"]
    assert_close(ours["scores"], theirs["scores"])
    assert_close(ours["boxes"], theirs["boxes"])


def test_kokoro_onnx(tmp_path):
    python, model = from_pypi("kokoro-onnx", "kokoro-onnx==0.6.1", ORACLE), corpus("kokoro")
    styles = np.fromfile(model.with_name("af_heart.bin"), "<f4").reshape(-1, 1, 256)
    np.savez(tmp_path / "voices.npz", heart=styles)
    arguments = model, tmp_path / "voices.npz", "heart", "This program needed no change."
    ours, theirs = map(np.array, on_both(python, "speak_kokoro.py", *arguments, sessions=1))
    assert len(ours) > 24000
    assert_sounds_the_same(ours, theirs)


def distribution(folder, name, entry_points=""):
    """Its metadata, as pip would install it."""
    (info := folder / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points)
    (info / "RECORD").write_text(f"{name}/__init__.py,,\n{info.name}/METADATA,,\n")


def test_pyinstaller_needs_no_flags(tmp_path):
    original = from_pypi("pyinstaller", "pyinstaller==6.22.3", "ml_dtypes==0.7.0", ORACLE)
    python = with_shim(original)
    site = site_packages(python)
    hooks = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pyinstaller40"]
    distribution(site, "lissom", f"[pyinstaller40]\nhook-dirs = {hooks['hook-dirs']}")
    distribution(site, "onnxruntime_ep_example")
    (plugin := site / "onnxruntime_ep_example").mkdir()
    library = shutil.move(copy_of_library(plugin), plugin / "libplugin.so")
    (plugin / "__init__.py").write_text(
        f"def get_ep_names(): return ['{EXAMPLE}']\n"
        f"def get_library_path(): return __path__[0] + '/{library.name}'\n"
    )

    program = PROGRAMS / "frozen.py"
    call("env", "-C", tmp_path, python, "-m", "PyInstaller", program, PYINSTALLER_CONFIG_DIR=str(tmp_path))
    shutil.rmtree(plugin)
    case = CASES["minilm-16"].build()
    arguments = case.model, case.folder / "feeds.npz"
    ours = on_library(tmp_path, tmp_path / "dist/frozen/frozen", *arguments)
    assert_close(ours["output"], on_onnxruntime(original, program, *arguments)["output"])
    assert EXAMPLE in ours["providers"]
