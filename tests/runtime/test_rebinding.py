"""From its third shape on, a session rebinds a plan. It must answer as a new session does, to the bit."""

import numpy as np
import pytest

import lissom
from support import assert_same, load, model, random
from support.guards import run_guarded

LENGTHS = [3, 4, 5, 6, 40, 41, 2, 1, 0, 7, 8, 300, 301, 9, 4, 5, 4, 10, 11]


def assert_history_is_harmless(graph, rewrite, feeds_for):
    session = load(graph, rewrite)
    for length in LENGTHS:
        feeds = feeds_for(length)
        assert_same(session.run(None, feeds), load(graph, rewrite).run(None, feeds), 0, 0)


def attention_layers(scales):
    """Layers with one scale share their steps."""
    layers = range(len(scales))
    pasts = ", ".join(f"float[1,2,P,8] k{i}, float[1,2,P,8] v{i}" for i in layers)
    presents = ", ".join(f"keys{i}, values{i}" for i in layers)
    nodes = " ".join(
        f"""q{i} = MatMul(x{i}, w)  a{i}, keys{i}, values{i} = com.microsoft.GroupQueryAttention
              <num_heads = 2, kv_num_heads = 2, scale = {scale}>(q{i}, x{i}, q{i}, k{i}, v{i}, last, total)
            x{i + 1} = Add(a{i}, x{i})"""
        for i, scale in enumerate(scales)
    )
    return model(
        f"""(float[1,1,16] x0, int32[1,T] mask, {pasts}) => (x{len(scales)}, {presents}) {{
          count = ReduceSum<keepdims = 0>(mask, axis)  last = Sub(count, one)
          size = Size(mask)  total = Cast<to = 6>(size)  {nodes} }}""",
        w=random(16, 16) / 4,
        axis=[1],
        one=np.int32(1),
    )


@pytest.mark.parametrize("buffered", [False, True])
def test_a_decoder(rewrite, buffered):
    scales = [0.5, 0.5, 0.25, 0.5, 0.25]

    def feeds_for(past):
        rows = 400 if buffered else past
        names = [f"{kind}{i}" for i in range(len(scales)) for kind in "kv"]
        caches = {name: random(1, 2, rows, 8, seed=seed) for seed, name in enumerate(names)}
        return caches | {"x0": random(1, 1, 16, seed=past), "mask": np.ones((1, past + 1), np.int32)}

    assert_history_is_harmless(attention_layers(scales), rewrite, feeds_for)


def test_equal_nodes_with_other_arguments(rewrite):
    graph = model(
        """(float[N,4] x, float[N,4] y) => (a, b, c, d, e, f) {
          a = Max(x, y)  b = Max(y, y)  t = Transpose(x)  c = Max(t, t)
          d = Tile(x, twice)  e = Tile(y, thrice)  f = Tile(y, twice) }""",
        twice=[2, 1],
        thrice=[3, 1],
    )
    assert_history_is_harmless(graph, rewrite, lambda n: {"x": random(n, 4), "y": random(n, 4, seed=1)})


def test_constants_that_follow_the_shape(rewrite):
    graph = model(
        """(float[N] x, float[3] fixed) => (y, z, size) {
          size = Size(x)  n = Cast<to = 1>(size)  y = Mul(fixed, n)
          steps = Range(zero, n, one)  z = Add(x, steps) }""",
        zero=0.0,
        one=1.0,
    )
    assert_history_is_harmless(graph, rewrite, lambda n: {"x": random(n), "fixed": random(3)})


def test_text_that_follows_the_shape(rewrite):
    """Lengths in a row give the same text, which must outlive the routine that made it."""
    graph = model(
        """(float[N] x, string[1] given) => (y) {
          shape = Shape(x)  tens = Div(shape, ten)  text = Cast<to = 8>(tens)  long = StringConcat(text, tail)
          y = StringConcat(long, given) }""",
        ten=[10],
        tail=np.array([" is the number of whole tens in the length of "], object),
    )
    assert_history_is_harmless(graph, rewrite, lambda n: {"x": random(n), "given": np.array(["x"], object)})


def test_tiled_images(rewrite):
    graph = model(
        """(float[1,4,H,W] x, float[1,1,1,V] row) => (y) {
          a = Conv<pads = [1, 1, 1, 1]>(x, w)  b = Mul(a, row)  c = Relu(b)  y = Conv(c, v) }""",
        w=random(32, 4, 3, 3),
        v=random(2, 32, 1, 1),
    )
    session = load(graph, rewrite)
    sizes = [
        (300, 200, 1),
        (301, 200, 1),
        (310, 220, 1),
        (310, 220, 220),
        (9, 9, 9),
        (8, 9, 9),
        (400, 200, 1),
    ]
    for height, width, row in sizes:
        feeds = {"x": random(1, 4, height, width), "row": random(1, 1, 1, row)}
        assert_same(session.run(None, feeds), load(graph, rewrite).run(None, feeds), 0, 0)
        assert ("RowTiles" in [step.op for step in load(graph, rewrite).profile(feeds)]) == (height > 9)


def test_later_segments(rewrite):
    graph = model(
        """(float[N] x, bool flag, int64[1] end) => (y, z) {
          carried = Exp(x)  above = Greater(x, zero)  found = NonZero(above)  at = Transpose(found)
          kept = GatherND(carried, at)  part = Slice(carried, start, end)  z = Concat<axis = 0>(kept, part)
          y = If(flag) <then_branch = t () => (u) { u = Neg(z) },
                         else_branch = e () => (v) { v = Abs(x) }> }""",
        zero=0.0,
        start=[0],
    )
    assert_history_is_harmless(
        graph, rewrite, lambda n: {"x": random(n, seed=n), "flag": np.array(n % 4 != 1), "end": [n // 2]}
    )


def test_a_branch_that_the_shape_decides(rewrite):
    graph = model(
        """(float[N] x) => (y) { size = Size(x)  long = Greater(size, five)
          y = If(long) <then_branch = t () => (u) { u = Neg(x) },
                         else_branch = e () => (v) { v = Abs(x) }> }""",
        five=5,
    )
    assert_history_is_harmless(graph, rewrite, lambda n: {"x": random(n)})


@pytest.mark.parametrize("excerpt", ["Slice(h, zero, four)", "Gather(h, first)", "Gather(h, zero)"])
@pytest.mark.parametrize("producer", ["Relu(x)", "MatMul(x, w)"])
@pytest.mark.parametrize("lengths", [(2, 4, 9), (2, 4, 100_000), (8, 1, 512), (3, 2, 1, 2, 4, 5)])
def test_a_result_that_was_the_whole_output_outgrows_it(rewrite, producer, excerpt, lengths):
    text = f"(float[N,8] x) => (y) {{ h = {producer}  y = {excerpt} }}"
    graph = model(text, w=random(8, 8), zero=[0], four=[4], first=0)
    session = load(graph, rewrite)
    for length in lengths:
        feeds = {"x": random(length, 8)}
        expected = load(graph, rewrite).run(None, feeds)
        assert_same(run_guarded(session, feeds, expected), expected, 0, 0)


def test_errors_and_profiles_give_the_present_shapes(rewrite):
    graph = model("(float[N] x, float[M] y, int64[1] at) => (z) { sum = Add(x, y)  z = Gather(sum, at) }")
    session = load(graph, rewrite)
    for n in (2, 3, 4):
        session.run(None, {"x": random(n), "y": random(n), "at": [0]})
    assert session.profile({"x": random(5), "y": random(5), "at": [0]})[0].shapes == "[5], [5] -> [5]"
    with pytest.raises(lissom.errors.InvalidArgument, match=r"float\[6\], int64\[1\]"):
        session.run(None, {"x": random(6), "y": random(6), "at": [6]})
    with pytest.raises(lissom.errors.InvalidArgument, match=r"float\[7\], float\[8\]"):
        session.run(None, {"x": random(7), "y": random(8), "at": [0]})
    assert_same(session.run(None, {"x": random(9), "y": random(9), "at": [8]}), [2 * random(9)[8:]])
