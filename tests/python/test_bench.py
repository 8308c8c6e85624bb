"""The benchmark's judgement of answers, and its arithmetic."""

import numpy as np
import pytest

from bench import answers, report
from bench.inputs import noise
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


# Two outputs that quantising moves by 3%, one that it leaves alone, and integers.
FLOATS = [noise(64, 32, seed=seed) + 1 for seed in range(3)] + [np.arange(3)]


def quantised(seed):
    return [x + noise(*x.shape, seed=seed) / 25 for x in FLOATS[:2]] + FLOATS[2:]


def test_a_quantised_model_may_round_in_its_own_way():
    assert answers.fault(quantised(10), quantised(11))
    assert answers.fault(quantised(10), quantised(11), FLOATS) is None
    assert answers.fault(FLOATS, quantised(11), FLOATS) is None


def test_few_rows_leave_more_to_chance():
    def judged(rows, ratio):
        x = FLOATS[0][:rows]
        return answers.fault([x * (1 + ratio / 100)], [x * 1.01], [x])

    assert not judged(8, 1.4) and judged(8, 1.6)
    assert not judged(7, 1.9) and judged(7, 2.1)


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: 100 * x[::-1],
        lambda x: x[::-1],
        lambda x: x * 1.05,
        lambda x: x + 0.1,
        lambda x: x + noise(*x.shape, seed=12) / 15,
        lambda x: np.concatenate([x[:-1], x[:1]]),
        lambda x: np.where(x == x.max(), np.nan, x),
        np.zeros_like,
    ],
)
def test_every_output_of_a_quantised_model_is_judged(position, spoil):
    outputs = quantised(10)
    outputs[position] = spoil(outputs[position])
    assert answers.fault(outputs, quantised(11), FLOATS).startswith(f"output {position} is ")


def test_mean_counts_only_right_answers():
    def timed(seconds):
        return Result(turns=[9 * seconds, seconds, 5 * seconds], first_results=[1], peak_memory=1)

    results = {
        "magika": {"lissom": timed(1), "ort": timed(2)},
        "piper": {"lissom": timed(1), "ort": timed(8)},
        "forest": {"lissom": Result("wrong", "output 0 differs"), "ort": timed(1)},
    }
    assert report.latency({1: results}, {"piper": 0.25}) == [
        ["case", "floor, ms", "Lissom ms, 1 thread", "ORT, 1 thread"],
        ["magika", "", "1000", "2.00×"],
        ["piper", "250", "1000", "8.00×"],
        ["forest", "", "wrong", ""],
        ["geometric mean", "", "", "4.00× (2 cases)"],
    ]
    assert report.problems({1: results}) == ["- forest, 1 thread: lissom wrong: output 0 differs"]
