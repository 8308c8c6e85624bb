"""The quick part of the differential test: the first seeds of each operator."""

from collections import defaultdict

import pytest

from differential import catalog
from differential.generators import generate, generators
from differential.trial import Outcome, try_cases

CASES = 30
FEWEST_ANSWERED = 5


@pytest.fixture(scope="module")
def verdicts(request):
    """For all the selected operators at once, since a process for each would take longer than its cases."""
    tests = [item for item in request.session.items if getattr(item, "function", None) is test_operator]
    cases = [generate(test.callspec.params["op"], seed) for test in tests for seed in range(CASES)]
    by_operator = defaultdict(list)
    for verdict in try_cases(cases):
        by_operator[verdict.case.op].append(verdict)
    return by_operator


def test_each_operator_has_a_generator():
    assert sorted(generators()) == sorted(catalog.operators())


@pytest.mark.parametrize("op", sorted(generators()))
def test_operator(op, verdicts):
    if failures := [str(verdict) for verdict in verdicts[op] if verdict.outcome is Outcome.FAILED]:
        pytest.fail(f"{len(failures)} of {CASES} cases failed. {min(failures, key=len)}", pytrace=False)
    refusals = [verdict.detail for verdict in verdicts[op] if verdict.outcome is Outcome.REFUSED]
    if any("not yet supported on this hardware" in refusal for refusal in refusals):
        pytest.skip("ORT's kernel needs another CPU")
    agreed = sum(verdict.outcome is Outcome.AGREED for verdict in verdicts[op])
    assert agreed >= FEWEST_ANSWERED, f"ORT hardly ever accepts what the generator draws: {refusals[:3]}"
