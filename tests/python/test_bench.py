"""The benchmark's judgement of answers, and its arithmetic."""

import numpy as np
import pytest

from bench import answers, report
from bench.measure import Result
from support import random

RIGHT = [random(4, 8), np.arange(3)]


@pytest.mark.parametrize(
    "outputs",
    [
        [RIGHT[0] * 1.001, RIGHT[1]],
        [RIGHT[0] * np.nan, RIGHT[1]],
        [RIGHT[0][None], RIGHT[1]],
        [RIGHT[0].astype(np.float64), RIGHT[1]],
        [RIGHT[0], RIGHT[1] + 1],
        [RIGHT[0]],
    ],
)
def test_wrong_answers_are_found(outputs):
    assert answers.fault(outputs, RIGHT)


def test_tolerances():
    assert answers.fault([RIGHT[0] * 1.00001, RIGHT[1]], RIGHT) is None
    assert answers.fault([RIGHT[0] * 1.01, RIGHT[1]], RIGHT, quantised=True) is None
    assert "cosine" in answers.fault([-RIGHT[0], RIGHT[1]], RIGHT, quantised=True)


def test_mean_counts_only_right_answers():
    def timed(seconds):
        return Result(turns=[9 * seconds, seconds, 5 * seconds], first_results=[1], peak_memory=1)

    results = {
        "magika": {"lissom": timed(1), "ort": timed(2)},
        "piper": {"lissom": timed(1), "ort": timed(8)},
        "forest": {"lissom": Result("wrong", "output 0 differs"), "ort": timed(1)},
    }
    text = report.tables(results, ["lissom", "ort"], 1, {"piper": 0.25})
    assert [cell.strip() for cell in text.splitlines()[5].split("|")[1:4]] == ["piper", "250", "1000"]
    assert "4.00 (2 cases)" in text and "forest: lissom wrong: output 0 differs" in text
