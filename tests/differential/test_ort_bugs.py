"""Each listed bug of ONNX Runtime: Lissom is right, ORT is still wrong, and the manual says so."""

import re
from pathlib import Path

import pytest

from differential.comparison import difference
from differential.engines import Refusal, run_lissom
from differential.ort_bugs import BUGS
from differential.trial import ask_ort, job_of
from support.values import as_value

MANUAL = Path(__file__).parents[2] / "docs" / "migration.md"
each_bug = pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)


@pytest.fixture(scope="module")
def answers():
    return dict(zip([bug.name for bug in BUGS], ask_ort([job_of(bug.example) for bug in BUGS]), strict=True))


@each_bug
@pytest.mark.parametrize("rewrite", [False, True])
def test_lissom_is_right(bug, rewrite):
    result = run_lissom(*job_of(bug.example), rewrite)
    if isinstance(bug.right, str):
        assert isinstance(result, Refusal)
        assert re.search(bug.right, result.message)
    else:
        assert not difference(bug.example, result, [as_value(value) for value in bug.right])


@each_bug
def test_ort_is_still_wrong(bug, answers):
    assert bug.covers(bug.example)
    assert isinstance(answers[bug.name], list), "ORT does not answer, so the entry is not needed"
    if not isinstance(bug.right, str):
        assert difference(bug.example, answers[bug.name], [as_value(value) for value in bug.right])


@each_bug
def test_the_manual_names_it(bug):
    section = MANUAL.read_text().partition("## Bugs of ONNX Runtime")[2].partition("\n## ")[0]
    for op in bug.operators.split():
        assert f"`{op.rpartition('::')[2]}`" in section
