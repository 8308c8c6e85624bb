"""How one result differs from another."""

import numpy as np

from differential.draw import is_float
from differential.engines import Refusal
from support.values import TOLERANCES

# Conditioning excuses at most this multiple of the tolerance, so that the wrong side of a jump stays wrong.
WORST_CONDITIONING = 16


def difference(case, actual, expected, nearby=()):
    """In words, or None. Kinds, types, shapes, integers and the order of a map's keys must be equal.

    `nearby` are the expected results for inputs that differ in their last place. An element that moves with
    those is ill-conditioned, and may be off by twice its movement.
    """
    if isinstance(actual, Refusal):
        return f"refused: {actual.message}"
    if isinstance(expected, list) and isinstance(actual, list):
        if len(actual) != len(expected):
            return f"{len(actual)} values, not {len(expected)}"
        nearby = [other for other in nearby if isinstance(other, list) and len(other) == len(expected)]
        found = (difference(case, a, e, near) for a, e, *near in zip(actual, expected, *nearby, strict=True))
        return next((f"[{position}] {text}" for position, text in enumerate(found) if text), None)
    if isinstance(expected, dict) and isinstance(actual, dict):
        if list(actual) != list(expected):
            return f"the keys {list(actual)}, not {list(expected)}"
        return difference(case, *(np.array(list(x.values()), np.float32) for x in (actual, expected)))
    if isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray):
        return _tensor_difference(case, actual, expected, nearby)
    return None if actual is None and expected is None else f"{actual!r}, not {expected!r}"


def _are_close(case, actual, expected, nearby):
    rtol, atol = TOLERANCES.get(actual.dtype, (0, 0))
    rtol, atol = max(rtol, case.rtol or 0), max(atol, case.atol or 0)
    actual, expected = actual.astype(float), expected.astype(float)
    moved = [abs(other.astype(float) - expected) for other in nearby if other.shape == expected.shape]
    tolerance = atol + rtol * abs(expected)
    slack = np.minimum(2 * np.nan_to_num(moved).max(0, initial=0), (WORST_CONDITIONING - 1) * tolerance)
    close = np.isclose(actual, expected, rtol, atol, equal_nan=True)
    close |= np.isfinite(expected) & (abs(actual - expected) <= tolerance + slack)
    return close | case.alike(actual, expected) if case.alike else close


def _tensor_difference(case, actual, expected, nearby):
    if actual.dtype != expected.dtype:
        return f"the type {actual.dtype}, not {expected.dtype}"
    if actual.shape != expected.shape:
        return f"the shape {actual.shape}, not {expected.shape}"
    if case.random or (actual.dtype.kind != "O" and actual.tobytes() == expected.tobytes()):
        return None
    if is_float(actual.dtype):
        with np.errstate(all="ignore"):
            equal = _are_close(case, actual, expected, nearby)
    else:
        equal = actual == expected
        if case.ties and np.sum(~equal) <= np.ceil(case.ties * actual.size):
            equal = np.abs(actual.astype(int) - expected.astype(int)) <= 1
    if np.all(equal):
        return None
    wrong = np.flatnonzero(~np.asarray(equal))
    shown = wrong[:6]
    return (
        f"{len(wrong)} of {actual.size} values: at {shown.tolist()} "
        f"{actual.ravel()[shown].tolist()}, not {expected.ravel()[shown].tolist()}"
    )
