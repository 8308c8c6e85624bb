"""How one result differs from another."""

import numpy as np

from differential.draw import is_float
from differential.engines import Refusal
from support.values import TOLERANCES


def difference(case, actual, expected):
    """In words, or None. Kinds, types, shapes, integers and the order of a map's keys must be equal."""
    if isinstance(actual, Refusal):
        return f"refused: {actual.message}"
    if isinstance(expected, list) and isinstance(actual, list):
        if len(actual) != len(expected):
            return f"{len(actual)} values, not {len(expected)}"
        found = (difference(case, *pair) for pair in zip(actual, expected, strict=True))
        return next((f"[{position}] {text}" for position, text in enumerate(found) if text), None)
    if isinstance(expected, dict) and isinstance(actual, dict):
        if list(actual) != list(expected):
            return f"the keys {list(actual)}, not {list(expected)}"
        return difference(case, *(np.array(list(x.values()), np.float32) for x in (actual, expected)))
    if isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray):
        return _tensor_difference(case, actual, expected)
    return None if actual is None and expected is None else f"{actual!r}, not {expected!r}"


def _tensor_difference(case, actual, expected):
    if actual.dtype != expected.dtype:
        return f"the type {actual.dtype}, not {expected.dtype}"
    if actual.shape != expected.shape:
        return f"the shape {actual.shape}, not {expected.shape}"
    if case.random or (actual.dtype.kind != "O" and actual.tobytes() == expected.tobytes()):
        return None
    if is_float(actual.dtype):
        rtol, atol = TOLERANCES.get(actual.dtype, (0, 0))
        rtol, atol = max(rtol, case.rtol or 0), max(atol, case.atol or 0)
        with np.errstate(all="ignore"):
            equal = np.isclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True)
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
