"""A pytest plug-in that keeps what the tests read as the fuzzers' first inputs, in $LISSOM_SEEDS/TARGET."""

import contextlib
import hashlib
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError

import lissom
from lissom._engine import Requirements

LARGEST = 16 << 10
MODELS_PER_TEST = 2
TARGET_BY_SUFFIX = {
    ".onnx": "onnx",
    ".ort": "ort",
    ".onnx_adapter": "adapter",
    ".npy": "npy",
    ".config": "config",
}


def keep(target, content):
    if len(content) <= LARGEST:
        folder = Path(os.environ["LISSOM_SEEDS"], target)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def keep_run(file, feeds):
    """The feeds become the defaults of their inputs."""
    model = onnx.load_from_string(file)
    model.ir_version = max(model.ir_version, 4)
    known = {tensor.name for tensor in model.graph.initializer}
    arrays = {name: value for name, value in feeds.items() if isinstance(value, np.ndarray)}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(arrays[name], name) for name in arrays.keys() - known
    )
    keep("graph", model.SerializeToString())
    texts = [str(text) for array in arrays.values() if array.dtype.kind in "OU" for text in array.flat]
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name in ("pattern", "tokenexp"):
            keep("regex", attribute.s + b"\0" + "".join(texts[:1]).encode())


@pytest.fixture(autouse=True)
def _collect(monkeypatch):
    run, add_config = lissom.InferenceSession.run, Requirements.add_config
    models = set()

    def watched_run(session, output_names, input_feed, run_options=None):
        file = session._model_bytes
        if file and file not in models and len(models) < MODELS_PER_TEST:
            models.add(file)
            keep("onnx", file)
            with contextlib.suppress(AttributeError, DecodeError, TypeError, ValueError, NotImplementedError):
                keep_run(file, input_feed)  # unless the test is about bad feeds
        return run(session, output_names, input_feed, run_options)

    def watched_config(requirements, content, source):
        keep("config", content)
        return add_config(requirements, content, source)

    monkeypatch.setattr(lissom.InferenceSession, "run", watched_run)
    monkeypatch.setattr(Requirements, "add_config", watched_config)


@pytest.fixture(autouse=True, scope="session")
def _collect_files(tmp_path_factory):
    yield
    for path in tmp_path_factory.getbasetemp().rglob("*"):
        if path.suffix in TARGET_BY_SUFFIX and path.is_file() and path.stat().st_size <= LARGEST:
            keep(TARGET_BY_SUFFIX[path.suffix], path.read_bytes())
