import itertools

import numpy as np
import pytest

from support import Case, assert_model, model, ramp, table

I32, I64 = np.iinfo(np.int32).max, np.iinfo(np.int64).max
SIZES = [np.uint8, np.float16, np.float32, np.int64, np.complex128, object]

test_slice = table(
    (Case("Slice", [ramp(4, 5, dtype=dtype), [1, 4], [3, 0], [0, 1], [1, -2]]) for dtype in SIZES),
    Case("Slice", [ramp(3, 4, 5), [1], [I64]]),
    Case("Slice", [ramp(3, 4, 5), np.int32([-3, 1]), np.int32([-1, 99]), np.int32([-1, 0])]),
    Case("Slice", [ramp(3, 4), [0, 1], [3, 4], None, [2, 2]], expected=[[[1.0, 3], [9, 11]]]),
    Case("Slice", [ramp(3, 4)], {"starts": [1], "ends": [-1], "axes": [1]}, opset=9),
    Case("Slice", [ramp(0, 4), [-1], [-I64], [0], [-1]]),
    Case("Slice", [ramp(5), [-9], [-I64], [0], [-1]], expected=[[0.0]]),
    Case("Slice", [ramp(5), [1], [I64], [0], [I64]], expected=[[1.0]]),
    Case("Slice", [ramp(5), [3], [-I64 - 1], [0], [-I64 - 1]], expected=[[3.0]]),
    (Case("Slice", [ramp(3), [-1], [end], [0], [-1]], expected=[[2.0, 1, 0]]) for end in (I32, I64)),
    (
        Case("Slice", [ramp(5, dtype=np.int64), [start], [end], [0], [step]])
        for start, end, step in itertools.product((-2, 0, 7), (-7, 1, 5), (2, -1))
    ),
    Case("Slice", [ramp(5), [0], [1], [0], [0]], error="must not be 0"),
    Case("Slice", [ramp(5), [0, 0], [1]], error="equally long"),
    Case("Slice", [ramp(5, 5), [0, 0], [1, 1], [0, -2]], error="repeat"),
    Case("Slice", [ramp(5), [0, 0], [1, 1]], error="axis 1 is out of range"),
)

test_split = table(
    Case("Split", [ramp(2, 6, 3), [1, 0, 5]], {"axis": 1}, outputs=3),
    Case("Split", [ramp(2, 7)], {"axis": -1, "num_outputs": 3}, outputs=3),
    Case("Split", [ramp(6, dtype=np.int64)], opset=13, outputs=3),
    Case("Split", [ramp(5, 2, dtype=object)], {"split": [2, 3]}, opset=11, outputs=2),
    Case("Split", [ramp(3), [1, 2]], outputs=["", "rest"], expected=[[1.0, 2]]),
    Case("Split", [ramp(3), [1, 2]], outputs=["first", ""], expected=[[0.0]]),
    Case("Split", [ramp(5)], opset=13, outputs=2, error="equal parts"),
    Case("Split", [ramp(5), [2, 2]], outputs=2, error="do not add up to 5"),
    Case("Split", [ramp(5), [6, -1]], outputs=2, error="negative"),
    Case("Split", [ramp(5)], {"num_outputs": 4}, outputs=4, error="only the last is smaller"),
)

test_concat = table(
    (Case("Concat", [ramp(2, 3, dtype=dtype), ramp(2, 1, dtype=dtype)], {"axis": 1}) for dtype in SIZES),
    (Case("Concat", [ramp(2, 3, 4, 5), -ramp(2, 3, 4, 5)], {"axis": axis}) for axis in (0, 1, 2, -1)),
    Case("Concat", [ramp(1, 24, 40, 41), ramp(1, 3, 40, 41), ramp(1, 40, 40, 41)], {"axis": 1}),
    Case("Concat", [[1, 2], [3], ramp(0, dtype=np.int64)], {"axis": 0}),
    Case("Concat", [ramp(2, 0), ramp(2, 3)], {"axis": 1}),
    Case("Concat", [ramp(0), ramp(1, 2), ramp(1, 1)], {"axis": 1}, expected=[[[0.0, 1, 0]]]),
    Case("Concat", [ramp(0, 0, 0), ramp(1, 2, 3), ramp(0, 5, 1)], {"axis": 0}, expected=ramp(1, 2, 3)),
    Case("Concat", [ramp(2, 3), ramp(3, 3)], {"axis": 1}, error="are 2 and 3"),
    Case("Concat", [ramp(2, 3), ramp(3)], {"axis": 0}, error="has rank 1, not 2"),
)


@pytest.mark.parametrize("trips", [0, 2])
def test_concat_after_a_loop(trips):
    """The sizes of the loop's result must not be taken for those of the whole."""
    graph = model("""(float[H,W] x, int64 trips) => (y, sizes) {
        seen = Loop(trips, "") <body = body (int64 i, bool go) => (bool go_on, float[] item) {
            go_on = Identity(go)  item = Identity(x) }>
        axes = Constant <value_ints = [0]> ()
        one = Unsqueeze(x, axes)
        y = Concat <axis = 0> (seen, one)
        sizes = Shape(y) }""")
    assert_model(
        graph, {"x": ramp(2, 3), "trips": trips}, [np.stack([ramp(2, 3)] * (trips + 1)), [trips + 1, 2, 3]]
    )


@pytest.mark.parametrize("shape", [(2, 3, 4), (5, 1, 6)])
def test_sizes_flow_through_lists(shape):
    graph = model(
        """(float[A,B,C] x) => (y) {
            s = Shape(x)
            head, tail = Split(s, parts)
            reversed = Slice(tail, last, before_first, first, last)
            batch = Gather(head, first)
            ones = ConstantOfShape<value = int64[1] {1}>(one)
            target = Concat<axis = 0>(reversed, ones, batch)
            y = Reshape(x, target)
        }""",
        parts=[1, 2],
        first=[0],
        last=[-1],
        before_first=[-9],
        one=[1],
    )
    x = ramp(*shape)
    assert_model(graph, {"x": x}, x.reshape(shape[2], shape[1], 1, shape[0]))
