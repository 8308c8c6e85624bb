"""Real models as `simplify` and `quantize` leave them, under ONNX's checker and on ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import lissom
from bench import answers
from bench.corpus import CASES
from bench.engines import ENGINES, load_reference
from lissom import workbench
from models.test_corpus import OTHER_FEEDS

# The fewest nodes that onnxsim 0.8.1 or onnxslim 0.1.98 leave: python -m bench.simplifiers.
PEERS = {
    "silero-vad": 88,
    "minilm-16": 466,
    "piper": 2641,
    "ocr-read": 280,
    "yolo11n": 328,
    "zipformer": 5476,
}
QUICK = ("silero-vad", "magika", "ocr-read")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.workbench]) for name in CASES]
)
def test_simplified(name, tmp_path):
    case, output = CASES[name].build(), tmp_path / "model.onnx"
    report = workbench.simplify(case.model, output, case.feeds(), threads=1)
    assert report.same and report.bytes_after < 1.01 * report.bytes_before
    assert sum(report.operators_after.values()) <= PEERS.get(name, sum(report.operators_before.values()))
    if name.startswith("smollm2"):  # its exporter puts one of ONNX Runtime's operators in ONNX's domain
        for model in (case.model, output):
            with pytest.raises(
                onnx.checker.ValidationError, match="No Op registered for SimplifiedLayerNorm"
            ):
                onnx.checker.check_model(model)
    else:
        onnx.checker.check_model(output, full_check=True)
    simplified, original = load_reference(output), load_reference(case.model)
    for feeds in [case.feeds(), *OTHER_FEEDS.get(name, list)()[:2]]:
        floats = load_reference(case.float_model())(feeds) if case.quantised else None
        assert answers.fault(simplified(feeds), original(feeds), floats) is None
    ENGINES["ort"]()(output, 1)(case.feeds())


def cosine(actual, expected):
    """Of the means of the rows: for a text encoder, of the sentence's embeddings."""
    a, b = (array.reshape(-1, array.shape[-1]).mean(0, np.float64) for array in (actual, expected))
    return a @ b / (np.linalg.norm(a) * np.linalg.norm(b))


METHODS = {
    "minilm-16": "dynamic static int4 float16",
    "resnet50": "static float16",
    "whisper-encoder": "dynamic",
    "ocr-read": "static float16",
    "silero-vad": "float16",
    "magika": "static float16",
}


@pytest.mark.workbench
@pytest.mark.parametrize(
    ("name", "method"), [(name, method) for name in METHODS for method in METHODS[name].split()]
)
def test_quantized(name, method, tmp_path):
    """bench.quantizers measures accuracy on real data. Here both runtimes must point the same way."""
    case, output = CASES[name].build(), tmp_path / "model.onnx"
    calibration = case.feeds() if method == "static" else None
    report = workbench.quantize(
        case.model, output, method=method, calibration=calibration, check=False, threads=1
    )
    assert report.bytes_after < 0.55 * report.bytes_before
    onnx.checker.check_model(output, full_check=True)
    expected = load_reference(case.model)(case.feeds())[0]
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # or its sums saturate without VNNI
    for session in (lissom.InferenceSession(output), onnxruntime.InferenceSession(output, options)):
        actual = session.run(None, case.feeds())[0]
        assert cosine(actual, expected) > (0.9999 if method == "float16" else 0.95), session
