"""`make bench-operators` has a case for each standard and ML operator, or says why not."""

from collections import defaultdict

import numpy as np
import pytest

from bench.operators.case import Case
from bench.operators.cases import WITHOUT_CASES, all_cases
from bench.operators.measure import agree, load
from differential import catalog


def test_each_operator_has_a_case_that_runs():
    cases = defaultdict(list)
    for case in all_cases():
        cases[case.operator].append(case)
    standard = {name for name in catalog.operators() if name.rpartition("::")[0] in ("", "ai.onnx.ml")}
    assert standard - cases.keys() == {name for names in WITHOUT_CASES.values() for name in names.split()}
    assert [name for name, group in cases.items() if not any(map(load, group))] == []


@pytest.mark.parametrize(
    ("ours", "theirs", "agrees"),
    [
        (np.float32([1, np.nan]), np.float32([1.00001, np.nan]), True),
        (np.float32([1, np.inf]), np.float32([1.1, np.inf]), False),
        (np.float32([1]), np.float64([1]), False),
        (np.uint8([1]), np.uint8([2]), False),
        ([{"a": 1.0}], [{"a": 2.0}], False),
    ],
)
def test_answers_are_compared(ours, theirs, agrees):
    assert agree(Case("Identity", []), [ours], [theirs]) == agrees
