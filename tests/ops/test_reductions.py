"""Reductions, global pooling, ArgMax and the cumulative operators."""

import itertools

import numpy as np

from support import Case, assert_same, load, model, ramp, random, table

REDUCTIONS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"]
X = random(2, 19, 3, 5, low=0.5, high=1.5)

test_every_reduction = table(
    (Case(f"Reduce{op}", [X.astype(t), [1, -1]]) for op in REDUCTIONS for t in [np.float32, np.float64]),
    (Case(f"Reduce{op}", [X], {"axes": [2], "keepdims": 0}, opset=11) for op in REDUCTIONS),
    (Case(f"Reduce{op}", [X[0, 0]], {"noop_with_empty_axes": noop}) for op in REDUCTIONS for noop in (0, 1)),
    (Case(f"Reduce{op}", [1.5]) for op in REDUCTIONS if op != "LogSumExp"),
    # onnx.reference fails on the first of these, and widens the second's type.
    Case("ReduceLogSumExp", [1.5], expected=[1.5]),
    Case("ReduceSumSquare", [np.int32([3, -4])], expected=np.int32([25])),
    (Case(f"Reduce{op}", [ramp(2, 0, 3), [axis]]) for op in REDUCTIONS if op != "Mean" for axis in (0, 1)),
    (
        Case(f"Reduce{op}", [random(3, 4, dtype=dtype), [axis]])
        for op in ["Sum", "Max", "Min", "Prod", "L1"]
        for dtype, axis in [(np.int32, 0), (np.int64, 1), (np.uint64, 0)]
    ),
)

test_every_set_of_axes = table(
    Case("ReduceMean", [X, list(axes)], {"keepdims": count % 2})
    for count in range(1, 5)
    for axes in itertools.combinations(range(4), count)
)


def long_mean(shape, axes):
    x = random(*shape, low=1, high=2)
    return Case(
        "ReduceMean", [x, axes], expected=x.mean(tuple(axes), np.float64, keepdims=True).astype(np.float32)
    )


test_long_axes = table(
    long_mean((2, 70001), [1]),
    long_mean((40000, 3), [0]),
    long_mean((2, 300, 1100), [1]),
    long_mean((200, 2, 200), [0, 2]),
)

test_edges = table(
    (Case(op, [[[1.0, np.nan], [2.0, 3.0]], [axis]]) for op in ["ReduceMax", "ReduceMin"] for axis in (0, 1)),
    (Case(op, [random(4, 2, dtype=bool), [1]]) for op in ["ReduceMax", "ReduceMin"]),
    Case("ReduceMax", [np.int8([])], expected=np.int8([-128])),
    Case("ReduceMin", [np.uint32([])], expected=np.uint32([2**32 - 1])),
    Case("ReduceMin", [np.bool_([])], expected=[[True]]),
    (
        Case("ReduceMean", [np.zeros((2, 0), dtype), [1]], expected=np.zeros((2, 1), dtype))
        for dtype in "fdil"
    ),
    Case("ReduceSum", [3.0, [-1]], expected=[3.0]),
    Case("ReduceSum", [np.int32([2**31 - 1, 5])], expected=np.int32([2**31 - 1])),
    Case("ReduceSum", [[1.0, 2.0]], {"keepdims": 2}, expected=[3.0]),
    Case("ReduceMean", [np.int32([2**31 - 1, 2**31 - 2])], expected=np.int32([2**31 - 2])),
    Case("ReduceSum", [np.ones(5000, np.float16)], expected=np.float16([5000])),
    Case("ReduceSum", [X, np.int64([])], {"keepdims": 0}),
    Case("ReduceL2", [[3, 4]], expected=[[5]]),
    Case(
        "ReduceLogSumExp",
        [[[1000.0, 1000.0], [-np.inf, -np.inf], [np.inf, 0]], [1]],
        {"keepdims": 0},
        expected=[[1000.6931, -np.inf, np.inf]],
    ),
    Case("ReduceSum", [X, [4]], error="axis 4"),
)

test_global_pooling = table(
    (Case("GlobalAveragePool", [random(*shape)]) for shape in [(2, 24, 9), (1, 16, 7, 7), (2, 3, 2, 3, 4)]),
    (Case("GlobalMaxPool", [x], expected=x.max(2, keepdims=True)) for x in [random(2, 70, 33)]),
    (
        Case(
            "GlobalLpPool",
            [X - 1],
            {"p": p},
            expected=(abs(X - 1) ** p).sum((2, 3), keepdims=True) ** (1 / p),
        )
        for p in (1, 2, 3)
    ),
    Case("GlobalAveragePool", [ramp(3)], error="batch, channels"),
    Case("GlobalLpPool", [X], {"p": 0}, error="p must be positive"),
)

test_arg = table(
    (
        Case(
            op,
            [random(3, 9, 4, dtype=np.uint8, high=3).astype(dtype)],
            {"axis": axis, "keepdims": last, "select_last_index": last},
        )
        for op in ["ArgMax", "ArgMin"]
        for dtype, axis in [(np.float32, -1), (np.float64, 0), (np.int8, 1), (np.uint64, 1)]
        for last in (0, 1)
    ),
    Case("ArgMax", [[[1.0, np.nan, 2.0], [np.nan, 1.0, 2.0]]], {"axis": 1}, expected=[[[2], [0]]]),
    Case("ArgMin", [[1.0, np.nan, 1.0, np.nan]], {"select_last_index": 1}, expected=[[2]]),
    (Case(op, [2.5], {"axis": axis}, opset=9, expected=[0]) for op, axis in [("ArgMax", 0), ("ArgMin", -1)]),
    Case("ArgMax", [ramp(0, 2)], error="no elements"),
)


def first_best(line, op, last):
    """A NaN counts only at the start of a line."""
    if np.isnan(line[0]):
        return 0
    ties = np.flatnonzero(line == (np.nanmax if op == "ArgMax" else np.nanmin)(line))
    return ties[-1 if last else 0]


def arg_case(op, shape, dtype, last):
    x = random(*shape, dtype=np.int8, low=-20, high=21).astype(dtype)
    x[x == 0], x[x == 1], x[x == 20], x[x == -20] = np.nan, np.nan, np.inf, -np.inf
    x[0] = -np.inf if op == "ArgMax" else np.inf
    expected = np.apply_along_axis(first_best, 1, x, op, last)
    return Case(op, [x], {"axis": 1, "keepdims": 0, "select_last_index": last}, expected=expected)


# Short and long lines, innermost or not, with whole and partial vectors of each.
test_arg_of_many_lines = table(
    arg_case(op, shape, dtype, last)
    for op in ["ArgMax", "ArgMin"]
    for shape in [(37, 21), (60, 64), (60, 83), (2, 21, 37), (3, 70, 2), (19, 1)]
    for dtype in (np.float32, np.float64)
    for last in (0, 1)
)

test_cumulative = table(
    (
        Case(op, [random(2, 5, 3, dtype=dtype), np.int32(axis)], {"exclusive": exclusive, "reverse": reverse})
        for op in ["CumSum", "CumProd"]
        for dtype, axis in [(np.float32, 1), (np.float64, -1), (np.int32, 0)]
        for exclusive, reverse in itertools.product((0, 1), repeat=2)
    ),
    (
        Case(op, [random(2, length, 23, dtype=dtype), 1], {"exclusive": flag, "reverse": flag})
        for op in ["CumSum", "CumProd"]
        for dtype in (np.float32, np.float64, np.uint32, np.int64)
        for length, flag in [(1, 1), (6, 0), (6, 1)]
    ),
    Case("CumSum", [ramp(3), 1], error="axis 1"),
    Case("LogCumSumExp", [X * 100], {"axis": 1}),
    Case(
        "LogCumSumExp",
        [[-np.inf, -np.inf, 1, np.inf, np.inf, np.nan, 0]],
        expected=[[-np.inf, -np.inf, 1, np.inf, np.inf, np.nan, np.nan]],
    ),
)


def test_threads_do_not_change_a_bit():
    graph = model(
        """(float[N,M] x) => (float[?,?] a, float[?,?] b, float[?,?] c, float[?,?] d, float[?,?] e) {
            a = ReduceSum(x)  b = ReduceMean(x, zero)  c = Softmax(x)  d = Softmax<axis=0>(x)
            e = LayerNormalization(x, one) }""",
        zero=[0],
        one=[1.0],
    )
    feeds = {"x": random(1001, 1111)}
    assert_same(load(graph, threads=3).run(None, feeds), load(graph, threads=1).run(None, feeds), 0, 0)
