"""Sharing memory must never show: not among intermediates, and not between a session and its caller."""

import itertools

import numpy as np
import pytest

from support import assert_model, assert_same, load, model, ramp, random, reference


@pytest.mark.parametrize("decides", [False, True], ids=["one segment", "two segments"])
def test_outputs_own_their_memory(decides, rewrite):
    graph = model(
        f"""(float[2,3] x, int64[1] sizes)
            => (x, k, same, t, t, twin, flat, turned, row, spread, folded, shape) {{
          same = Identity(x)  t = Neg(x)  twin = Neg(x)  flat = Reshape(t, {"sizes" if decides else "six"})
          turned = Transpose(t)  row = Gather(t, one)  shape = Shape(x)
          spread = Expand(k, shape)  folded = Neg(k)
        }}""",
        k=ramp(3),
        six=[6],
        one=1,
    )
    session, x, k = load(graph, rewrite), ramp(2, 3), ramp(3)
    expected = [x, k, x, -x, -x, -x, -x.ravel(), -x.T, -x[1], np.array([k, k]), -k, np.array([2, 3])]
    for _ in range(3):
        fed = x.copy()
        outputs = session.run(None, {"x": fed, "sizes": [6]})
        assert_same(outputs, expected)
        assert not any(np.shares_memory(a, b) for a, b in itertools.combinations([fed, *outputs], 2))
        for output in outputs:
            assert output.flags.c_contiguous
            output[...] = 99


def test_outputs_outlive_later_runs_and_the_session(rewrite):
    graph = model(
        "(float[N] x) => (y, found, text) { y = Neg(x)  found = NonZero(x)  text = Cast<to = 8>(found) }"
    )
    session = load(graph, rewrite)
    first = session.run(None, {"x": [0.0, 1.0]})
    session.run(None, {"x": [2.0, 0.0]})
    del session
    assert_same(first, [np.float32([0, -1]), np.array([[1]]), np.array([["1"]])])


SHARING = {
    "read again": "u = Relu(t)  v = CumSum(u, zero)  y = Sub(v, t)",
    "a view is read later": "view = Transpose(t)  u = Exp(t)  v = Softmax(u)  y = Sub(v, view)",
    "with its own transpose": "view = Transpose(t)  u = Sub(t, view)  y = CumSum(u, zero)",
    "with its own row": "row = Gather(t, zero)  u = Sub(t, row)  y = CumSum(u, zero)",
    "with its reverse": "r = Slice(t, last, before, first, last)  u = Mul(t, r)  y = CumSum(u, zero)",
    "two readers": "a = Softmax(t)  b = LogSoftmax(t)  y = Sub(a, b)",
    "as input and residual": "m = MatMul(t, w)  u = Add(m, t)  y = CumSum(u, zero)",
    "its own row as scale": "row = Gather(t, zero)  u = LayerNormalization(t, row)  y = CumSum(u, zero)",
    "scattered into": "r = Slice(t, last, before, first, last)  u = ScatterND(t, order, r)  y = Sub(u, t)",
    "scattered into by itself": "u = ScatterND(t, order, t)  y = CumSum(u, zero)",
    "across a decision": "n = NonZero(x)  f = Cast<to = 1>(n)  m = ReduceMax(f)"
    "  u = Div(t, m)  y = Sub(u, t)",
    "the input": "u = Relu(x)  v = Softmax(x)  y = Sum(t, u, v, x)",
}


@pytest.mark.parametrize("size", [4, 70])
@pytest.mark.parametrize("outputs", ["y", "y, t"])
@pytest.mark.parametrize("nodes", SHARING.values(), ids=SHARING)
def test_working_in_place_spares_what_is_still_read(nodes, outputs, size):
    constants = {"zero": 0, "first": [0], "last": [-1], "before": [-99], "w": random(size, size)}
    graph = model(
        f"(float[{size},{size}] x) => ({outputs}) {{ t = Tanh(x)  {nodes} }}",
        order=np.roll(np.arange(size), 1)[:, None],
        **constants,
    )
    assert_model(graph, {"x": random(size, size, seed=1)}, atol=1e-4)


def test_a_weight_that_is_packed_can_still_be_read():
    graph = model(
        """(float[N,3] x) => (y, z, w) {
          t = MatMul(x, w)  y = Gemm<transB = 1>(t, w)  rows = Shape<end = 1>(x)  z = Gather(w, rows) }""",
        w=random(3, 3),
    )
    assert_model(graph, {"x": random(2, 3)})


def test_initializers_that_are_inputs_are_neither_folded_nor_packed(rewrite):
    graph = model(
        """(float[2,2] x, float[2,N] w, float gain, int64[R] shape) => (y, w) {
          n = Neg(w)  m = MatMul(x, w)  t = Add(m, n)  g = Mul(t, gain)  y = Reshape(g, shape) }""",
        w=ramp(2, 2),
        gain=1.0,
        shape=[-1],
    )
    session, x = load(graph, rewrite), random(2, 2)
    for given in [{}, {"w": random(2, 3)}, {"gain": np.float32(3)}, {"shape": [1, 4]}, {"shape": [4, 1]}, {}]:
        w, gain, shape = ({"w": ramp(2, 2), "gain": 1, "shape": [-1]} | given).values()
        outputs = session.run(None, {"x": x} | given)
        assert_same(outputs, [((x @ w - w) * gain).reshape(shape), w])
        outputs[1][...] = 99


def test_the_buffer_of_a_concat_lives_while_its_pieces_are_written(rewrite):
    """Only Shape reads the joined image, so nothing but the second convolution keeps its memory."""
    graph = model(
        """(float[1,4,H,W] x) => (y, size) {
          a = Conv(x, w)  kept = CumSum(x, axis)  wide = Concat<axis = 1>(kept, kept)  b = Conv(wide, v)
          joined = Concat<axis = 1>(a, b)  size = Shape(joined)  y = CumSum(kept, axis) }""",
        w=random(4, 4, 1, 1),
        v=random(4, 8, 1, 1),
        axis=3,
    )
    feeds = {"x": random(1, 4, 6, 6)}
    assert_same(load(graph, rewrite).run(None, feeds), reference(graph, feeds))
