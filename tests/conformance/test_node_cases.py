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

LEVELS = {
    "off": lissom.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "on": lissom.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


def excuses(pattern, name, rewrites):
    return re.fullmatch(pattern, name) or re.fullmatch(pattern, f"{name}-{rewrites}")


def marked(name, rewrites):
    reasons = [reason for pattern, reason in EXCEPTIONS.items() if excuses(pattern, name, rewrites)]
    by_chance = name.startswith("bernoulli")  # ten draws are now and then the expected ones
    marks = [pytest.mark.xfail(reason=why, strict=not by_chance) for why in reasons]
    return pytest.param(name, rewrites, marks=marks)


def relative_tolerance(case, expected):
    """The case's own, and two units in the last place for bfloat16, as in the package's runner."""
    return max(case.rtol, 2**-6) if str(getattr(expected, "dtype", "")) == "bfloat16" else case.rtol


@pytest.mark.parametrize(("name", "rewrites"), [marked(name, mode) for name in CASES for mode in LEVELS])
def test_node(name, rewrites):
    case = CASES[name]
    options = lissom.SessionOptions(graph_optimization_level=LEVELS[rewrites])
    session = lissom.InferenceSession(case.model, options)
    names = [value.name for value in session.get_inputs()]
    for inputs, outputs in case.data_sets:
        results = session.run(None, dict(zip(names, inputs, strict=True)))
        for result, expected in zip(results, outputs, strict=True):
            assert_same(result, expected, relative_tolerance(case, expected), case.atol)


@pytest.mark.parametrize("pattern", EXCEPTIONS)
def test_exception_names_a_case(pattern):
    assert any(excuses(pattern, name, "off") for name in CASES)
