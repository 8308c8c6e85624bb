"""MaxPool, AveragePool and LpPool."""

import numpy as np
from ml_dtypes import bfloat16

from support.cases import Case, table
from support.values import ramp, random

GEOMETRIES = [
    ([2, 3, 9], {"kernel_shape": [3]}),
    ([1, 20, 7, 80], {"kernel_shape": [3, 3], "strides": [2, 1], "pads": [1, 1, 1, 1]}),
    ([1, 17, 6, 7], {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [0, 1, 1, 0]}),
    ([1, 2, 7, 8], {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}),
    ([1, 2, 7, 8], {"kernel_shape": [2, 2], "dilations": [3, 2]}),
    ([1, 2, 5, 6], {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ([1, 2, 5, 6], {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "VALID"}),
    ([2, 2, 4, 3, 5], {"kernel_shape": [2, 2, 3], "strides": [1, 1, 2]}),
]


def line(*values):
    return np.array([[values]], np.float32)


test_max_pool = table(
    (
        Case("MaxPool", [random(*x, dtype=dtype)], attributes)
        for x, attributes in GEOMETRIES
        for dtype in (np.float32, np.float64)
    ),
    (
        Case("MaxPool", [random(1, 2, 4, 5, dtype=dtype)], {"kernel_shape": [2, 2], "strides": [2, 2]})
        for dtype in (np.float16, bfloat16, np.int8, np.uint8)
    ),
    Case("MaxPool", [random(1, 2, 5)], {"kernel_shape": [2]}, opset=7),
    Case(
        "MaxPool",
        [line(-1, -2, -3)],
        {"kernel_shape": [2], "auto_pad": "SAME_LOWER"},
        expected=line(-1, -1, -2),
    ),
    Case(
        "MaxPool",
        [line(1, 2, 3, 4)],
        {"kernel_shape": [2], "strides": [2], "pads": [0, 1], "ceil_mode": 1},
        expected=line(2, 4),
    ),
    Case("MaxPool", [line(1, 2)], {"kernel_shape": [3], "strides": [2], "ceil_mode": 1}, expected=line(2)),
    Case("MaxPool", [line(1, np.nan, 3, 4)], {"kernel_shape": [2]}, expected=line(np.nan, np.nan, 4)),
    Case("MaxPool", [line(1, 2)], {"kernel_shape": [2**40 + 1], "pads": [2**39] * 2}, expected=line(2, 2)),
    Case(
        "MaxPool",
        [ramp(1, 1, 2, 2, 2, 2)],
        {"kernel_shape": [2, 2, 2, 1]},
        expected=line(14, 15)[None, None, None],
    ),
    Case(
        "MaxPool",
        [line(5, 5, -np.inf, -np.inf)],
        {"kernel_shape": [2]},
        outputs=2,
        expected=[line(5, 5, -np.inf), [[[0, 1, 2]]]],
    ),
    (
        Case(
            "MaxPool",
            [ramp(2, 1, 2, 3)],
            {"kernel_shape": [2, 2], "storage_order": order},
            outputs=2,
            expected=[[[[[4.0, 5.0]]], [[[10.0, 11.0]]]], np.reshape(indices, (2, 1, 1, 2))],
        )
        for order, indices in ((0, [4, 5, 10, 11]), (1, [3, 5, 9, 11]))
    ),
    Case("MaxPool", [ramp(1, 1, 4, 4)], {"kernel_shape": [2]}, error="needs an input of rank 3"),
    Case("MaxPool", [ramp(1, 1, 4)], {"kernel_shape": [0]}, error="positive size"),
    Case("MaxPool", [ramp(1, 1, 4)], {"kernel_shape": [9]}, error="does not fit"),
)

test_average_pool = table(
    (
        Case("AveragePool", [random(*x, dtype=dtype)], {**attributes, "count_include_pad": counts})
        for x, attributes in GEOMETRIES
        for dtype in (np.float32, np.float64)
        for counts in (0, 1)
        if not (counts and "ceil_mode" in attributes)
    ),
    (
        Case("AveragePool", [ramp(1, 2, 4, 5, dtype=dtype)], {"kernel_shape": [2, 2]})
        for dtype in (np.float16, bfloat16)
    ),
    Case("AveragePool", [random(1, 2, 5)], {"kernel_shape": [2]}, opset=7),
    Case(
        "AveragePool",
        [line(3, 6, 9, 12)],
        {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1, "count_include_pad": 1},
        expected=line(3, 9, 6),
        name="padding counts, but not the overhang",
    ),
    Case(
        "AveragePool",
        [line(3, 6, 9, 12)],
        {"kernel_shape": [2], "strides": [2], "dilations": [2], "ceil_mode": 1, "count_include_pad": 1},
        expected=line(6, 4.5),
        name="the overhang of a dilated window counts",
    ),
)

test_lp_pool = table(
    (
        Case("LpPool", [random(*x)], attributes)
        for x, attributes in GEOMETRIES
        if attributes.keys() <= {"kernel_shape", "strides", "dilations"}
    ),
    (
        Case("LpPool", [random(1, 2, 5, dtype=dtype)], {"kernel_shape": [2], "p": p})
        for p in (1, 3)
        for dtype in (np.float16, np.float64)
    ),
    Case("LpPool", [line(3, -4)], {"kernel_shape": [2], "pads": [1, 1]}, opset=7, expected=line(3, 5, 4)),
    Case(
        "LpPool", [line(3, -4, 2)], {"kernel_shape": [2], "strides": [2], "ceil_mode": 1}, expected=line(5, 2)
    ),
    Case("LpPool", [line(1)], {"kernel_shape": [1], "p": 0}, error="p must be positive"),
)
