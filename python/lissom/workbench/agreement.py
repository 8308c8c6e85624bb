"""How closely two results agree."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

TOLERANCE = 1e-4
"""The relative error that rounding in float32 explains, over a whole model."""


@dataclass(frozen=True)
class Agreement:
    """Between a value and its reference. Infinities and NaNs agree where both have the same."""

    name: str
    relative_error: float
    """The distance, over the reference's length, in the L2 norm. Infinite if there is a `mismatch`."""
    max_error: float
    """The largest difference between two elements."""
    cosine: float
    unequal: int = 0
    """How many integers, booleans and strings differ. No tolerance excuses those."""
    mismatch: str = ""
    """A difference that has no size: of type, of shape, or in where the NaNs and infinities are."""

    def within(self, tolerance: float = TOLERANCE) -> bool:
        return not self.mismatch and not self.unequal and self.relative_error <= tolerance


def measure(name: str, actual: Any, expected: Any) -> Agreement:
    """Takes what a run returns: arrays, lists, dicts or None. Floats of any width may be compared."""
    sums = _Sums()
    try:
        sums.add(actual, expected)
    except _MismatchError as mismatch:
        return Agreement(name, math.inf, math.inf, 0.0, mismatch=str(mismatch))
    distance, length, reference = (math.sqrt(x) for x in (sums.difference, sums.actual, sums.expected))
    error = distance and distance / (reference or length)
    cosine = sums.product / (length * reference) if length and reference else float(not distance)
    return Agreement(name, error, sums.largest, max(-1.0, min(cosine, 1.0)), sums.unequal)


def measure_all(names: Sequence[str], actual: Sequence[Any], expected: Sequence[Any]) -> list[Agreement]:
    return [measure(*values) for values in zip(names, actual, expected, strict=True)]


def worst(agreements: Iterable[Agreement]) -> Agreement | None:
    return max(agreements, key=lambda a: (bool(a.mismatch), bool(a.unequal), a.relative_error), default=None)


def is_float(array: np.ndarray) -> bool:
    """Also for bfloat16 and the other types of ml_dtypes."""
    return array.dtype.kind == "c" or "float" in array.dtype.name


class _MismatchError(Exception):
    pass


@dataclass
class _Sums:
    """Of squares and products, over all the arrays in a value."""

    difference: float = 0.0
    actual: float = 0.0
    expected: float = 0.0
    product: float = 0.0
    largest: float = 0.0
    unequal: int = 0

    def add(self, actual: Any, expected: Any) -> None:
        if _kind(actual) != _kind(expected):
            raise _MismatchError(f"{_kind(actual)}, not {_kind(expected)}")
        if isinstance(expected, dict):
            if actual.keys() != expected.keys():
                raise _MismatchError("a map with other keys")
            self.add(np.array([actual[key] for key in expected]), np.array(list(expected.values())))
        elif isinstance(expected, list):
            for pair in zip(actual, expected, strict=True):
                self.add(*pair)
        elif expected is not None:
            self._add_arrays(np.asarray(actual), np.asarray(expected))

    def _add_arrays(self, actual: np.ndarray, expected: np.ndarray) -> None:
        texts = actual.dtype.kind in "OUS" and expected.dtype.kind in "OUS"
        floats = is_float(actual) and is_float(expected)
        if actual.shape != expected.shape or not (floats or texts or actual.dtype == expected.dtype):
            raise _MismatchError(
                f"{actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
            )
        if not floats:
            self.unequal += int(np.count_nonzero(actual != expected))
        if texts:
            return
        wide = np.complex128 if "c" in (actual.dtype.kind, expected.dtype.kind) else np.float64
        a, b = (array.astype(wide, order="C").ravel().view(np.float64) for array in (actual, expected))
        finite = np.isfinite(a) & np.isfinite(b)
        if not finite.all():
            if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
                raise _MismatchError("NaNs or infinities in other places")
            a, b = a[finite], b[finite]
        difference = a - b
        self.difference += _dot(difference, difference)
        self.actual += _dot(a, a)
        self.expected += _dot(b, b)
        self.product += _dot(a, b)
        self.largest = max(self.largest, float(np.abs(difference).max(initial=0)))


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.einsum("i,i", a, b))  # np.dot would wake BLAS's threads, which then spin


def _kind(value: Any) -> str:
    if isinstance(value, list):
        return f"a sequence of {len(value)}"
    return "nothing" if value is None else "a map" if isinstance(value, dict) else "a tensor"
