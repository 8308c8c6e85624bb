"""Comparisons, logic, bit operations and Where."""

import ml_dtypes
import numpy as np

from support import Case, ramp, random, table

COMPARISONS = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SPECIALS = np.float32([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0])


def limits(dtype):
    """Neighbours at both ends of the range, which no float tells apart."""
    info = np.iinfo(dtype)
    return np.array([info.min, info.min + 1, 3, info.max - 1, info.max], dtype)


test_comparisons = table(
    (Case(op, [limits(dtype)[:, None], limits(dtype)]) for op in COMPARISONS for dtype in INTEGERS),
    (
        Case(op, [SPECIALS.astype(dtype)[:, None], SPECIALS.astype(dtype)])
        for op in COMPARISONS
        for dtype in [np.float16, np.float32, np.float64]
    ),
    Case("Equal", [random(300, 1, dtype=np.int32, low=0, high=257), ramp(257, dtype=np.int32)]),
    Case("Equal", [random(4, 5, dtype=bool), random(5, dtype=bool)]),
    Case("Equal", [[["a"], [""], ["ab"]], ["ab", "", "b"]]),
)

test_logic = table(
    (Case(op, [random(3, 1, 70, dtype=bool), random(4, 1, dtype=bool)]) for op in ["And", "Or", "Xor"]),
    Case("Not", [random(3, 70, dtype=bool)]),
    Case("Not", [True]),
)

test_bitwise = table(
    (
        Case(op, [limits(dtype)[:, None], random(30, dtype=dtype)])
        for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]
        for dtype in INTEGERS
    ),
    (Case("BitwiseNot", [limits(dtype)]) for dtype in INTEGERS),
)

test_bit_shift = table(
    (
        Case(
            "BitShift",
            [limits(dtype)[:, None], np.array([0, 1, 7, 8, 63, 64, -1]).astype(dtype)],
            {"direction": way},
        )
        for way in ["LEFT", "RIGHT"]
        for dtype in INTEGERS
    ),
    Case("BitShift", [[1], [1]], {"direction": "UP"}, error="direction must be"),
)

test_classification = table(
    (
        Case(op, [SPECIALS.astype(dtype)])
        for op in ["IsNaN", "IsInf"]
        for dtype in [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2]
    ),
    (
        Case("IsInf", [SPECIALS], {"detect_negative": n, "detect_positive": p})
        for n, p in [(0, 0), (0, 1), (1, 0)]
    ),
)

test_where = table(
    (
        Case("Where", [random(3, 1, 70, dtype=bool), ramp(4, 70, dtype=dtype), ramp(4, 1, dtype=dtype)])
        for dtype in [np.float32, np.float16, np.uint8, np.int64, np.complex128, bool]
    ),
    Case("Where", [[True, False], ["a", "b"], "c"], expected=[["a", "c"]]),
    Case("Where", [[True, False], [np.nan, np.nan], -np.inf]),
    Case("Where", [[True, False], ramp(3), 0.0], error="broadcast"),
)
