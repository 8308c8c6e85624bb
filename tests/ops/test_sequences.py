import numpy as np
import pytest

import lissom
from support import Case, Seq, assert_model, model, ramp, run, table

A, B, C = ramp(2), ramp(3) + 5, ramp(1, 2)
TEXT = ramp(2, 3, dtype=object)

test_editing = table(
    Case("SequenceEmpty", [], {"dtype": 7}, expected=[Seq()]),
    Case("SequenceConstruct", [A, ramp(2, 3)], expected=[Seq([A, ramp(2, 3)])]),
    Case("SequenceConstruct", [TEXT], expected=[Seq([TEXT])]),
    Case("SequenceConstruct", [A, [1]], error="of type int64"),
    Case("SequenceLength", [Seq([A, B])], expected=2),
    Case("SequenceLength", [Seq()], expected=0),
    Case("SequenceLength", [A], error="cannot be of type float"),
    [Case("SequenceAt", [Seq([A, B, C]), np.int32(i)], expected=[A, B, C][i]) for i in (-3, -1, 0, 2)],
    [Case("SequenceAt", [Seq([A, B]), i], error=f"position {i} is out of range") for i in (-3, 2)],
    Case("SequenceAt", [Seq([TEXT]), 0], expected=TEXT),
    Case("SequenceAt", [Seq([A]), [0, 0]], error="one number"),
    Case("SequenceInsert", [Seq(), A], expected=[Seq([A])]),
    Case("SequenceInsert", [Seq([A, B]), C, -1], expected=[Seq([A, C, B])]),
    Case("SequenceInsert", [Seq([A, B]), C, 2], expected=[Seq([A, B, C])]),
    Case("SequenceInsert", [Seq([A]), C, 2], error="position 2"),
    Case("SequenceInsert", [Seq([A]), [1]], error="cannot join"),
    Case("SequenceErase", [Seq([A, B, C])], expected=[Seq([A, B])]),
    Case("SequenceErase", [Seq([A, B, C]), -3], expected=[Seq([B, C])]),
    Case("SequenceErase", [Seq()], error="sequence of 0"),
)

X = ramp(2, 5, 3)

test_split_and_concat = table(
    Case("SplitToSequence", [X], expected=[Seq([X[:1], X[1:]])]),
    Case("SplitToSequence", [X], {"axis": -1, "keepdims": 0}, expected=[Seq(X.transpose(2, 0, 1))]),
    Case("SplitToSequence", [X, 2], {"axis": 1, "keepdims": 0}, expected=[Seq(np.split(X, [2, 4], 1))]),
    Case("SplitToSequence", [X, [4, 0, 1]], {"axis": 1}, expected=[Seq(np.split(X, [4, 4], 1))]),
    Case("SplitToSequence", [TEXT], {"axis": 1}, expected=[Seq(np.split(TEXT, 3, 1))]),
    Case("SplitToSequence", [ramp(0, 2)], expected=[Seq()]),
    Case("SplitToSequence", [X, 1], {"keepdims": 0}, expected=[Seq(X)]),
    Case("SplitToSequence", [X, 0], error="must be positive"),
    Case("SplitToSequence", [X, [1, 2]], error="do not add up"),
    Case("SplitToSequence", [X, ramp(0, dtype=np.int64)], error="do not add up"),
    Case("SplitToSequence", [X, [3, -1]], error="size -1"),
    Case(
        "ConcatFromSequence", [Seq([X, X[:, :0], X[:, :2]])], {"axis": -2}, expected=np.hstack([X, X[:, :2]])
    ),
    [
        Case(
            "ConcatFromSequence",
            [Seq([X, -X])],
            {"axis": axis, "new_axis": 1},
            expected=np.stack([X, -X], axis),
        )
        for axis in (-4, -1, 1, 3)
    ],
    Case("ConcatFromSequence", [Seq([TEXT, TEXT])], {"axis": 1}, expected=np.hstack([TEXT, TEXT])),
    Case("ConcatFromSequence", [Seq()], {"axis": 0}, error="empty"),
    Case("ConcatFromSequence", [Seq([A, C])], {"axis": 0}, error="has rank"),
    Case("ConcatFromSequence", [Seq([A, B])], {"axis": 0, "new_axis": 1}, error="off the joined axis"),
)

test_optional = table(
    Case("Optional", [X], expected=X),
    Case("Optional", [Seq([A])], expected=[Seq([A])]),
    Case("Optional", [], expected=[None]),
    Case("OptionalGetElement", [X], expected=X),
    Case("OptionalHasElement", [Seq()], expected=True),
    Case("OptionalHasElement", [None], expected=False),
)


@pytest.mark.parametrize(("given", "expected"), [(A, -A), (None, [9.0])])
def test_an_optional_picks_a_branch(given, expected):
    graph = model("""(optional(float[N]) x) => (float[] y) {
        has = OptionalHasElement(x)
        y = If<then_branch=a () => (float[] t) { v = OptionalGetElement(x)  t = Neg(v) },
               else_branch=b () => (float[] e) { e = Constant<value_floats=[9.0]>() }>(has)
    }""")
    assert_model(graph, {"x": given}, [expected])


def test_an_empty_optional_has_no_element():
    with pytest.raises(lissom.Error, match="no value"):
        run(model("(optional(float[N]) x) => (float[] y) { y = OptionalGetElement(x) }"), {"x": None})


def test_items_outlive_the_memory_that_they_came_from():
    graph = model("""(float[N] x) => (seq(float[]) s, float[] y) {
        a = Neg(x)  one = SequenceConstruct(a)  b = Add(a, a)  s = SequenceInsert(one, b)
        joined = ConcatFromSequence<axis=0>(s)  y = Abs(joined)
    }""")
    assert_model(graph, {"x": B}, [Seq([-B, -2 * B]), np.hstack([B, 2 * B])])
