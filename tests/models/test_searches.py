"""Tiny models inside the search operators, as ONNX Runtime's own converters write them."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
from bench.cache import CACHE
from bench.corpus import call
from bench.engines import import_onnxruntime
from bench.environments import search_converters

pytestmark = pytest.mark.exported

NAMES = ["gpt2-beam", "gpt2-greedy", "gpt2-sampling", "t5-beam", "t5-beam-from-encoder", "whisper-beam"]
VOCABULARY = 500
GPT2_PADDING = 2
TRANSCRIBE_ENGLISH = [50258, 50259, 50359]


def converted(name):
    folder = CACHE / "searches" / name
    if not folder.exists():
        partial = folder.with_name(f"{name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        call(search_converters(), Path(__file__).with_name("convert_searches.py"), name, partial)
        partial.rename(folder)
    return folder / "model.onnx"


def feeds_for(path, seed):
    """Each seed has another batch, number of beams and length."""
    generator = np.random.default_rng(seed)
    batch, beams = 1 + seed % 3, 1 + (seed + 2) % 4
    ids = generator.integers(3, VOCABULARY, [batch, 3 + seed])
    ids[1:, 0] = GPT2_PADDING
    values = {
        "input_ids": ids,
        "attention_mask": ids != GPT2_PADDING,
        "input_features": generator.normal(size=[batch, 80, 3000]),
        "decoder_input_ids": [TRANSCRIBE_ENGLISH] * batch,
        "vocab_mask": generator.random(VOCABULARY) < 0.9,
        "prefix_vocab_mask": generator.random([batch, VOCABULARY]) < 0.5,
        "max_length": [20 + seed],
        "min_length": [19 + seed],  # ORT leaves unwritten what follows an early end
        "num_beams": [beams],
        "num_return_sequences": [min(beams, 2)],
        "length_penalty": [1.5],
        "repetition_penalty": [1.3],
        "temperature": [0.8],
        "logits_processor": [seed % 2],
        "seed": [seed],
    }
    inputs = onnx.load(path, load_external_data=False).graph.input
    return {
        x.name: np.array(values[x.name], onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type))
        for x in inputs
    }


def assert_same_search(ours, theirs, feeds):
    (sequences, *scores), (expected, *expected_scores) = ours.run(None, feeds), theirs.run(None, feeds)
    assert len(np.unique(expected)) > 5, "the model says next to nothing"
    np.testing.assert_array_equal(sequences, expected)
    for actual, right in zip(scores, expected_scores, strict=True):
        np.testing.assert_allclose(actual, right, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_sequences(name):
    path = converted(name)
    sessions = lissom.InferenceSession(path), import_onnxruntime().InferenceSession(path)
    for seed in range(4):
        assert_same_search(*sessions, feeds_for(path, seed))


@pytest.mark.parametrize("suffix", ["onnx", "ort"])
@pytest.mark.parametrize("name", ["gpt2-beam", "t5-beam"])
def test_a_saved_search_runs_on_both(name, suffix, tmp_path):
    path, saved, ort = converted(name), tmp_path / f"saved.{suffix}", import_onnxruntime()
    lissom.InferenceSession(path, lissom.SessionOptions(optimized_model_filepath=str(saved)))
    for engine in (lissom, ort):
        assert_same_search(engine.InferenceSession(saved), ort.InferenceSession(path), feeds_for(path, 1))
