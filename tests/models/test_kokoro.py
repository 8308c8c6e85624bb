"""Kokoro with real voices. It feeds its vocoder the phases of bins that hold only rounding, so even ONNX
Runtime's levels of optimisation give different waves. Speech is compared by its spectrum and loudness.
"""

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

import lissom
from bench.answers import MAX_DISTANCE_RATIO, relative_error
from bench.corpus import UNTIMED_CASES
from bench.engines import ENGINES, load_reference
from bench.inputs import kokoro_phrase

pytestmark = pytest.mark.sweep

KOKORO, QUANTISED = UNTIMED_CASES["kokoro"], UNTIMED_CASES["kokoro-int8"]
PHRASES = [
    ("af_heart", "həlˈoʊ wˈɜːld."),
    ("am_adam", "ˈA"),
    ("bf_emma", "ʃiː sˈɛlz sˈiːʃɛlz ɒnðə sˈiːʃɔː."),
    ("af_heart", "ə", 2),
    ("bm_lewis", "ɡʊdbˈaɪ."),
    ("bm_george", "ɪz ɪt ɹˈeɪnɪŋ?"),
    ("am_adam", "ɡˈʊd mˈɔːɹnɪŋ!", 1.3),
]


def mean_spectrum(wave):
    frames = sliding_window_view(wave.ravel(), 1024)[::256]
    return abs(np.fft.rfft(frames * np.hanning(1024))).mean(0)


def spectral_distance(wave, expected):
    return relative_error(mean_spectrum(wave), mean_spectrum(expected))


@pytest.fixture(scope="module")
def reference():
    return load_reference(KOKORO.build().model)


@pytest.fixture(scope="module")
def ours():
    return ENGINES["lissom"]()(KOKORO.build().model, 2)


def assert_sounds_the_same(wave, expected):
    assert wave.shape == expected.shape
    assert spectral_distance(wave, expected) < 0.05
    assert wave.std() == pytest.approx(expected.std(), rel=0.03)


@pytest.mark.parametrize("phrase", PHRASES, ids=lambda phrase: f"{phrase[0]}-{len(phrase[1])}")
def test_speech(phrase, ours, reference):
    feeds = kokoro_phrase(KOKORO.folder, *phrase)
    assert_sounds_the_same(*ours(feeds), *reference(feeds))


def test_without_rewrites(reference):
    options = lissom.SessionOptions(graph_optimization_level=lissom.GraphOptimizationLevel.ORT_DISABLE_ALL)
    feeds = KOKORO.feeds()
    assert_sounds_the_same(
        *lissom.InferenceSession(KOKORO.model, options).run(None, feeds), *reference(feeds)
    )


def test_waves_agree_given_the_same_spectrum(tmp_path):
    """All but the transform, closely, and down to lengths at which rounding is most of what it hears."""
    model = onnx.load(KOKORO.build().model)
    (transform,) = (node for node in model.graph.node if node.op_type == "STFT")
    spectrum = helper.make_tensor_value_info(
        transform.output[0], onnx.TensorProto.FLOAT, [1, "frames", 11, 2]
    )
    model.graph.output.extend([helper.make_empty_tensor_value_info(transform.input[0]), spectrum])
    onnx.save(model, tmp_path / "whole.onnx")
    model.graph.input.append(model.graph.output.pop())
    model.graph.node.remove(transform)
    onnx.save(model, tmp_path / "cut.onnx")
    whole, cut = load_reference(tmp_path / "whole.onnx"), ENGINES["lissom"]()(tmp_path / "cut.onnx", 2)

    one_token = KOKORO.feeds() | {"input_ids": np.array([[0]])}
    phrases = [("af_heart", "ə", 2), ("bf_emma", "nˈəʊ."), ("am_adam", "")]
    for feeds in [*(kokoro_phrase(KOKORO.folder, *phrase) for phrase in phrases), one_token]:
        wave, source, given = whole(feeds)
        our_wave, our_source = cut(feeds | {spectrum.name: given})
        # On so few tokens ONNX Runtime's own levels differ by 2e-4 in pitch, which shifts the source.
        assert relative_error(our_wave, wave) < 1e-3
        assert spectral_distance(our_source, source) < 1e-2


def test_quantised(reference):
    feeds = QUANTISED.build().feeds()
    (floats,), (theirs,) = reference(feeds), load_reference(QUANTISED.model)(feeds)
    (wave,) = ENGINES["lissom"]()(QUANTISED.model, 2)(feeds)
    assert spectral_distance(wave, floats) < MAX_DISTANCE_RATIO * spectral_distance(theirs, floats)
    assert wave.std() == pytest.approx(theirs.std(), rel=0.03)
