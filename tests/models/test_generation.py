"""Decoders exported with their caches: a whole greedy generation, token for token as on ONNX Runtime."""

import json
import shutil

import numpy as np
import pytest

import lissom
from bench import answers
from bench.cache import CACHE
from bench.corpus import call
from bench.engines import import_onnxruntime
from bench.environments import hugging_face

pytestmark = pytest.mark.exported

NEW_TOKENS = 40


def exported(repository, task):
    folder = CACHE / "decoders" / repository.split("/")[1]
    if not folder.exists():
        partial = folder.with_name("partial")
        shutil.rmtree(partial, ignore_errors=True)
        exporter = hugging_face().with_name("optimum-cli")
        call(exporter, "export", "onnx", "--model", repository, "--task", task, partial)
        partial.rename(folder)
    return folder


def encode(folder, prompts, pad_left):
    """The ids and the mask of prompts whose pieces are in the vocabulary, separated by spaces."""
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    ids = (
        vocabulary if isinstance(vocabulary, dict) else {piece: i for i, (piece, _) in enumerate(vocabulary)}
    )
    rows = [[ids[piece] for piece in prompt.split()] for prompt in prompts]
    width = max(map(len, rows))

    def padded(row):
        return np.pad(row, (width - len(row), 0) if pad_left else (0, width - len(row)))

    return np.array([padded(row) for row in rows]), np.array([padded([1] * len(row)) for row in rows])


def load(engine, file):
    """Returns a function from a superset of the inputs to the outputs by name."""
    session = engine.InferenceSession(file)
    names = [value.name for value in session.get_outputs()]

    def run(feeds):
        wanted = {value.name: feeds[value.name] for value in session.get_inputs()}
        return dict(zip(names, session.run(None, wanted), strict=True))

    run.caches = {value.name: value.shape for value in session.get_inputs() if value.name.startswith("past")}
    return run


def empty_caches(run, batch):
    return {
        name: np.zeros((batch, heads, 0, depth), np.float32)
        for name, (_, heads, _, depth) in run.caches.items()
    }


def as_past(outputs):
    """A decoder that is given the encoder's keys and values hands back empty ones."""
    present = {name: value for name, value in outputs.items() if name.startswith("present") and value.size}
    return {name.replace("present", "past_key_values"): value for name, value in present.items()}


def continue_text(engine, folder, ids, mask):
    """Yields the logits of each step."""
    decoder = load(engine, folder / "model.onnx")
    feeds = empty_caches(decoder, len(ids))
    for _ in range(NEW_TOKENS):
        positions = np.maximum(mask.cumsum(1) - 1, 0)[:, -ids.shape[1] :]
        outputs = decoder(feeds | {"input_ids": ids, "attention_mask": mask, "position_ids": positions})
        yield (logits := outputs["logits"][:, -1])
        ids, feeds = logits.argmax(1)[:, None], as_past(outputs)
        mask = np.hstack([mask, np.ones_like(ids)])


def translate(engine, folder, ids, mask, merged):
    encoded = load(engine, folder / "encoder_model.onnx")({"input_ids": ids, "attention_mask": mask})
    feeds = {"encoder_hidden_states": encoded["last_hidden_state"], "encoder_attention_mask": mask}
    if merged:  # both decoders in the branches of an If
        first = later = load(engine, folder / "decoder_model_merged.onnx")
    else:
        first, later = (
            load(engine, folder / f"{name}_model.onnx") for name in ("decoder", "decoder_with_past")
        )
    feeds |= empty_caches(first, len(ids))
    ids = np.zeros((len(ids), 1), np.int64)
    for step in range(NEW_TOKENS):
        outputs = (later if step else first)(
            feeds | {"input_ids": ids, "use_cache_branch": np.array([step > 0])}
        )
        yield (logits := outputs["logits"][:, -1])
        ids, feeds = logits.argmax(1)[:, None], feeds | as_past(outputs)


def assert_same_generation(generate, *arguments):
    """Each engine follows its own tokens and carries its own caches."""
    ours, theirs = (list(generate(engine, *arguments)) for engine in (lissom, import_onnxruntime()))
    tokens = np.argmax(theirs, 2)
    assert len(np.unique(tokens)) > 5, "the model says next to nothing"
    np.testing.assert_array_equal(np.argmax(ours, 2), tokens)
    assert answers.fault(ours, theirs) is None


@pytest.mark.parametrize("batch", [1, 2])
def test_distilgpt2(batch):
    folder = exported("distilbert/distilgpt2", "text-generation-with-past")
    prompts = ["The Ġold Ġbridge Ġover Ġthe Ġriver Ġwas Ġbuilt Ġin", "She Ġopened Ġthe Ġdoor Ġand"]
    assert_same_generation(continue_text, folder, *encode(folder, prompts[:batch], pad_left=True))


@pytest.mark.parametrize(("batch", "merged"), [(1, False), (1, True), (2, True)])
def test_t5_small(batch, merged):
    folder = exported("google-t5/t5-small", "text2text-generation-with-past")
    sentences = ["▁The ▁old ▁bridge ▁over ▁the ▁river ▁was ▁built ▁of ▁stone", "▁She ▁opened ▁the ▁door"]
    prompts = [f"▁translate ▁English ▁to ▁German : {sentence} . </s>" for sentence in sentences[:batch]]
    assert_same_generation(translate, folder, *encode(folder, prompts, pad_left=False), merged)
