"""MatMul and Gemm."""

import numpy as np
from ml_dtypes import bfloat16

from support.cases import Case, table
from support.values import random

TYPES = [np.float16, bfloat16, np.float64, np.int32, np.int64, np.uint32, np.uint64]


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return random(*shape, dtype=np.uint8 if np.dtype(dtype).kind == "u" else np.int8, high=4).astype(dtype)


def matmul(a, b, dtype=np.float32, **options):
    a, b = whole(*a, dtype=dtype), whole(*b, dtype=dtype)
    return Case(
        "MatMul", [a, b], expected=np.asarray(a.astype(float) @ b.astype(float)).astype(dtype), **options
    )


SHAPES = [
    ([3, 4], [4, 5]),
    ([4], [4]),
    ([4], [4, 5]),
    ([3, 4], [4]),
    ([4], [2, 4, 5]),
    ([2, 3, 4], [4]),
    ([2, 3, 4], [4, 1]),
    ([2, 3, 4], [1, 1, 4, 5]),
    ([3, 4], [2, 4, 5]),
    ([2, 1, 3, 4], [3, 4, 5]),
    ([2, 3, 1, 1], [2, 3, 1, 1]),
    ([0, 4], [4]),
    ([3, 0], [0, 5]),
    ([2, 3, 0], [2, 0, 5]),
    ([0, 3, 4], [0, 4, 5]),
]

test_matmul = table(
    (matmul(a, b, dtype) for a, b in SHAPES for dtype in (np.float32, np.int64)),
    (matmul([2, 3, 4], b, dtype) for b in ([4, 5], [2, 4, 5]) for dtype in TYPES),
    matmul([70, 600], [600, 150]),
    matmul([3, 29, 70], [3, 70, 83]),
    matmul([3, 4], [4, 5], opset=7),
    Case("MatMul", [random(9, 20), random(20, 33)]),
    Case("MatMul", [[[2**40 + 1, 1]], [[2**20 + 1], [1]]], expected=np.array([[2**60 + 2**40 + 2**20 + 2]])),
    Case("MatMul", [whole(3, 4), whole(5, 6)], error="4 columns, but B has 5 rows"),
    Case("MatMul", [whole(2, 3, 4), whole(3, 4, 5)], error="broadcast"),
    Case("MatMul", [1.0, whole(1, 2)], error="rank 1 or more"),
)

# Each way to read a B that is not packed, with the remainders of its rows, terms and columns.
UNPACKED = [
    (1, 7, 64),
    (2, 9, 67),
    (5, 37, 1030),
    (12, 18, 71),
    (1, 17, 3),
    (8, 45, 9),
    (41, 19, 2),
    (29, 300, 77),
    (270, 5, 3),
    (1, 3, 4200),
]


def unpacked(rows, depth, columns, dtype, transposed):
    a, b, c = (whole(*shape, dtype=dtype) for shape in ([rows, depth], [depth, columns], [columns]))
    return Case("Gemm", [a, b.T.copy() if transposed else b, c], {"transB": transposed}, expected=a @ b + c)


test_unpacked_matrices = table(
    (unpacked(*sizes, dtype, t) for sizes in UNPACKED for dtype in (np.float32, np.float64) for t in (0, 1)),
    (matmul([m, k], [k, n], dtype) for m, k, n in UNPACKED for dtype in (np.int32, np.int64)),
    (
        matmul([2, 1, 3, 21], [3, 21, n], dtype)
        for n in (5, 70)
        for dtype in (np.float32, np.float64, np.int32)
    ),
    matmul([30, 0], [0, 70], np.float64),
    Case("Gemm", [whole(3, 20), whole(20, 81), whole(3, 81)], {"alpha": 0.5}),
    Case("Gemm", [whole(3, 0), whole(0, 65), whole(65)]),
    Case(
        "MatMul",
        [np.full((1, 17), 2**30 + 1, np.int32), np.full((17, 9), 5, np.int32)],
        expected=np.full((1, 9), 2**30 + 85, np.int32),
    ),
)

test_gemm = table(
    (
        Case(
            "Gemm",
            [whole(*[3, 4][:: -1 if a else 1]), whole(*[4, 5][:: -1 if b else 1])],
            {"transA": a, "transB": b},
        )
        for a in (0, 1)
        for b in (0, 1)
    ),
    (
        Case("Gemm", [whole(3, 4, dtype=dtype), whole(4, 5, dtype=dtype), whole(*c, dtype=dtype)], factors)
        for c in ([], [1], [5], [1, 5], [3, 1], [3, 5])
        for factors in ({}, {"alpha": 0.5, "beta": -2.0})
        for dtype in (np.float32, np.float64)
    ),
    (
        Case(
            "Gemm",
            [whole(3, 4, dtype=dtype), whole(5, 4, dtype=dtype), whole(5, dtype=dtype)],
            {"transB": 1, "alpha": alpha},
            opset=13,
        )
        for dtype in TYPES
        for alpha in (1.0, 2.0)
    ),
    Case("Gemm", [whole(3, 4), whole(4, 5), whole(5)], opset=7),
    Case("Gemm", [whole(3, 4), whole(4, 5), np.full(5, np.nan, np.float32)], {"beta": 0.0}),
    Case("Gemm", [whole(3, 0), whole(0, 5), whole(5)], {"beta": 2.0}),
    Case("Gemm", [whole(4), whole(4, 5), whole(5)], {"transA": 1}, opset=29),
    Case("Gemm", [whole(2, 4, 3), whole(4, 5), whole(2, 1, 5)], {"transA": 1}, opset=29),
    Case("Gemm", [[[2**60 + 1]], [[1]], [2]], expected=np.array([[2**60 + 3]])),
    Case("Gemm", [whole(2, 3, 4), whole(4, 5)], opset=13, error="A must have rank 2"),
    Case("Gemm", [whole(3, 4), whole(4, 5)], {"transB": 1}, error="4 columns, but B has 5 rows"),
    Case("Gemm", [whole(1, 4), whole(4, 5), whole(3, 5)], error="cannot be broadcast"),
)
