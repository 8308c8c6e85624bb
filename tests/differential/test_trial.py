"""The differential test itself, on planted faults."""

import os
import platform

import numpy as np
import pytest

from differential import engines, isolation, trial
from differential.case import Case
from differential.comparison import difference
from differential.families import classical
from differential.generators import generate
from differential.trial import Outcome, try_cases

PLANTED = 7.0


def spin(_):
    while True:
        pass


def try_with(monkeypatch, engine, fault):
    """Three cases, of which the engine gets the second wrong."""
    sound = getattr(engines, engine)

    def faulty(model, feeds, *arguments):
        outputs = sound(model, feeds, *arguments)
        return fault(outputs[0]) if feeds["x0"][0] == PLANTED else outputs

    monkeypatch.setattr(trial, engine, faulty)
    monkeypatch.setattr(isolation, "CPU_SECONDS", 1)
    first, planted, last = try_cases([Case("Neg", 13, [[x]], seed=5) for x in (1.0, PLANTED, 2.0)])
    assert first.outcome is last.outcome is Outcome.AGREED
    return planted


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda y: [y * np.float32(1.001)], "1 of 1 values"),
        (lambda y: [y[None]], "the shape"),
        (lambda y: [y.astype(np.float64)], "the type"),
        (lambda y: engines.Refusal("no"), "refused"),
        (lambda y: os.abort(), "SIGABRT"),
        (spin, "hung"),
    ],
)
def test_a_fault_of_lissom_fails_with_its_model_and_seed(monkeypatch, fault, words):
    verdict = try_with(monkeypatch, "run_lissom", fault)
    assert verdict.outcome is Outcome.FAILED
    assert all(text in str(verdict) for text in (words, "y0 = Neg (x0)", "seed 5"))


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        (lambda y: engines.Refusal("no"), Outcome.REFUSED),
        (lambda y: os.abort(), Outcome.UNSOUND),
        (lambda y: [np.float32([os.getpid() % 1000])], Outcome.UNSOUND),
    ],
)
def test_ort_without_a_steady_answer_is_no_judge(monkeypatch, fault, outcome):
    assert try_with(monkeypatch, "run_ort", fault).outcome is outcome


@pytest.mark.parametrize(
    ("case", "error", "outcome"),
    [
        (Case("Sub", 14, [[41.0] * 4, [40.0] * 4]), 2e-5, Outcome.ILL_CONDITIONED),
        (Case("Sub", 14, [[41.0] * 4, [40.0] * 4]), 4e-5, Outcome.FAILED),
        (Case("Sub", 14, [[1.5] * 4, [0.5] * 4]), 2e-5, Outcome.FAILED),
        (Case("Floor", 13, [[2.0]]), -1, Outcome.FAILED),
    ],
    ids=["cancellation", "more than cancellation", "no cancellation", "a jump"],
)
def test_only_rounding_that_the_case_magnifies_is_excused(monkeypatch, case, error, outcome):
    monkeypatch.setattr(trial, "run_lissom", lambda *job: [engines.run_lissom(*job)[0] + np.float32(error)])
    assert try_cases([case])[0].outcome is outcome


@pytest.mark.parametrize(
    ("ours", "theirs", "is_equal"), [(4.85, 4.87, True), (3.85, 3.87, False), (5, -5, False)]
)
def test_probits_are_compared_by_their_probability(ours, theirs, is_equal):
    case = Case("Neg", 13, [], **classical.tolerance("PROBIT"))
    assert (difference(case, np.float32([ours]), np.float32([theirs])) is None) == is_equal


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs glibc's malloc",
)
def test_unwritten_memory_shows_in_small_outputs():
    """ORT leaves a product of no terms unwritten, and a few of these blocks escape glibc's fills."""
    cases = [
        Case("MatMulInteger", 10, [np.zeros((2, 0), np.int8), np.zeros((0, n), np.int8)]) for n in range(1, 9)
    ]
    for fill in trial.FILLS:
        for (y,) in trial.ask_ort([trial.job_of(case) for case in cases], fill, arena=True):
            assert set(y.tobytes()) == {fill ^ 0xFF}


def test_a_seed_stands_for_one_case():
    assert str(generate("Slice", 3)) == str(generate("Slice", 3)) != str(generate("Slice", 4))
