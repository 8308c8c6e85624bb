"""Each node case that ONNX Runtime runs from ONNX, it runs alike from the .ort file that Lissom writes."""

import functools
import re

import numpy as np
import onnx
import onnxruntime
import pytest

import lissom
from bench.cache import CACHE
from conformance import node_cases
from support import assert_same

CASES = {name: case for name, case in node_cases.load(CACHE).items() if not name.startswith("image_decoder")}


def load_in_onnxruntime(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(source, options)


def run(session, inputs):
    return session.run(None, dict(zip([value.name for value in session.get_inputs()], inputs, strict=True)))


@functools.cache
def one_of_each_operator():
    first = {}
    for name, case in CASES.items():
        first.setdefault(
            frozenset(node.op_type for node in onnx.load_from_string(case.model).graph.node), name
        )
    return {name for name in first.values() if "expanded" not in name}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in one_of_each_operator() else pytest.mark.sweep) for name in CASES],
)
def test_saved_case(name, tmp_path, recwarn):
    case, path = CASES[name], tmp_path / "case.ort"
    inputs, outputs = case.data_sets[0]
    original = lissom.InferenceSession(case.model)
    options = lissom.SessionOptions(optimized_model_filepath=str(path))
    try:
        lissom.InferenceSession(case.model, options)
    except lissom.errors.InvalidArgument as error:
        assert "which is an optional" in str(error) and not path.exists()
        return
    is_random = re.match("bernoulli|training_dropout", name)

    def check(actual, expected):
        if is_random:
            actual, expected = ([np.zeros_like(each) for each in values] for values in (actual, expected))
        narrow = any("float16" in str(getattr(each, "dtype", "")) for each in outputs)
        assert_same(actual, expected, *((None, None) if narrow else (case.rtol, case.atol)))

    check(run(lissom.InferenceSession(path), inputs), run(original, inputs))
    try:
        expected = run(load_in_onnxruntime(case.model), inputs)
    except Exception:  # it lacks the operator, or takes no array of this type
        return
    if any("CPU provider does not" in str(warning.message) for warning in recwarn):
        with pytest.raises(Exception, match="Could not find an implementation"):
            load_in_onnxruntime(path)
    else:
        check(run(load_in_onnxruntime(path), inputs), expected)
