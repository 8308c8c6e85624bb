"""MaxPool, AveragePool and LpPool."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from support.cases import Case, table
from support.models import assert_model, model
from support.oracles import OrtCase, contrib, run_onnxruntime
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


# Few channels, which are pooled with vectors along their lines.
test_pools_of_planes = table(
    (
        OrtCase(op, [random(*x)], attributes | extra)
        for x, attributes in [
            ([2, 1, 45], {"kernel_shape": [5], "pads": [2, 1]}),
            ([1, 3, 6, 37], {"kernel_shape": [3, 7], "pads": [1, 3, 2, 3]}),
            ([2, 2, 7, 70], {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}),
            ([1, 5, 7, 50], {"kernel_shape": [2, 2], "strides": [1, 5], "dilations": [3, 2]}),
            ([1, 2, 4, 5, 19], {"kernel_shape": [2, 3, 2], "strides": [2, 1, 1], "pads": [1, 1, 0, 0, 1, 1]}),
        ]
        for op, extra in [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
    ),
    Case(
        "MaxPool",
        [line(0, np.nan, 2, -np.inf, -np.inf, *range(7))],
        {"kernel_shape": [2]},
        expected=line(np.nan, np.nan, 2, -np.inf, *range(7)),
    ),
)

test_indices_in_large_windows = table(
    OrtCase(
        "MaxPool",
        [random(2, 2, 9, 11, dtype=np.int8).astype(np.float32)],
        {"kernel_shape": [5, 6], "pads": [2, 1, 0, 3], "storage_order": order},
        outputs=2,
    )
    for order in (0, 1)
)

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

POOLS = ["MaxPool", "AveragePool", "LpPool"]
BEYOND_THE_INPUT = [
    ([1, 3, 1, 6], {"kernel_shape": [2, 2], "strides": [2, 2]}),
    ([2, 20, 2, 1], {"kernel_shape": [3, 3], "strides": [3, 2], "pads": [0, 1, 0, 0]}),
    ([1, 2, 2], {"kernel_shape": [3], "strides": [2], "auto_pad": "VALID"}),
    ([1, 2, 2], {"kernel_shape": [5], "strides": [2]}),  # too far beyond: no position
]


def quantized_average(shape, attributes, channels_last):
    x, coding = random(*shape, dtype=np.uint8, low=0, high=20) * 9, [np.float32(1), np.uint8(0)]
    inputs = [np.moveaxis(x, 1, -1) if channels_last else x, *coding, *coding]
    return contrib("QLinearAveragePool", inputs, attributes | {"channels_last": channels_last})


test_a_window_larger_than_its_input = table(
    (OrtCase(op, [random(*x)], attributes) for op in POOLS for x, attributes in BEYOND_THE_INPUT),
    (OrtCase("MaxPool", [random(*x, dtype=np.int8)], attributes) for x, attributes in BEYOND_THE_INPUT),
    (OrtCase("MaxPool", [random(*x)], attributes, outputs=2) for x, attributes in BEYOND_THE_INPUT),
    (
        OrtCase("AveragePool", [random(*x)], attributes | {"count_include_pad": 1}, opset)
        for x, attributes in BEYOND_THE_INPUT
        for opset in (11, 19)
    ),
    (
        quantized_average(x, attributes | {"count_include_pad": counts}, channels_last)
        for x, attributes in BEYOND_THE_INPUT[:3]
        for counts in (0, 1)
        for channels_last in (0, 1)
    ),
)


@pytest.mark.parametrize("rows", ["1", "rows"])
def test_one_row_outlasts_a_pool_of_two(rows):
    graph = model(f"""(float[1, 3, {rows}, 6] x) => (y) {{
        pooled = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)
        y = GlobalAveragePool(pooled)
    }}""")
    x = random(1, 3, 1, 6)
    assert_model(graph, {"x": x}, [x.reshape(1, 3, 1, 3, 2).max(-1).mean(-1, keepdims=True)])


ROUNDED_UP = {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "VALID", "ceil_mode": 1}
IN_THE_GAP = {"kernel_shape": [2, 1], "dilations": [2, 1], "pads": [1, 0, 1, 0]}

test_odd_geometries_are_onnxruntime_s = table(
    (OrtCase(op, [random(1, 2, 5, 6)], ROUNDED_UP) for op in POOLS),
    quantized_average([1, 2, 5, 6], ROUNDED_UP | {"count_include_pad": 1}, 1),
    (
        OrtCase(op, [random(1, 2, 10)], {"kernel_shape": [2], "strides": [5], "auto_pad": pad})
        for op in POOLS[1:]
        for pad in ("SAME_UPPER", "SAME_LOWER")
    ),
    (OrtCase(op, [random(1, 2, 1, 3)], IN_THE_GAP) for op in POOLS),
    OrtCase("MaxPool", [random(1, 2, 1, 3)], IN_THE_GAP, outputs=2),
)


@pytest.mark.parametrize("pads", [0, 1])
def test_an_average_of_codes_does_not_count_the_overhang(pads):
    graph = model(
        f"""(uint8[1, 2, 6, 6] x) => (y) {{
            real = DequantizeLinear(x, scale, zero)
            mean = AveragePool<kernel_shape=[3, 3], strides=[2, 2], pads={[pads] * 4}, ceil_mode=1,
                               count_include_pad=1>(real)
            y = QuantizeLinear(mean, step, zero)
        }}""",
        opset=21,
        scale=0.37,
        step=0.29,
        zero=np.uint8(3),
    )
    graph.ir_version = 10
    feeds = {"x": random(1, 2, 6, 6, dtype=np.uint8, low=0, high=200)}
    assert_model(graph, feeds, run_onnxruntime(graph, feeds))
