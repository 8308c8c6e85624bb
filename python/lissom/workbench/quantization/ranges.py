"""What calibration learns about a tensor, and the bytes that then suit it best."""

from typing import NamedTuple

import numpy as np

# A value's bin is the upper half of its bits. So the histogram needs no range in advance, and one pass over
# the data is enough. Each bin is under 1% wide.
_BINS = np.arange(1 << 16, dtype=np.uint32)
_CENTRES = (_BINS << 16 | 0x8000).view(np.float32)
_SHRINKS = np.geomspace(1, 1 / 16, 48)


class Grid(NamedTuple):
    """The values scale * (code - zero), for codes from 0 to 255."""

    scale: np.float32
    zero: np.uint8


class Statistics:
    def __init__(self, channel_axis: int | None) -> None:
        self._counts = np.zeros(len(_BINS), np.int64)
        self._low = self._high = 0.0
        self._axis = channel_axis
        self._sums: np.ndarray | float = 0.0
        self._rows = 0

    def add(self, array: np.ndarray) -> None:
        if not array.size:
            return
        values = np.ascontiguousarray(array).reshape(-1)
        self._counts += np.bincount(values.view(np.uint32) >> 16, minlength=len(_BINS))
        self._low, self._high = np.minimum(self._low, values.min()), np.maximum(self._high, values.max())
        if self._axis is not None and self.is_finite():
            others = tuple(axis for axis in range(array.ndim) if axis != self._axis)
            self._sums = self._sums + array.sum(others).astype(np.float64)
            self._rows += array.size // array.shape[self._axis]

    def is_finite(self) -> bool:
        return bool(np.isfinite(self._low) and np.isfinite(self._high))

    def means(self) -> np.ndarray | None:
        """Of each channel."""
        return np.asarray(self._sums) / self._rows if self._rows else None

    def grid(self, clip: bool) -> Grid:
        """Over the whole range, or over the part of it that gives the least squared error."""
        low, high = float(self._low), float(self._high)
        if clip:
            low, high = self._least_error(low, high)
        scale = np.float32(max((high - low) / 255, 1e-12) if high > low else 1)
        return Grid(scale, np.uint8(np.clip(round(-low / scale), 0, 255)))

    def _least_error(self, low: float, high: float) -> tuple[float, float]:
        used = np.flatnonzero(self._counts)
        values, counts = _CENTRES[used].astype(np.float64).clip(low, high), self._counts[used]

        def error(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
            beyond = values - values.clip(lows[:, None], highs[:, None])
            step = (highs - lows)[:, None] / 255
            rounding = np.minimum(step * step / 12, values * values)  # 0 itself is on every grid
            return np.asarray(((beyond * beyond + rounding) * counts).sum(1))

        same = np.ones_like(_SHRINKS)
        high *= _SHRINKS[error(low * same, high * _SHRINKS).argmin()]
        low *= _SHRINKS[error(low * _SHRINKS, high * same).argmin()]
        return low, high
