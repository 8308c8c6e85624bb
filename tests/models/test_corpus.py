"""Real models against ONNX Runtime, on one thread and on two."""

import numpy as np
import pytest

from bench import answers
from bench.corpus import CASES
from bench.engines import ENGINES, load_reference
from bench.inputs import noise, page, phonemes, sentence, tokens


def padded(length, batch):
    """Sentences of different lengths."""
    feeds = sentence(length, batch)
    for row in range(batch):
        feeds["attention_mask"][row, length - 2 * row :] = 0
    return feeds


def silero(batch, samples, rate):
    return {"input": noise(batch, samples) / 10, "state": noise(2, batch, 128) / 4, "sr": np.array(rate)}


def zipformer(batch):
    def repeated(name, array):
        if name == "processed_lens":
            return np.arange(batch) * 48
        axis = 1 if name.startswith(("cached_key", "cached_val", "cached_nonlin")) else 0
        return noise(*array.shape[:axis], batch, *array.shape[axis + 1 :])

    return {name: repeated(name, array) for name, array in CASES["zipformer"].feeds().items()}


# The inputs of other shapes that each model allows.
OTHER_FEEDS = {
    "zipformer": lambda: [zipformer(3)],
    "silero-vad": lambda: [silero(3, 576, 16000), silero(1, 288, 8000), silero(2, 288, 8000)],
    "whisper-encoder": list,
    "piper": lambda: [phonemes(7), phonemes(33), phonemes(20, batch=2)],
    "minilm-16": lambda: [sentence(1), sentence(7), padded(19, 3), padded(64, 2)],
    "minilm-256": lambda: [sentence(512), padded(131, 2)],
    "magika": lambda: [{"bytes": tokens(2048, 0, 257, batch=3).astype(np.int32)}],
    "resnet50": list,
    "mobilenet-v2": list,
    "yolo11n": list,
    # In a little noise it finds no text, and its output is then only the rounding of its last Sigmoid.
    "ocr-detect": lambda: [page(1, 32, 64), page(2, 96, 160), page(1, 352, 224)],
    "ocr-read": lambda: [
        {"x": noise(*shape)} for shape in [(1, 3, 48, 40), (3, 3, 48, 173), (1, 3, 48, 640)]
    ],
}


def marked(name):
    return pytest.param(name, marks=[] if CASES[name].recipe else [pytest.mark.exported])


class Engines:
    def __init__(self, name):
        model = CASES[name].build().model
        self.reference = load_reference(model)
        self.one, self.two = (ENGINES["lissom"]()(model, threads) for threads in (1, 2))

    def compare(self, feeds, reference_feeds=None):
        """Returns Lissom's outputs and ONNX Runtime's."""
        outputs, expected = self.one(feeds), self.reference(reference_feeds or feeds)
        shapes = {name: array.shape for name, array in list(feeds.items())[:3]}
        assert answers.fault(outputs, expected) is None, shapes
        assert identical(self.two(feeds), outputs), f"two threads differ from one for {shapes}"
        return outputs, expected


def identical(first, second):
    return all(a.shape == b.shape and a.tobytes() == b.tobytes() for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("name", [marked(name) for name in OTHER_FEEDS])
def test_answers(name):
    engines = Engines(name)
    feeds = CASES[name].feeds()
    first, _ = engines.compare(feeds)
    for other in OTHER_FEEDS[name]():
        engines.compare(other)
    assert identical(engines.one(feeds), first), "earlier runs changed the answer"


def stream(name, start, states, chunk):
    """Each engine carries its own states, which follow the first output, so errors may add up."""
    engines = Engines(name)
    ours, theirs = dict(start), dict(start)
    for step in range(50):
        outputs, expected = engines.compare(ours | chunk(step), theirs | chunk(step))
        ours |= zip(states, outputs[1:], strict=True)
        theirs |= zip(states, expected[1:], strict=True)


def test_silero_carries_its_state():
    def chunk(step):
        time = (np.arange(576) + 512 * step) / 16000
        voice = (
            sum(np.sin(2 * np.pi * 140 * k * time) / k for k in range(1, 12)) * np.sin(2 * np.pi * time) ** 2
        )
        return {"input": (voice / 5 + noise(1, 576, seed=step) / 50).astype(np.float32)}

    stream("silero-vad", CASES["silero-vad"].build().feeds(), ["state"], chunk)


@pytest.mark.exported
def test_zipformer_carries_its_state():
    start = {name: np.zeros_like(array) for name, array in CASES["zipformer"].build().feeds().items()}
    stream("zipformer", start, list(start)[1:], lambda step: {"x": noise(1, 45, 80, seed=step)})
