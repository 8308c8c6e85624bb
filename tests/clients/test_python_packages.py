"""magika, rapidocr, fastembed and onnxruntime-genai."""

import pytest

from bench.cache import CACHE, ROOT
from clients.harness import ORACLE, PROGRAMS, assert_close, corpus, from_pypi, on_both, on_shim


def test_magika():
    python = from_pypi("magika", "magika==1.0.3", ORACLE)
    files = [
        ROOT / name for name in ("README.md", "Makefile", "bench/corpus.py", "src/base/types/tensor.cpp")
    ]
    ours, theirs = on_both(python, PROGRAMS / "identify.py", *files)
    assert ours["labels"] == theirs["labels"] == ["markdown", "makefile", "python", "cpp"]
    assert_close(ours["scores"], theirs["scores"])


@pytest.mark.client
def test_rapidocr():
    python = from_pypi("rapidocr", "rapidocr==3.10.0", ORACLE)
    lines = ["One command to try it", "Invoice 2048 is due"]
    ours, theirs = on_both(python, PROGRAMS / "read_text.py", *lines, sessions=3)
    assert ours["lines"] == theirs["lines"] == lines
    assert ours["boxes"] == theirs["boxes"]
    assert_close(ours["scores"], theirs["scores"])


@pytest.mark.client
def test_fastembed():
    python = from_pypi("fastembed", "fastembed==0.10.0", ORACLE)
    texts = ["A small runtime.", "A sentence that is a good deal longer, so that the other is padded."]
    assert_close(*on_both(python, PROGRAMS / "embed.py", CACHE / "clients" / "fastembed-models", *texts))


@pytest.mark.client
def test_genai():
    python = from_pypi("genai", "onnxruntime-genai==0.18.0", ORACLE)
    command = python, PROGRAMS / "generate.py", corpus("smollm2-decode").parent
    ours, theirs = on_both(*command)
    assert ours == theirs and "Paris" in ours
    assert on_shim(*command, sessions=1, options=["--no-tools"]) == ours
