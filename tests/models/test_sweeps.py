"""Real models on real inputs, through one session, as their free sizes grow and shrink down to 1.

Where ONNX Runtime answers, Lissom gives its answer. Where it refuses a size, Lissom may answer or refuse.
"""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException
from sklearn.datasets import load_digits

import lissom
import support
from bench import answers
from bench.corpus import ALL_CASES
from bench.engines import ENGINES, load_reference
from bench.inputs import Feeds
from models.real_inputs import log_mel, photographs, piper_phrases, printed, speech, token_ids


def sentences(batch, length):
    ids = token_ids(batch, length)
    return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": np.zeros_like(ids)}


def voice_chunks(batch, samples, rate):
    chunks = speech(batch, samples * 16000 // rate, start=4000)[:, :: 16000 // rate]
    return {"input": chunks, "state": np.zeros((2, batch, 128), np.float32), "sr": np.array(rate)}


def file_ends(batch, size):
    """As Magika reads a file: its first and its last 1,024 bytes, padded with 256."""
    root = Path(__file__).parents[2]
    rows = np.full((batch, 2048), 256, np.int32)
    for row, name in zip(rows, itertools.cycle(["Makefile", "LICENSE", "pyproject.toml", "README.md"])):
        content = np.frombuffer((root / name).read_bytes()[:size], np.uint8)
        ends = min(len(content), 1024)
        row[:ends], row[-ends:] = content[:ends], content[-ends:]
    return {"bytes": rows}


def first_chunks(batch):
    def start(name, array):
        axis = 1 if name.startswith(("cached_key", "cached_val", "cached_nonlin")) else 0
        return np.zeros_like(array).repeat(batch, axis)

    states = {name: start(name, array) for name, array in ALL_CASES["zipformer"].feeds().items()}
    return states | {"x": log_mel(batch, 45)}


def prompt(past, new):
    """The cache is what ONNX Runtime makes of the tokens before."""
    case = ALL_CASES["smollm2-prefill"]
    ids = token_ids(1, past + new, "HuggingFaceTB/SmolLM2-135M-Instruct")
    cache = {name: array for name, array in case.feeds().items() if name.startswith("past")}
    if past:
        cache = dict(zip(cache, load_reference(case.model)(prompt(0, past))[1:], strict=True))
    return cache | {"input_ids": ids[:, past:], "attention_mask": np.ones_like(ids)}


def named(name, make):
    return lambda *sizes: {name: make(*sizes)}


def grid(*axes):
    return list(itertools.product(*axes))


@dataclass
class Sweep:
    feeds: Callable[..., Feeds]
    sizes: list[tuple]
    quick: Sequence[tuple] = ()  # for `make test`
    # Such a model amplifies rounding, so an answer that is as near to float64's as ONNX Runtime's is right.
    ill_conditioned: bool = False


TEXTS = Sweep(
    sentences,
    [*grid([1, 2, 5], [1, 2, 3, 7, 16, 17, 65]), (1, 512)],
    quick=[(1, 8), (1, 1), (3, 21), (2, 2), (1, 70), (4, 1)],
)
SWEEPS = {
    "minilm-16": TEXTS,
    "minilm-int8": TEXTS,
    "silero-vad": Sweep(
        voice_chunks,
        grid(
            [1, 2, 17], [1, 32, 33, 64, 65, 128, 192, 255, 256, 288, 320, 511, 576, 640, 1536], [8000, 16000]
        ),
        quick=[
            (1, 576, 16000),
            (3, 288, 8000),
            (1, 1, 16000),
            (2, 512, 16000),
            (1, 256, 8000),
            (9, 576, 16000),
        ],
    ),
    "piper": Sweep(
        piper_phrases,
        [*grid([1, 3], [1, 2, 3, 4, 5, 6, 9, 40]), (1, 150)],
        quick=[(1, 5), (1, 1), (2, 21), (1, 2)],
    ),
    # It takes a variance as a difference of squares, which cancel in a short file's padding.
    "magika": Sweep(
        file_ends,
        grid([1, 3, 16], [1, 8, 1023, 5000]),
        quick=[(2, 3000), (1, 1), (4, 100)],
        ill_conditioned=True,
    ),
    "ocr-classify": Sweep(
        named("x", printed),
        grid([1, 3], [1, 2, 3, 8, 16, 17, 24, 31, 32, 33, 48, 64, 65], [1, 2, 3, 4, 5, 33, 192]),
        quick=[(1, 48, 192), (1, 32, 100), (6, 48, 192), (1, 1, 1), (2, 16, 7), (1, 31, 320), (3, 8, 64)],
    ),
    "ocr-read": Sweep(
        named("x", printed),
        grid([1, 2], [48], [1, 2, 4, 5, 7, 8, 9, 16, 33, 320])
        + grid([1], [1, 16, 17, 32, 33, 47, 64, 96], [4, 50]),
        quick=[(1, 48, 64), (1, 48, 1), (2, 48, 120), (1, 32, 100), (1, 48, 8)],
    ),
    "ocr-detect": Sweep(
        named("x", lambda *sizes: printed(*sizes, line_height=32)),
        [*grid([1], [1, 2, 16, 29, 32, 48, 64, 224], [1, 30, 32, 96, 320]), (3, 96, 96), (1, 736, 960)],
        quick=[(1, 64, 96), (1, 1, 1), (2, 32, 160), (1, 32, 32), (1, 31, 63)],
    ),
    "keras-tagger": Sweep(named("x", token_ids), grid([1, 2, 5], [1, 2, 3, 17, 100])),
    "keras-listener": Sweep(named("x", log_mel), grid([1, 2, 5], [1, 2, 3, 4, 5, 37, 300])),
    "zipformer": Sweep(first_chunks, grid([1, 2, 5])),
    "zipformer-int8": Sweep(first_chunks, grid([1, 2, 5])),
    "whisper-encoder": Sweep(named("mel", lambda: log_mel(1, 3000).transpose(0, 2, 1) / 9 + 1), [()]),
    "wav2vec2": Sweep(named("audio", speech), grid([1, 2], [1, 399, 400, 719, 720, 3000, 16001])),
    "smollm2-prefill": Sweep(prompt, [*grid([0], [1, 2, 5, 33]), (1, 1), (2, 1), (7, 3), (40, 1)]),
    "resnet50": Sweep(named("x", photographs), [(1, 224, 224)]),
    "mobilenet-v2": Sweep(named("x", photographs), [(1, 224, 224)]),
    "yolo11n": Sweep(named("images", photographs), [(1, 640, 640)]),
    "forest": Sweep(
        named("X", lambda rows: np.float32(load_digits().data[-rows:])), grid([1, 2, 7, 8, 9, 65, 1797])
    ),
}


def in_float64(model, feeds):
    """What onnx.reference gives with doubles in place of all floats."""
    wide = onnx.load(model)
    for tensor in wide.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(float), tensor.name))
    for attribute in (each for node in wide.graph.node for each in node.attribute):
        if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT:
            attribute.i = onnx.TensorProto.DOUBLE
    return support.reference(
        wide, {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in feeds.items()}
    )


def faults(name, all_sizes):
    case = ALL_CASES[name].build()
    ours, reference = ENGINES["lissom"]()(case.model, 2), load_reference(case.model)
    floats = load_reference(case.float_model()) if case.quantised else lambda _: None
    found, answered = {}, 0
    for sizes in all_sizes:
        feeds = SWEEPS[name].feeds(*sizes)
        try:
            expected = reference(feeds)
        except (Fail, InvalidArgument, RuntimeException):
            with contextlib.suppress(lissom.Error):
                ours(feeds)
            continue
        answered += 1
        try:
            outputs = ours(feeds)
        except lissom.Error as error:
            found[sizes] = str(error)
            continue
        found[sizes] = answers.fault(outputs, expected, floats(feeds))
        if found[sizes] and SWEEPS[name].ill_conditioned:
            found[sizes] = answers.fault(outputs, expected, in_float64(case.model, feeds))
    assert 3 * answered >= len(all_sizes), "ONNX Runtime refuses most of these inputs"
    return "\n".join(f"{sizes}: {fault}" for sizes, fault in found.items() if fault)


@pytest.mark.parametrize("name", [name for name in SWEEPS if SWEEPS[name].quick])
def test_quick_sweep(name):
    assert not (found := faults(name, SWEEPS[name].quick)), found


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.sweep if ALL_CASES[name].recipe else pytest.mark.exported)
        for name in SWEEPS
    ],
)
def test_sweep(name):
    """In a shuffled order, so that plans are rebound both to larger and to smaller sizes."""
    sizes = list(SWEEPS[name].sizes)
    np.random.default_rng(0).shuffle(sizes)
    assert not (found := faults(name, sizes)), found
