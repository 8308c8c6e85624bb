"""Runs a case on both engines, compares their answers, and times them in turns."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import lissom
from bench.engines import import_onnxruntime
from bench.operators.case import Case

SLOW = 1.5
"""The largest ratio to ONNX Runtime's time that a case should have."""

_TOLERANCES = {2: 1e-2, 4: 1e-3, 8: 1e-6}  # by the size of a float

Run = Callable[[], list[Any]]


@dataclass(frozen=True)
class Timing:
    case: Case
    ours: float
    theirs: float
    agrees: bool

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


def load(case: Case) -> tuple[Run, Run] | None:
    """Lissom's run and ONNX Runtime's, or None if the latter does not take the case's types."""
    model, feeds = case.build()

    def run_on(engine: Any) -> Run:
        options = engine.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = engine.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return functools.partial(session.run, None, feeds)

    try:
        theirs = run_on(import_onnxruntime())
    except Exception as error:
        if "NOT_IMPLEMENTED" in str(error) or "Type Error: Type 'tensor" in str(error):
            return None
        raise
    return run_on(lissom), theirs


def agree(case: Case, ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(agree(case, *pair) for pair in zip(ours, theirs, strict=True))
    if not isinstance(theirs, np.ndarray):
        return bool(ours == theirs)
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return False
    if case.random or np.array_equal(ours, theirs):
        return True
    if theirs.dtype.kind != "f":
        return bool(case.steps and np.abs(ours.astype(np.int64) - theirs).max() <= case.steps)
    tolerance = _TOLERANCES[theirs.itemsize]
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    typical = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).mean()
    return bool(np.allclose(ours, theirs, tolerance, tolerance * typical, equal_nan=True))


def _best_of_a_turn(run: Run, seconds: float) -> float:
    best, now = float("inf"), time.perf_counter()
    end = now + seconds
    while now < end:
        run()
        start, now = now, time.perf_counter()
        best = min(best, now - start)
    return best


def measure(case: Case, turns: int, seconds: float) -> Timing | None:
    """Each engine's best time in turns of `seconds`. A case that seems slow gets twice the turns."""
    if not (runs := load(case)):
        return None
    agrees = agree(case, *(run() for run in runs))
    ours = theirs = float("inf")
    for turn in range(2 * turns):
        if turn >= turns and not SLOW * 0.9 < ours / theirs < SLOW * 3:
            break
        ours = min(ours, _best_of_a_turn(runs[0], seconds))
        theirs = min(theirs, _best_of_a_turn(runs[1], seconds))
    return Timing(case, ours, theirs, agrees)
