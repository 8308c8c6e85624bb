"""This machine's limits, measured: the roofs of the roofline model."""

import functools
from dataclasses import dataclass

import numpy as np

from lissom import _engine
from lissom.session import InferenceSession
from lissom.workbench import models

_SIZES = [16 << 10 << 2 * step for step in range(8)]  # 16 KB to 256 MB


@dataclass(frozen=True)
class Bandwidth:
    block_bytes: int
    bytes_per_second: float


@dataclass(frozen=True)
class Peaks:
    flops: float
    """A second, from a loop of f32 multiply-adds in registers."""
    integer_operations: float
    """A second, from the engine's own product of bytes on matrices that fit the caches."""
    bandwidths: list[Bandwidth]
    """Of reading blocks of growing size, from the L1 cache to main memory."""

    def bandwidth(self, size: float) -> float:
        """For data of this size, between those of the blocks around it."""
        sizes = np.log([level.block_bytes for level in self.bandwidths])
        speeds = np.log([level.bytes_per_second for level in self.bandwidths])
        return float(np.exp(np.interp(np.log(max(size, 1)), sizes, speeds)))


@functools.cache
def measure(threads: int) -> Peaks:
    """Takes a third of a second."""
    speeds = [_engine.measure_bandwidth(threads, size) for size in _SIZES]
    # A smaller block is never slower, except through a disturbance.
    bandwidths = [Bandwidth(size, max(speeds[i:])) for i, size in enumerate(_SIZES)]
    return Peaks(_engine.measure_peak_flops(threads), _integer_operations(threads), bandwidths)


def _integer_operations(threads: int) -> float:
    rows, depth, columns = 192 * threads, 1024, 256
    session = InferenceSession(_integer_product(depth, columns), models.options(threads))
    values = {"a": np.ones((rows, depth), np.uint8)}
    return (
        2 * rows * depth * columns / min(sum(s.seconds for s in session.profile(values)) for _ in range(40))
    )


def _integer_product(depth: int, columns: int) -> bytes:
    """The model y = MatMulInteger(a, b), spelt by field numbers so that profiling needs no extra package."""
    uint8, int8 = 2, 3
    node = _message((1, b"a"), (1, b"b"), (2, b"y"), (4, b"MatMulInteger"))
    weights = _message((1, depth), (1, columns), (2, int8), (8, b"b"), (9, b"\1" * depth * columns))
    a = _message((1, b"a"), (2, _message((1, _message((1, uint8))))))
    graph = _message((1, node), (5, weights), (11, a), (12, _message((1, b"y"))))
    return _message((1, 8), (7, graph), (8, _message((2, 13))))


def _message(*fields: tuple[int, int | bytes]) -> bytes:
    def varint(number: int) -> bytes:
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    return b"".join(
        varint(key << 3) + varint(value)
        if isinstance(value, int)
        else varint(key << 3 | 2) + varint(len(value)) + value
        for key, value in fields
    )
