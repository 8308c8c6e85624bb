"""Holding an exported model to its source framework, and to ONNX Runtime (ORT)."""

import numpy as np
import onnxruntime
import pytest

from support import assert_same, load

TOLERANCE = 2e-4


def whole(*values, quick, name):
    """A case that only `make test-exporters` runs, unless it is quick."""
    return pytest.param(*values, marks=() if quick else pytest.mark.exporter, id=name)


def run_ort(model, feeds):
    """None if it refuses the model."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    except Exception:  # its classes have no common base
        return None


def as_array(value):
    """Maps become rows, in the order of their keys, and a sequence's tensors follow each other."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return np.array([list(row.values()) for row in value])
    if isinstance(value, list):
        return np.concatenate([np.ravel(item) for item in value])
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)


def assert_as_framework(results, expected):
    """Exporters choose types and axes of size 1 as they like, so only the elements count."""
    for result, wanted in zip(results, expected, strict=True):
        result, wanted = as_array(result).ravel(), as_array(wanted).ravel()
        if result.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted.astype(float), TOLERANCE, TOLERANCE)
        else:
            assert result.tolist() == wanted.tolist()


def judge(model, feeds, expected, fault=None):
    """Lissom gives the framework's answer and ORT's, unless a known `fault` parts them:

    - "exporter": the model does not compute what the framework does, and Lissom gives ORT's answer.
    - "ORT": it refuses the model or gets it wrong, and Lissom gives the framework's answer.
    - "both": ORT refuses a model that is wrong too, so there is no answer to give.
    """
    if fault == "both":
        assert run_ort(model, feeds) is None
        return
    answer = run_ort(model, feeds)
    assert answer is not None or fault == "ORT", "ORT refuses the model"
    if fault and answer is not None:
        with pytest.raises((AssertionError, ValueError)):
            assert_as_framework(answer, expected)
    for rewrite in (False, True):
        results = load(model, rewrite, threads=1).run(None, feeds)
        if fault != "ORT":
            assert_same(results, answer, TOLERANCE, TOLERANCE)
        if fault != "exporter":
            assert_as_framework(results, expected)
