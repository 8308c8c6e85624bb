"""Operators that only rename, view or measure their input, and Constant, NonZero and If."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from support import Case, Seq, assert_model, model, ramp, random, table

NONE = np.zeros(0, np.int64)
TYPES = [bool, np.int8, np.float16, np.float64, np.complex128, ml_dtypes.int4, object]

test_reshape = table(
    [
        Case("Reshape", [ramp(2, 3, 4), shape], opset=opset)
        for shape in ([24], [4, 6], [6, 4], [0, -1], [-1, 0, 2, 2], [1, 2, 1, 12, 1], [2, 3, 4], [0, 0, 0])
        for opset in (7, 21)
    ],
    [Case("Reshape", [ramp(2, 3, dtype=dtype), [3, 2]]) for dtype in TYPES],
    Case("Reshape", [ramp(1, 1), NONE], expected=0.0),
    Case("Reshape", [5.0, [1, -1]], expected=[[[5.0]]]),
    Case("Reshape", [ramp(0, 3), [-1, 6]], expected=ramp(0, 6)),
    Case("Reshape", [ramp(0, 3), [0, 7]], expected=ramp(0, 7)),
    Case("Reshape", [ramp(0, 3), [3, 0]], {"allowzero": 1}, expected=ramp(3, 0)),
    Case("Reshape", [ramp(0, 3), [3, 0]], error="do not fill"),
    Case("Reshape", [ramp(0, 3), [0, -1]], {"allowzero": 1}, expected=np.zeros((0, 3), np.float32)),
    Case("Reshape", [ramp(2, 3), [4, -1]], error="do not fill"),
    Case("Reshape", [ramp(2, 3), [-1, -1]], error="one -1"),
    Case("Reshape", [ramp(2, 3), [-2, -3]], error="negative"),
    Case("Reshape", [ramp(6), [6, 0]], error="copies an axis"),
    Case("Reshape", [ramp(6), [[2, 3]]], error="rank 1"),
    Case("Reshape", [ramp(0), [2**40, 2**40]], error="overflow|too large"),
    Case("Reshape", [ramp(1), [1] * 65], error="rank 65"),
)

test_flatten = table(
    [Case("Flatten", [ramp(2, 3, 4)], {"axis": axis}) for axis in range(-3, 4)],
    Case("Flatten", [ramp(2, 3, 4)], opset=7),
    Case("Flatten", [5.0], {"axis": 0}, expected=[[[5.0]]]),
    Case("Flatten", [ramp(0, 3, 2)], expected=ramp(0, 6)),
    Case("Flatten", [ramp(2, 0, 2)], expected=ramp(2, 0)),
    [Case("Flatten", [ramp(2, 3)], {"axis": axis}, error="out of range") for axis in (3, -3)],
)

test_squeeze = table(
    Case("Squeeze", [ramp(1, 2, 1, 3)]),
    Case("Squeeze", [ramp(1, 2, 1, 3)], opset=7),
    Case("Squeeze", [ramp(1, 2, 1, 3), [-2]]),
    Case("Squeeze", [ramp(1, 2, 1, 3)], {"axes": [2, 0]}, 11, expected=ramp(2, 3)),
    Case("Squeeze", [ramp(1, 1)], expected=0.0),
    Case("Squeeze", [ramp(1, 0, 1)], expected=ramp(0)),
    Case("Squeeze", [ramp(1, 2), [0, -2]], expected=ramp(2)),
    Case("Squeeze", [ramp(1, 2), [1]], error="size 2, not 1"),
    Case("Squeeze", [ramp(1, 2), [2]], error="out of range"),
)

test_unsqueeze = table(
    [Case("Unsqueeze", [ramp(2, 3), axes]) for axes in ([0], [-1], [3, 0], [1, -2, 4])],
    Case("Unsqueeze", [ramp(2, 3)], {"axes": [3, 0]}, 7, expected=ramp(1, 2, 3, 1)),
    Case("Unsqueeze", [5.0, [0, 1]], expected=[[[5.0]]]),
    Case("Unsqueeze", [ramp(2), 0], expected=ramp(1, 2)),
    Case("Unsqueeze", [ramp(2), NONE], expected=ramp(2)),
    Case("Unsqueeze", [ramp(2), [0, -3]], error="repeat"),
    Case("Unsqueeze", [ramp(2), [2]], error="out of range"),
    Case("Unsqueeze", [ramp(2)], opset=11, error="'axes' is missing"),
)

test_transpose = table(
    [
        Case("Transpose", [ramp(2, 3, 4)], {"perm": perm})
        for perm in ([0, 1, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1])
    ],
    [
        Case("Transpose", [ramp(*shape)], opset=7)
        for shape in ((), (3,), (2, 0, 3), (37, 70), (2, 1, 3, 2, 1, 2, 3))
    ],
    [Case("Transpose", [ramp(2, 3, dtype=dtype)]) for dtype in TYPES],
    Case("Transpose", [ramp(2, 3)], {"perm": [0]}, error="must list all 2 axes"),
    Case("Transpose", [ramp(2, 3)], {"perm": [1, 1]}, error="repeat"),
    Case("Transpose", [ramp(2, 3)], {"perm": [0, 2]}, error="out of range"),
)

test_shape_and_size = table(
    [
        Case(op, [ramp(*shape)], opset=7)
        for op in ("Shape", "Size")
        for shape in ((), (0,), (2, 0, 3), (2, 3, 4))
    ],
    [
        Case("Shape", [ramp(2, 3, 4)], bounds, expected=np.array(expected, np.int64))
        for bounds, expected in [
            ({"start": 1}, [3, 4]),
            ({"end": -1}, [2, 3]),
            ({"start": -9, "end": 9}, [2, 3, 4]),
            ({"start": 2, "end": 1}, []),
            ({"end": 0}, []),
        ]
    ],
    Case("Size", [ramp(2, 3, dtype=object)], expected=6),
    Case("Shape", [Seq([ramp(2)])], error="cannot be of type sequence"),
)

test_non_zero = table(
    [Case("NonZero", [random(3, 4, 2, dtype=dtype, low=0, high=2)]) for dtype in (bool, np.uint8, np.int64)],
    Case("NonZero", [[0.0, -0.0, np.nan, 1e-42, 0.25]], expected=[[[2, 3, 4]]]),
    Case("NonZero", [np.array([0, 1e-300])], expected=[[[1]]]),
    Case("NonZero", [[0, 2**32]], expected=[[[1]]]),
    Case("NonZero", [np.array([0, 1j, 1], np.complex64)], expected=[[[1, 2]]]),
    Case("NonZero", [["", "a", "0"]], expected=[[[1, 2]]]),
    Case("NonZero", [np.zeros((2, 3), np.float32)], opset=9, expected=np.zeros((2, 0), np.int64)),
    Case("NonZero", [ramp(0, 3)], expected=np.zeros((2, 0), np.int64)),
    Case("NonZero", [2.0], expected=np.zeros((1, 1), np.int64)),
    Case("NonZero", [0.0], expected=np.zeros((1, 0), np.int64)),
)

test_identity = table(
    [Case("Identity", [ramp(2, 3, dtype=dtype)]) for dtype in TYPES],
    Case("Identity", [ramp(0, 2)], opset=7),
    Case("Identity", [Seq([ramp(2), ramp(1, 3)])], expected=[Seq([ramp(2), ramp(1, 3)])]),
    Case("Identity", [Seq()], expected=[Seq()]),
)

test_constant = table(
    [
        Case("Constant", [], {"value": ramp(2, 3, dtype=dtype)}, expected=ramp(2, 3, dtype=dtype))
        for dtype in TYPES
    ],
    Case("Constant", [], {"value": ramp(0, 2)}, 7, expected=ramp(0, 2)),
    Case("Constant", [], {"value_int": 2**40}, expected=2**40),
    Case("Constant", [], {"value_ints": [1, -2]}, expected=[[1, -2]]),
    Case("Constant", [], {"value_ints": []}, expected=NONE),
    Case("Constant", [], {"value_float": 1.5}, expected=1.5),
    Case("Constant", [], {"value_floats": [1.5, 2.0]}, expected=[[1.5, 2.0]]),
    Case("Constant", [], {"value_string": "é"}, expected="é"),
    Case("Constant", [], {"value_strings": ["a", ""]}, expected=[["a", ""]]),
    Case("Constant", error="no value"),
    Case("Constant", [], {"value_int": 1, "value_float": 2.0}, expected=1),
)


def branches(then_text, else_text):
    return {
        "then_branch": onnx.parser.parse_graph(f"yes {then_text}"),
        "else_branch": onnx.parser.parse_graph(f"no {else_text}"),
    }


LIST, NUMBER = (
    "() => (a) { a = Constant<value_ints = [1, 2]>() }",
    "() => (b) { b = Constant<value_int = 3>() }",
)

test_if = table(
    Case("If", [True], branches(LIST, NUMBER), 12, expected=[[1, 2]]),
    Case("If", [[False]], branches(LIST, NUMBER), expected=3),
    Case("If", [[[True]]], branches(LIST, NUMBER), expected=[[1, 2]]),
    Case("If", [[True, True]], branches(LIST, NUMBER), error="one element"),
    Case("If", [np.zeros(0, bool)], branches(LIST, NUMBER), error="one element"),
    Case("If", [1], branches(LIST, NUMBER), error="cannot be of type int64"),
    Case("If", [True], branches(LIST, NUMBER), outputs=2, error="has 1 outputs, but the node has 2"),
    Case("If", [True], branches(LIST, "(float z) => (b) { b = Neg(z) }"), error="cannot have inputs"),
)


@pytest.mark.parametrize("shape", [[24], [4, 6], [2, 2, 6], [4, 3, 2, 1], [2, 2, 3, 2]])
@pytest.mark.parametrize(
    "view",
    [
        "Transpose(x)",
        "Transpose<perm = [2, 0, 1]>(x)",
        "Slice(x, last, before, zero, last)",
        "Expand(row, sizes)",
    ],
)
def test_reshaping_a_view(view, shape):
    constants = {"last": [-1], "before": [-9], "zero": [0], "sizes": [2, 3, 4], "shape": shape}
    graph = model(
        f"(float[2,3,4] x, float[4] row) => (y) {{ v = {view}  y = Reshape(v, shape) }}", **constants
    )
    assert_model(graph, {"x": ramp(2, 3, 4), "row": ramp(4)})
