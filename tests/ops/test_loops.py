import threading

import numpy as np
import pytest
from onnx.parser import parse_graph

import lissom
from support import Case, Seq, assert_model, load, model, ramp, table


def body(text):
    return {"body": parse_graph("body " + text)}


SUM = body(
    """(int64 i, bool c, float[] s) => (bool d, float[] t, float[2] y) {
    d = Identity(c)  t = Add(s, s)  y = Neg(s) }"""
)
UNTIL_TWO = body("""(int64 i, bool c) => (bool d, int64 y) {
    two = Constant<value_int=2>()  d = Less(i, two)  y = Identity(i) }""")
GROW = body("(int64 i, bool c, float[] s) => (bool c, float[] t) { t = Concat<axis=0>(s, s) }")
GROWING_OUTPUT = body(
    "(int64 i, bool c, float[] s) => (bool c, float[] t, float[] s) { t = Concat<axis=0>(s, s) }"
)
RETYPE = body("(int64 i, bool c, float[] s) => (bool c, int64[] t) { t = Cast<to=7>(s) }")
TEXT = body("(int64 i, bool c, string[] s) => (bool c, string[] t, string[] s) { t = Cast<to=8>(i) }")
APPEND = body("(int64 i, bool c, seq(int64[]) s) => (bool c, seq(int64[]) t) { t = SequenceInsert(s, i) }")
LIST_COUNTER = body("(int64[1] i, bool[1] c) => (bool[1] c, int64[1] i) {}")
SWAP = body("(int64 i, bool c, float[] a, float[] b) => (bool c, float[] b, float[] a) {}")
NO_ROWS = np.zeros((0, 2), np.float32)

test_loop = table(
    [
        Case(
            "Loop",
            [2, True, [1.0, 2.0]],
            SUM,
            opset,
            outputs=2,
            expected=[[4.0, 8.0], [[-1.0, -2.0], [-2.0, -4.0]]],
        )
        for opset in (7, 11, 16, None)
    ],
    [
        Case("Loop", [trips, condition, [1.0, 2.0]], SUM, outputs=2, expected=[[1.0, 2.0], NO_ROWS])
        for trips, condition in [(0, True), (-3, None), (5, False), (None, False)]
    ],
    Case("Loop", [2, True, [1.0, 2.0]], SUM, outputs=["", "y"], expected=[[[-1.0, -2.0], [-2.0, -4.0]]]),
    Case("Loop", [9, True], UNTIL_TWO, expected=[[0, 1, 2]]),
    Case("Loop", [None, True], UNTIL_TWO, expected=[[0, 1, 2]]),
    Case("Loop", [None, None], UNTIL_TWO, expected=[[0, 1, 2]]),
    Case("Loop", [5, None], UNTIL_TWO, expected=[[0, 1, 2]], name="break without a condition input"),
    Case("Loop", [2, True, [7.0]], GROW, expected=[[7.0] * 4]),
    Case("Loop", [3, True, "a"], TEXT, outputs=2, expected=["2", ["a", "0", "1"]]),
    Case("Loop", [3, True, Seq(dtype=np.int64)], APPEND, expected=[Seq([0, 1, 2])]),
    Case("Loop", [[2], [True]], LIST_COUNTER, expected=[[[0], [1]]]),
    Case("Loop", [3, True, [1.0], [2.0, 3.0]], SWAP, outputs=2, expected=[[2.0, 3.0], [1.0]]),
    Case("Loop", [2, True, [7.0]], GROWING_OUTPUT, outputs=2, error=r"changes from float\[1\] to float\[2\]"),
    Case("Loop", [2, True, [7.0]], RETYPE, error="changes its type"),
    Case("Loop", [[1, 2], True], UNTIL_TWO, error="trip count must be one"),
    Case("Loop", [1, True], SUM, error="body has 3 inputs"),
    Case("Loop", [1, True], UNTIL_TWO, outputs=2, error="body has 2 outputs"),
)

RUNNING = body("(float[] s, float[] x) => (float[] t, float[] y) { t = Add(s, x)  y = Identity(t) }") | {
    "num_scan_inputs": 1
}
COPY = body("(string[] x) => (string[] x) {}") | {"num_scan_inputs": 1}
PAIRS = body("(float[] a, float[] b) => (float[] y) { y = Sub(a, b) }") | {"num_scan_inputs": 2}
X = ramp(3, 2)
ZEROS = np.zeros(2, np.float32)
BATCH = ramp(2, 3, 2)

test_scan = table(
    [
        Case("Scan", [ZEROS, X], RUNNING, opset, outputs=2, expected=[X.sum(0), X.cumsum(0)])
        for opset in (9, 11, None)
    ],
    Case(
        "Scan",
        [ZEROS, X.T],
        RUNNING | {"scan_input_axes": [-1], "scan_output_axes": [1]},
        outputs=2,
        expected=[X.sum(0), X.cumsum(0).T],
    ),
    Case(
        "Scan",
        [ZEROS, X],
        RUNNING | {"scan_input_directions": [1], "scan_output_directions": [1]},
        outputs=2,
        expected=[X.sum(0), X[::-1].cumsum(0)[::-1]],
    ),
    Case("Scan", [X, X], PAIRS | {"scan_input_directions": [0, 1]}, expected=X - X[::-1]),
    Case(
        "Scan",
        [ramp(2, 3, dtype=object)],
        COPY | {"scan_input_axes": [1]},
        expected=ramp(2, 3, dtype=object).T,
    ),
    Case("Scan", [ZEROS, NO_ROWS], RUNNING, outputs=["state"], expected=ZEROS),
    Case(
        "Scan",
        [None, np.zeros((2, 2), np.float32), BATCH],
        RUNNING,
        8,
        outputs=2,
        expected=[BATCH.sum(1), BATCH.cumsum(1)],
    ),
    Case(
        "Scan",
        [[0, 2], np.zeros((2, 2), np.float32), BATCH],
        RUNNING | {"directions": [1]},
        8,
        outputs=2,
        expected=[[[0.0, 0], [14, 16]], [[[0.0, 0]] * 3, [[8, 9], [14, 16], [0, 0]]]],
    ),
    Case("Scan", [[1, 4], np.zeros((2, 2), np.float32), BATCH], RUNNING, 8, outputs=2, error="length 4"),
    Case("Scan", [X, X[:2]], PAIRS, error="lengths of the scan inputs"),
    Case("Scan", [X, X], PAIRS | {"scan_input_axes": [0]}, error="only 1 entries"),
    Case("Scan", [X, X], PAIRS | {"scan_input_axes": [0, 2]}, error="axis 2"),
    Case("Scan", [X], PAIRS, error="num_scan_inputs is 2"),
    Case("Scan", [1.0, ramp(3, 1)], RUNNING, outputs=2, expected=[[4.0], [[1.0], [2], [4]]]),
    Case("Scan", [[0.0], X], RUNNING, outputs=2, error="state 0 changes"),
)

ADD = body("(float[] a, float[] b) => (float[] y, int64[] n) { y = Add(a, b)  n = Shape(a) }")

test_sequence_map = table(
    Case(
        "SequenceMap",
        [Seq([[1.0], [2.0, 3.0]]), 10.0],
        ADD,
        outputs=2,
        expected=[Seq([[11.0], [12.0, 13.0]]), Seq([[1], [2]])],
    ),
    Case("SequenceMap", [Seq([[1.0], [2.0]]), Seq([3.0, 4.0])], ADD, expected=[Seq([[4.0], [6.0]])]),
    Case("SequenceMap", [Seq(), 1.0], ADD, expected=[Seq()]),
    Case("SequenceMap", [Seq([1.0]), Seq()], ADD, error="lengths 1 and 0"),
)


def test_scan_of_nothing_has_the_shape_of_its_items():
    graph = model("""(float[2] s, float[N,2] x) => (float[] t, float[] y) {
        t, y = Scan<num_scan_inputs=1,
                    body=b (float[] p, float[] q) => (float[] r, float[] r) { r = Add(p, q) }>(s, x)
    }""")
    assert_model(graph, {"s": ZEROS, "x": NO_ROWS}, [ZEROS, NO_ROWS])


@pytest.mark.parametrize(("declared", "shape"), [("", (0,)), ("float[K]", (0, 0)), ("float[2]", (0, 2))])
def test_a_loop_of_no_trips_shapes_its_scan_outputs_by_what_the_body_declares(declared, shape):
    graph = model(f"""(int64 n, float[N] x) => (y) {{
        t, y = Loop<body=b (int64 i, bool c, {declared} s) => (c, s, u) {{ u = Neg(s) }}>(n, "", x)
    }}""")
    assert_model(graph, {"n": 0, "x": ZEROS}, np.zeros(shape, np.float32))
    assert_model(graph, {"n": 1, "x": ramp(3)}, -ramp(1, 3))


def test_nested_loops_read_outer_values_and_steer_shapes():
    graph = model("""(int64 n, float[N,M] x) => (float[] y) {
        rows = Transpose(x)
        zero = Constant<value_float=0.0>()
        y = Loop<body=outer (int64 i, bool c, float[] s) => (bool c, float[] t) {
            row = Gather(rows, i)
            t = Loop<body=inner (int64 j, bool d, float[] u) => (bool d, float[] v) {
                first = Constant<value_ints=[0]>()
                end = Unsqueeze(j, first)
                head = Slice(row, first, end)
                sum = ReduceSum<keepdims=0>(head)
                v = Add(u, sum)
            }>(i, c, s)
        }>(n, "", zero)
    }""")
    for x in (ramp(3, 4), ramp(5, 6)):
        trips = x.shape[1]
        assert_model(
            graph,
            {"n": trips, "x": x},
            np.float32(sum(x[:j, i].sum() for i in range(trips) for j in range(i))),
        )


def test_an_endless_loop_can_be_cancelled():
    session = load(
        model("""(bool c, float x) => (float y) {
        y = Loop<body=b (int64 i, bool d, float s) => (bool d, float t) { t = Neg(s) }>("", c, x)
    }""")
    )
    options = lissom.RunOptions()
    threading.Timer(0.02, lambda: setattr(options, "terminate", True)).start()
    with pytest.raises(lissom.Error, match="cancelled"):
        session.run(None, {"c": np.array(True), "x": np.array(1, np.float32)}, options)
