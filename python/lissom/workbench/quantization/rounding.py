"""Floats to integers, with the scales that bring them back."""

import numpy as np

_SMALLEST_SCALE = np.float32(1e-20)  # its product with another is still no zero


def symmetric(rows: np.ndarray, limit: int, least: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Codes within ±limit, and a scale of at least `least` for each position on the first axis."""
    flat = rows.reshape(len(rows), -1)
    scales = np.maximum(np.maximum(flat.max(1), -flat.min(1)) / limit, least).astype(np.float32)
    scales = np.maximum(scales, _SMALLEST_SCALE)
    codes = np.rint(flat / scales[:, None]).clip(-limit, limit).astype(np.int8)
    return codes.reshape(rows.shape), scales


def four_bits(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Codes, and a scale and a zero point for each row.

    With only 16 levels it pays to clip a row's extremes. Several ranges are tried, each with the scale
    that fits its codes in the least squares, and each row takes its best.
    """
    codes = np.empty(blocks.shape, np.uint8)
    scales, zeros = np.empty(len(blocks), np.float32), np.empty(len(blocks), np.uint8)
    step = max((1 << 16) // blocks.shape[1], 1)  # of rows that stay in cache
    for start in range(0, len(blocks), step):
        part = slice(start, start + step)
        found, scales[part], zeros[part] = _search(np.ascontiguousarray(blocks[part].T))
        codes[part] = found.T
    return codes, scales, zeros


def nibbles(codes: np.ndarray) -> np.ndarray:
    """Two to a byte along the last axis, the first in the low half."""
    if codes.shape[-1] % 2:
        codes = np.concatenate([codes, np.zeros_like(codes[..., :1])], -1)
    return np.asarray(codes[..., ::2] | codes[..., 1::2] << 4, np.uint8)


def _search(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, high = np.minimum(columns.min(0), 0), np.maximum(columns.max(0), 0)
    width = np.maximum(high - low, _SMALLEST_SCALE)
    unit, middle = columns / width, (low + high) / (2 * width)
    best = np.full(len(low), -1, np.float32)
    scales, zeros = np.ones_like(best), np.zeros_like(best)
    for levels in (14.5, 15, 15.5, 16, 16.5, 17, 18):
        zero = np.rint(7.5 - middle * levels).clip(0, 15)
        steps = np.rint(unit * levels).clip(-zero, 15 - zero)
        along, length = np.einsum("ij,ij->j", steps, unit), np.einsum("ij,ij->j", steps, steps).clip(1)
        explained = along * along / length
        better = explained > best
        best[better], zeros[better], scales[better] = (
            explained[better],
            zero[better],
            (along / length)[better],
        )
    scales = np.maximum(scales * width, _SMALLEST_SCALE)
    return (np.rint(columns / scales) + zeros).clip(0, 15), scales, zeros
