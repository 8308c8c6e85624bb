"""Speech: sherpa-onnx, piper-tts, faster-whisper's voice detection and silero-vad."""

import difflib
import json
import shutil

import numpy as np
import onnx
import pytest

from clients.harness import (
    ORACLE,
    PROGRAMS,
    assert_close,
    corpus,
    from_pypi,
    on_both,
    on_library,
    on_onnxruntime,
    piper,
)
from lissom.dropin.files import c_library

SENTENCES = "Nobody rewrites an application to try a runtime. So this one needs only a single command."


@pytest.fixture(scope="module")
def spoken():
    return on_onnxruntime(piper(), PROGRAMS / "speak.py", corpus("piper"), SENTENCES)


@pytest.fixture(scope="module")
def speech(spoken, tmp_path_factory):
    """The two sentences at 16 kHz, among seconds of silence."""
    pause = np.zeros(3 * 22050)
    wave = np.concatenate([pause, *(np.concatenate([sentence, pause]) for sentence in spoken["audio"])])
    path = tmp_path_factory.mktemp("speech") / "speech.npy"
    np.save(
        path, np.interp(np.arange(0, len(wave), 22050 / 16000), np.arange(len(wave)), wave).astype(np.float32)
    )
    return path


def sherpa(*arguments):
    return from_pypi("sherpa-onnx", "sherpa-onnx==2.0.4", "numpy"), PROGRAMS / "sherpa.py", *arguments


def assert_sound(actual, expected):
    """Piper's flow amplifies rounding, so waves are compared a little less closely than other results."""
    actual, expected = np.array(actual), np.array(expected)
    assert len(actual) == len(expected) > 22050 and actual.std() > 0.01
    assert np.linalg.norm(actual - expected) < 1e-3 * np.linalg.norm(expected)


def test_piper():
    ours, theirs = on_both(piper(), PROGRAMS / "speak.py", corpus("piper"), SENTENCES)
    assert len(ours["audio"]) == 2
    for actual, expected in zip(ours["audio"], theirs["audio"], strict=True):
        assert_sound(actual, expected)


def test_sherpa_detects_voice(speech, tmp_path):
    command = sherpa("detect", corpus("silero-vad"), speech)
    ours, theirs = on_both(*command)
    assert ours == theirs and len(ours) >= 2

    package = next(command[0].parent.parent.glob("lib/*/site-packages/sherpa_onnx"))
    shutil.copy(c_library(), shutil.copytree(package, tmp_path / package.name) / "lib" / "libonnxruntime.so")
    for libraries in package.parent.glob("sherpa_onnx*.libs"):
        (tmp_path / libraries.name).symlink_to(libraries)
    assert on_library(tmp_path, *command, PYTHONPATH=str(tmp_path)) == ours


@pytest.mark.client
def test_sherpa_speaks(spoken, tmp_path):
    voice = onnx.load(corpus("piper"))
    metadata = {"sample_rate": "22050", "n_speakers": "1", "language": "English", "comment": "piper"}
    onnx.helper.set_model_props(voice, metadata)
    onnx.save(voice, tmp_path / "voice.onnx")
    ids = json.loads(corpus("piper").with_suffix(".onnx.json").read_text())["phoneme_id_map"]
    (tmp_path / "tokens.txt").write_text(
        "".join(f"{phoneme} {number}\n" for phoneme, (number,) in ids.items())
    )
    assert_sound(*on_both(*sherpa("speak", tmp_path, "".join(spoken["phonemes"][0]))))


@pytest.mark.client
def test_sherpa_recognises(speech):
    """The zipformer's weights are random, so its tokens mean nothing, but they depend on every layer."""
    ours, theirs = on_both(*sherpa("recognise", corpus("zipformer").parent, ".onnx", speech), sessions=5)
    assert ours["tokens"] == theirs["tokens"] and len(set(ours["tokens"])) > 1
    assert_close(ours["scores"], theirs["scores"])


@pytest.mark.client
def test_sherpa_recognises_in_int8(speech):
    """Random weights leave many near ties, so the two may part at some tokens."""
    ours, theirs = on_both(*sherpa("recognise", corpus("zipformer").parent, ".int8.onnx", speech), sessions=5)
    assert len(theirs["tokens"]) > 10
    assert difflib.SequenceMatcher(None, ours["tokens"], theirs["tokens"], autojunk=False).ratio() > 0.9


@pytest.mark.client
@pytest.mark.parametrize(
    ("program", "packages"),
    [
        ("detect_faster_whisper.py", ["faster-whisper==1.2.1"]),
        ("detect_silero.py", ["silero-vad==6.3", "torch==2.16.0", "torchaudio==2.11.1"]),
    ],
    ids=["faster-whisper", "silero-vad"],
)
def test_voice_detection(speech, program, packages):
    python = from_pypi(packages[0].partition("=")[0], *packages, ORACLE)
    ours, theirs = on_both(python, PROGRAMS / program, speech)
    assert ours == theirs and len(ours) >= 2
