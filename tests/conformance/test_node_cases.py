"""Every node case of the onnx package, with rewrites on and off. Pick some with -k."""

import re
import tomllib
from pathlib import Path

import pytest

import lissom
from bench.cache import CACHE
from conformance import node_cases
from support import assert_same

CASES = node_cases.load(CACHE)
EXCEPTIONS = tomllib.loads(Path(__file__).with_name("exceptions.toml").read_text())

# While operators are missing, a case that loading refuses for this reason alone counts as skipped.
NOT_YET_IMPLEMENTED = re.compile(r"unsupported operator", re.IGNORECASE)

LEVELS = lissom.GraphOptimizationLevel


def marked(name):
    reasons = [reason for pattern, reason in EXCEPTIONS.items() if re.fullmatch(pattern, name)]
    return pytest.param(name, marks=[pytest.mark.xfail(reason=reason, strict=True) for reason in reasons])


def load(case, level):
    try:
        return lissom.InferenceSession(case.model, lissom.SessionOptions(graph_optimization_level=level))
    except lissom.errors.NotImplemented as error:
        if NOT_YET_IMPLEMENTED.search(error.reason):
            pytest.skip(f"not yet implemented: {error.reason}")
        raise


def relative_tolerance(case, expected):
    """The case's own, and two units in the last place for bfloat16, as in the package's runner."""
    return max(case.rtol, 2**-6) if str(getattr(expected, "dtype", "")) == "bfloat16" else case.rtol


@pytest.mark.parametrize("name", [marked(name) for name in CASES])
def test_node(name):
    case = CASES[name]
    for level in (LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL):
        print(level.name)  # shown if it fails
        session = load(case, level)
        names = [value.name for value in session.get_inputs()]
        for inputs, outputs in case.data_sets:
            results = session.run(None, dict(zip(names, inputs, strict=True)))
            for result, expected in zip(results, outputs, strict=True):
                assert_same(result, expected, relative_tolerance(case, expected), case.atol)


@pytest.mark.parametrize("pattern", EXCEPTIONS)
def test_exception_names_a_case(pattern):
    assert any(re.fullmatch(pattern, name) for name in CASES)
