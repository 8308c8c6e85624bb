"""Shapes that change between runs, or that only the data decides."""

import numpy as np
import pytest

import lissom
from support import assert_same, load, model, ramp, random

POSITIVES = "above = Greater(x, zero)  found = NonZero(above)  at = Transpose(found)  kept = GatherND(x, at)"


def test_data_decides_shapes_anew_in_each_run(rewrite):
    graph = model(
        f"""(float[6] x) => (y, count, total) {{
          {POSITIVES}  count = Size(kept)  total = ReduceSum<keepdims = 0>(kept)
          column = Unsqueeze(kept, last)  y = Mul(column, kept) }}""",
        zero=0.0,
        last=[-1],
    )
    session = load(graph, rewrite)
    for x in [*(random(6, seed=seed) for seed in range(12)), -ramp(6), ramp(6) + 1, -ramp(6)]:
        kept = x[x > 0]
        assert_same(session.run(None, {"x": x}), [np.outer(kept, kept), np.array(len(kept)), kept.sum()])


def test_the_values_of_an_input_decide_shapes(rewrite):
    graph = model(
        """(float[12] x, int64[N] shape, int64[1] end) => (y, z) {
          y = Reshape(x, shape)  part = Slice(y, zero, end)  z = Mul(part, part) }""",
        zero=[0],
    )
    session = load(graph, rewrite)
    for shape, end in [([3, 4], 2), ([4, 3], 2), ([4, 3], 0), ([2, 2, 3], 1), ([12], 5), ([3, 4], 2)]:
        y = ramp(12).reshape(shape)
        assert_same(session.run(None, {"x": ramp(12), "shape": shape, "end": [end]}), [y, y[:end] ** 2])


def test_a_plan_keeps_no_view_of_the_input_that_decided_it(rewrite):
    graph = model("(int64[2] shape) => (y, z) { y = ConstantOfShape(shape)  z = Add(shape, shape) }")
    session, first = load(graph, rewrite), np.array([2, 3])
    session.run(None, {"shape": first})
    first[:] = 0
    assert_same(session.run(None, {"shape": [2, 3]}), [np.zeros((2, 3), np.float32), np.array([4, 6])])


def test_names_and_annotations_prove_nothing(rewrite):
    graph = model(
        """(float[N,2] a, float[N,2] b) => (float[N,2] y, int64[2] sizes) <float[1,2] t> {
          t = Add(a, b)  sizes = Shape(t)  y = Expand(a, sizes) }"""
    )
    outputs = load(graph, rewrite).run(None, {"a": ramp(1, 2), "b": ramp(3, 2)})
    assert_same(outputs, [np.tile(ramp(1, 2), (3, 1)), np.array([3, 2])])


def test_an_input_of_any_rank(rewrite):
    session = load(model("(float[] x) => (y) { s = Sigmoid(x)  t = Mul(x, s)  y = Transpose(t) }"), rewrite)
    for shape in [(), (3,), (1, 3), (3, 1), (2, 0), (2, 3, 4), ()]:
        x = random(*shape)
        assert_same(session.run(None, {"x": x}), [np.float32(x / (1 + np.exp(-x))).T])


def test_values_survive_when_the_arena_grows_in_mid_run(rewrite):
    """`early`, a view of it and some strings are all alive while later segments ask for more memory."""
    graph = model(
        f"""(float[N] x, string[2] words) => (y, z, text) {{
          early = Neg(x)  backward = Slice(early, last, before, first, last)
          pair = Concat<axis = 0>(words, words)
          {POSITIVES}  column = Unsqueeze(kept, last)  table = Sub(column, kept)
          again = NonZero(table)  wide = Cast<to = 1>(again)  total = ReduceMax<keepdims = 0>(wide)
          y = Add(backward, total)  z = ReduceSum<keepdims = 0>(table, first)
          text = Concat<axis = 0>(pair, words)
        }}""",
        zero=0.0,
        first=[0],
        last=[-1],
        before=[-9999],
    )
    session, words = load(graph, rewrite), np.array(["a long enough word to be on the heap", "b"], object)
    for count in (2, 40, 2, 300, 40, 2):
        x = ramp(400) - (399 - count)
        kept = x[x > 0]
        expected = [count - 1 - x[::-1], (kept[:, None] - kept).sum(0), np.tile(words, 3)]
        assert_same(session.run(None, {"x": x, "words": words}), expected)


@pytest.mark.parametrize("by_data", [False, True])
def test_the_plans_of_ever_new_shapes_stay_bounded(by_data):
    """Each plan keeps a table of 128 KB that follows from the shape."""
    graph = model(
        f"""(float[N] x) => (y) {{
          {POSITIVES if by_data else "kept = Identity(x)"}
          count = Size(kept)  end = Add(count, many)  steps = Range(count, end, one)
          table = Cast<to = 1>(steps)  largest = ReduceMax(kept)  sums = Add(table, largest)
          y = ReduceMin<keepdims = 0>(sums) }}""",
        zero=0.0,
        many=32000,
        one=1,
    )
    start = lissom.allocated_bytes()
    session = load(graph)
    for count in [*range(1, 300), 1, 150]:
        x = ramp(300) - (299 - count) if by_data else ramp(count) + 1
        assert session.run(None, {"x": x})[0] == 2 * count
        assert lissom.allocated_bytes() - start < 6 << 20
    session.trim()
    assert lissom.allocated_bytes() - start < 64 << 10


def test_a_size_beyond_all_memory_is_an_error(rewrite):
    graph = model("(float[1] x, int64[2] sizes) => (y) { t = Expand(x, sizes)  y = CumSum(t, axis) }", axis=0)
    session = load(graph, rewrite)
    for sizes in ([2**24, 2**24], [2**31, 2**31], [2**62, 2**62]):
        with pytest.raises((lissom.Error, MemoryError)):
            session.run(None, {"x": [1.0], "sizes": sizes})
    assert_same(session.run(None, {"x": [1.0], "sizes": [2, 1]}), [np.float32([[1], [2]])])
