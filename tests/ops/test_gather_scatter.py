import numpy as np
import pytest

from support import Case, assert_model, model, ramp, random, table

I64 = np.iinfo(np.int64).max
SIZES = [np.uint8, np.float16, np.float32, np.int64, np.complex128, object]
REDUCTIONS = ["add", "mul", "max", "min", "mean"]


def indices(*shape, size):
    return random(*shape, dtype=np.int64, low=-size, high=size)


test_gather = table(
    (Case("Gather", [ramp(2, 5, dtype=dtype), [4, -5, 1]], {"axis": 1}) for dtype in SIZES),
    (
        Case("Gather", [ramp(3, 4, 5), index], {"axis": axis})
        for axis in (0, 1, -1)
        for index in (-1, [[2]], np.int32([[0, 2], [1, -3]]))
    ),
    Case("Gather", [ramp(300, 96), indices(2, 700, size=300)]),
    Case("Gather", [ramp(7, 50, 3), indices(9001, size=50)], {"axis": 1}),
    Case("Gather", [[5, 6, 7], [[-1, 0]]]),
    Case("Gather", [ramp(3, 2), ramp(0, dtype=np.int64)], expected=ramp(0, 2)),
    (Case("Gather", [ramp(3), index], error=r"index 3 .*\[-3, 2\]") for index in (3, [0, 3])),
    Case("Gather", [[1, 2, 3], [-I64 - 1, 0]], error="index -9223372036854775808"),
    Case("Gather", [ramp(0, 2), [0, 0]], error="index 0"),
)

test_gather_elements = table(
    (
        Case("GatherElements", [ramp(3, 4, 5), indices(3, 4, 5, size=3)], {"axis": axis})
        for axis in (0, 1, -1)
    ),
    Case("GatherElements", [ramp(3, 4), np.int32([[3], [0]])], {"axis": 1}, expected=[[[3.0], [4.0]]]),
    Case("GatherElements", [["a", "b"], [1, 1, 0]], expected=[["b", "b", "a"]]),
    Case("GatherElements", [ramp(90, 40), indices(90, 300, size=40)], {"axis": 1}),
    Case("GatherElements", [ramp(2, 2), [[0, 2]]], error=r"index 2 .*\[-2, 1\]"),
    Case("GatherElements", [ramp(2, 2), [[0, 0, 0]]], error="longer than the data on axis 1"),
)

test_gather_nd = table(
    (Case("GatherND", [ramp(3, 4, 5), indices(2, 6, depth, size=3)]) for depth in (1, 2, 3)),
    (Case("GatherND", [ramp(3, 4, 5), indices(3, 6, depth, size=4)], {"batch_dims": 1}) for depth in (1, 2)),
    Case("GatherND", [ramp(2, 2, dtype=object), np.int32([1, 0])], expected="2"),
    Case(
        "GatherND",
        [[1.5, 2.5], np.zeros((2, 2, 0), int)],
        {"batch_dims": 1},
        expected=[[[1.5] * 2, [2.5] * 2]],
    ),
    Case("GatherND", [ramp(2, 3), [[0, 3]]], error=r"index 3 .*\[-3, 2\]"),
    Case("GatherND", [ramp(2), [[0, 0]]], error="only 1 axes"),
    Case("GatherND", [ramp(2, 3), [[0]]], {"batch_dims": 1}, error="batch sizes"),
)

test_scatter_nd = table(
    Case("ScatterND", [["a", "c"], [[0], [0]], ["b", "x"]], {"reduction": "add"}, expected=[["abx", "c"]]),
    (Case("ScatterND", [ramp(4, 3, dtype=t), [[-1], [1]], ramp(2, 3, dtype=t)]) for t in SIZES),
    Case("ScatterND", [ramp(2, 3, 4), [[[1, -1, 0], [0, 1, 3]]], [[-1.0, -2]]]),
    Case("ScatterND", [ramp(2), ramp(0, 1, dtype=np.int64), ramp(0)], expected=ramp(2)),
    Case("ScatterND", [ramp(2), ramp(1, 0, dtype=np.int64), [[5.0, 6]]], expected=[[5.0, 6]]),
    (
        Case(
            "ScatterND",
            [random(3, 4, dtype=t), [[2], [0], [2]], random(3, 4, dtype=t, seed=1)],
            {"reduction": r},
        )
        for t in (np.float32, np.float64, np.int8, np.uint64)
        for r in REDUCTIONS
    ),
    (
        Case(
            "ScatterND",
            [random(5, 19, dtype=t), indices(9, 1, size=5), random(9, 19, dtype=t)],
            {"reduction": "add"},
        )
        for t in (np.float32, np.float64, np.uint8, np.int32, np.int64)
    ),
    (
        Case(
            "ScatterND",
            [[[np.nan, 1, 1, 1, 1]], [[0]], [[1, np.nan, 1, 1, np.nan]]],
            {"reduction": r},
            expected=[[[np.nan, np.nan, 1, 1, np.nan]]],
        )
        for r in ("max", "min")
    ),
    Case("ScatterND", [ramp(3), [[-4]], [1.0]], {"reduction": "add"}, error=r"index -4 .*\[-3, 2\]"),
    Case("ScatterND", [[I64], [[0], [0]], [I64, I64 - 1]], {"reduction": "mean"}, expected=[[I64 - 1]]),
    Case("ScatterND", [[1.0], [[0], [0]], [np.nan, 2]], {"reduction": "max"}, expected=[[np.nan]]),
    Case("ScatterND", [np.complex64([1j, 2]), [[0]], np.complex64([2 + 1j])], {"reduction": "mul"}),
    Case("ScatterND", [ramp(3), [[3]], [1.0]], error=r"index 3 .*\[-3, 2\]"),
    Case("ScatterND", [ramp(3), [[0]], [1.0, 2]], error=r"must have the shape \[1\]"),
    Case("ScatterND", [["a"], [[0]], ["b"]], {"reduction": "max"}, error="not defined for string"),
)

test_scatter_elements = table(
    (
        Case(
            "ScatterElements",
            [random(3, 4, 5), indices(2, 3, 4, size=3), ramp(2, 3, 4)],
            {"axis": a, "reduction": r},
        )
        for a in (0, 1, -1)
        for r in REDUCTIONS
    ),
    Case("ScatterElements", [ramp(2, 3), np.int32([[2], [-3]]), [[8.0], [9]]], {"axis": 1}),
    Case(
        "ScatterElements",
        [[True, False], [1, 1], [True, False]],
        {"reduction": "add"},
        expected=[[True, True]],
    ),
    Case("Scatter", [ramp(2, 2), [[1, 0]], [[8.0, 9]]], opset=9, expected=[[[0.0, 9], [8, 3]]]),
    Case("ScatterElements", [ramp(2, 3), [[2]], [[1.0]]], error=r"index 2 .*\[-2, 1\]"),
    Case("ScatterElements", [ramp(3), [0], [1.0, 2]], error="must have the shape"),
)

test_tensor_scatter = table(
    Case("TensorScatter", [ramp(2, 3, 5, 4), -ramp(2, 3, 2, 4)]),
    Case("TensorScatter", [ramp(2, 5, 4), -ramp(2, 2, 4), [3, 1]]),
    Case("TensorScatter", [ramp(2, 5), -ramp(2, 3), [4, 11]], {"axis": 1, "mode": "circular"}),
    Case("TensorScatter", [ramp(1, 5, 1), ramp(1, 2, 1), [4]], error=r"write index 4 .*\[0, 3\]"),
    Case("TensorScatter", [ramp(1, 2, 1), ramp(1, 3, 1)], error="does not fit"),
)


def test_a_scatter_may_reuse_its_input_only_when_nothing_else_needs_it():
    graph = model(
        """(float[3] x, int64[3,1] i) => (own, shared, kept) {
            a = Neg(x)      own = ScatterND(a, i, a)
            b = Add(x, x)   c = ScatterND(b, i, x)   shared = Add(c, b)
            d = Mul(x, x)   e = ScatterND<reduction = "add">(d, i, x)   kept = Neg(e)
        }"""
    )
    assert_model(graph, {"x": [1.0, 2, 3], "i": [[1], [2], [0]]})


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
@pytest.mark.parametrize("width", [7, 4])
def test_indices_that_are_expanded_along_rows(reduction, width):
    graph = model(
        f"""(float[2, 5, 3, 7] x, int32[2, 6, 1, 1] i, float[2, 6, 3, {width}] u) => (float[2, 5, 3, 7] y) {{
            s = Shape(u)  e = Expand(i, s)  y = ScatterElements<axis = 1, reduction = "{reduction}">(x, e, u)
        }}"""
    )
    picks = indices(2, 6, 1, 1, size=5).astype(np.int32)
    assert_model(graph, {"x": random(2, 5, 3, 7), "i": picks, "u": random(2, 6, 3, width)})
