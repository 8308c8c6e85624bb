"""Real models give the same answers from .ort files, whichever runtime writes them and reads them."""

import pytest

import lissom
from bench import answers
from bench.corpus import CASES
from bench.engines import load_reference
from support.ort_format import convert


@pytest.mark.parametrize(
    "name",
    ["silero-vad", "minilm-16", "magika", "ocr-read", pytest.param("zipformer", marks=pytest.mark.exported)],
)
def test_same_answers(name, tmp_path):
    case = CASES[name].build()
    expected = load_reference(case.model)(case.feeds())
    for file in convert(case.model, tmp_path):
        assert answers.fault(lissom.InferenceSession(file).run(None, case.feeds()), expected) is None, (
            file.name
        )
        file.unlink()


@pytest.mark.parametrize(
    "name",
    ["silero-vad", "minilm-16", "magika", "ocr-read", pytest.param("zipformer", marks=pytest.mark.exported)],
)
def test_onnx_runtime_reads_ours(name, tmp_path):
    case, path = CASES[name].build(), tmp_path / "model.ort"
    expected = load_reference(case.model)(case.feeds())
    lissom.InferenceSession(case.model, lissom.SessionOptions(optimized_model_filepath=str(path)))
    assert answers.fault(load_reference(path)(case.feeds()), expected) is None
    assert answers.fault(lissom.InferenceSession(path).run(None, case.feeds()), expected) is None
    path.unlink()
