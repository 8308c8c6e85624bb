"""Whether an engine's outputs are the reference's."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bench.corpus import Case
from bench.engines import load_reference

Outputs = Sequence[np.ndarray]
Judge = Callable[[Outputs], str | None]

MAX_ERROR = 1e-4
MAX_DISTANCE_RATIO = 1.5


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """In the L2 norm."""
    exact = expected.astype(np.float64)
    distance = float(np.linalg.norm(actual - exact))
    return distance and distance / max(float(np.linalg.norm(exact)), 1e-30)


def _distance_ratio(main_output: np.ndarray) -> float:
    """Over a few rows chance does not average out: for one token of SmolLM2 the ratio spans 0.6 to 1.7."""
    return MAX_DISTANCE_RATIO if math.prod(main_output.shape[:-1]) >= 8 else 2


def fault(actual: Outputs, expected: Outputs, floats: Outputs | None = None) -> str | None:
    """What is wrong with the outputs, if anything.

    Quantised activations turn a difference in the last bit into a whole step, so two right engines differ.
    Such a model comes with `floats`, the outputs of its float model, and each of its outputs must be about
    as close to those as the expected one is.
    """
    if len(actual) != len(expected):
        return f"there are {len(actual)} outputs, not {len(expected)}"
    for position, (a, b) in enumerate(zip(actual, expected, strict=True)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"output {position} is {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}"
        if b.dtype.kind != "f":
            if not np.array_equal(a, b):
                return f"output {position} differs"
        elif floats is None:
            if not (error := relative_error(a, b)) < MAX_ERROR:
                return f"output {position} has a relative error of {error:.2g}"
        else:
            error, usual = (relative_error(each, floats[position]) for each in (a, b))
            if not error < _distance_ratio(expected[0]) * usual + MAX_ERROR:
                return (
                    f"output {position} is {error:.2g} from the float model's, and the reference {usual:.2g}"
                )
    return None


def judge(case: Case) -> Judge:
    """Finds the fault in outputs for the case's own inputs."""
    feeds = case.feeds()
    expected = load_reference(case.model)(feeds)
    floats = load_reference(case.float_model())(feeds) if case.float_model else None
    return lambda outputs: fault(outputs, expected, floats)
