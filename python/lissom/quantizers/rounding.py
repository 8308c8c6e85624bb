"""Floats to integers, with the scales that bring them back."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_SMALLEST_SCALE = np.float32(1e-20)  # its product with another is still no zero
_CACHED_WEIGHTS = 1 << 16  # so many stay in the cache, with the arrays that a rule makes of them
_LEAST_STRIP = 16  # rows; of a transposed matrix, so many floats fill a cache line


class Blocks(NamedTuple):
    """A weight is `(code - zero point) * scale`, with the scale and the zero point of its block."""

    codes: np.ndarray
    scales: np.ndarray
    zero_points: np.ndarray


Rule = Callable[[np.ndarray], Blocks]
"""Quantises each column of a float32 matrix as one block. Codes and zero points are from 0 to 255."""


def symmetric(rows: np.ndarray, limit: int, least: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Codes within ±limit, and a scale of at least `least` for each position on the first axis."""
    flat = rows.reshape(len(rows), -1)
    scales = np.maximum(np.maximum(flat.max(1), -flat.min(1)) / limit, least).astype(np.float32)
    scales = np.maximum(scales, _SMALLEST_SCALE)
    codes = np.rint(flat / scales[:, None]).clip(-limit, limit).astype(np.int8)
    return codes.reshape(rows.shape), scales


def blockwise(rows: np.ndarray, block_size: int, rule: Rule) -> Blocks:
    """Cuts each row of a matrix into blocks, pads the last with zeros, and quantises them by the rule.

    The codes have the shape [rows, blocks, block_size]. Beside its results, it needs memory for a few rows.
    """
    count = -(-rows.shape[1] // block_size)
    shape = len(rows), count
    codes = np.empty((*shape, block_size), np.uint8)
    scales, zero_points = np.empty(shape, np.float32), np.empty(shape, np.uint8)
    step = max(_CACHED_WEIGHTS // max(count * block_size, 1), _LEAST_STRIP)
    for start in range(0, len(rows) if count else 0, step):
        strip = slice(start, start + step)
        padded = np.zeros((count * block_size, len(rows[strip])), np.float32)
        padded[: rows.shape[1]] = rows[strip].T
        found = rule(padded.reshape(count, block_size, -1).swapaxes(0, 1).reshape(block_size, -1))
        codes[strip] = found.codes.astype(np.uint8).reshape(block_size, count, -1).T
        scales[strip] = found.scales.reshape(count, -1).T
        zero_points[strip] = found.zero_points.reshape(count, -1).T
    return Blocks(codes, scales, zero_points)


def packed(codes: np.ndarray, bits: int, padding: int = 0) -> np.ndarray:
    """Bytes along the last axis, each with its first code in the lowest bits. `padding` fills the last."""
    per_byte = 8 // bits
    if missing := -codes.shape[-1] % per_byte:
        codes = np.concatenate([codes, np.full((*codes.shape[:-1], missing), padding, np.uint8)], -1)
    result = codes[..., ::per_byte].copy()
    for place in range(1, per_byte):
        result |= codes[..., place::per_byte] << place * bits
    return result


def best_four_bits(columns: np.ndarray) -> Blocks:
    """The rule of `lissom quantize`. With only 16 levels it pays to clip a block's extremes.

    Several ranges are tried, each with the scale that fits its codes in the least squares, and each block
    takes its best.
    """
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
    return Blocks((np.rint(columns / scales) + zeros).clip(0, 15), scales, zeros)
