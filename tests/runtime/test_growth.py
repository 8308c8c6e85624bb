"""Loops and long chains neither copy nor keep more than they need. Bytes and steps are counted, not time."""

import numpy as np
import onnx
import pytest

import lissom
from support import Seq, assert_model, assert_same, load, model, ramp, random


def limited(graph, limit):
    options = lissom.SessionOptions()
    options.memory_limit = limit
    return lissom.InferenceSession(graph.SerializeToString(), options)


@pytest.mark.parametrize("declared, scanned", [("[]", ""), ("[]", ", float[64] row"), ("[N,64]", ", row")])
def test_a_loop_does_not_copy_what_it_hands_on_unchanged(declared, scanned):
    graph = model(f"""(int64 n, float[64] x, float[N,64] table) => (y) {{
      same, y = Loop(n, , table, x) <body = b (int64 i, bool c, float{declared} t, float[] a)
        => (d, u, e{scanned}) {{
        d = Identity(c)  u = Identity(t)  row = Gather(t, i)  e = Add(a, row) }}> }}""")
    x, table = random(64), random(16000, 64)
    y = limited(graph, table.nbytes // 4).run(None, {"n": np.array(5), "x": x, "table": table})
    assert_same(y, [x + table[:5].sum(0)], atol=1e-6)


def test_a_carried_weight_is_packed_and_shared(tmp_path):
    weights = random(512, 512)
    graph = model(
        """(int64 n, float[1,512] x) => (y) {
          y, same = Loop(n, , x, w) <body = b (int64 i, bool c, float[] a, float[] t) => (c, e, t) {
            turned = Transpose(t)  e = MatMul(a, turned) }> }""",
        w=weights,
    )
    onnx.save(graph, tmp_path / "model.onnx")
    x, before = random(1, 512), lissom.allocated_bytes()
    sessions = [lissom.InferenceSession(tmp_path / "model.onnx") for _ in range(4)]
    for session in sessions:
        assert_same(session.run(None, {"n": np.array(1), "x": x}), [x @ weights.T], atol=1e-4)
    assert round((lissom.allocated_bytes() - before) / weights.nbytes) == 2  # as captured, and packed


@pytest.mark.parametrize("trips", [0, 1, 2, 3])
def test_unchanged_values_among_swapped_nested_and_scanned_ones(trips):
    graph = model("""(int64 n, float[2] x, float[2] z, float[2] k) => (first, p, q, last, sum, rows) {
      first, p, q, last, sum, rows = Loop(n, , k, x, z, z, x) <body = b
        (int64 i, bool c, float[2] k1, float[2] a, float[2] b, float[2] z1, float[2] s)
        => (c, k2, b, a, z1, s2, float[2] k1) {
        k2, s1 = Loop(n, , k1, s) <body = inner (int64 j, bool e, float[2] k3, float[2] t) => (e, k3, u) {
          u = Add(t, k3) }>
        s2 = Sub(s1, z1) }> }""")
    x, z, k = ramp(2), ramp(2) + 5, ramp(2) + 10
    swapped = [z, x] if trips % 2 else [x, z]
    expected = [k, *swapped, z, x + trips * (trips * k - z), np.tile(k, (trips, 1))]
    assert_model(graph, {"n": np.array(trips), "x": x, "z": z, "k": k}, expected)


def test_independent_filters_split_a_plan_once_for_each_depth():
    count = 12
    nodes = " ".join(
        f"g{i} = Greater(x, t{i})  k{i} = Compress(x, g{i})  n{i} = Neg(k{i})  u{i} = Unique(n{i})"
        f"  y{i} = Mul(u{i}, t{i})"
        for i in range(count)
    )
    bounds = {f"t{i}": np.float32(i / count) for i in range(count)}
    session = load(
        model(f"(float[N] x) => ({','.join(f'y{i}' for i in range(count))}) {{ {nodes} }}", **bounds)
    )
    groups = [["Greater", "Compress"], ["Neg", "Unique"], ["Mul"]]
    assert session.operators() == [name for group in groups for name in group * count]
    for seed in range(5):
        x = random(20, seed=seed)
        assert_same(session.run(None, {"x": x}), [np.unique(-x[x > t]) * t for t in bounds.values()])


def test_a_sequence_is_freed_after_its_last_reader():
    nodes = " ".join(
        f"more{i} = SequenceInsert(s{i}, t)  n{i} = SequenceLength(more{i})"
        f"  s{i + 1} = SequenceErase(more{i}, first)"
        for i in range(40)
    )
    graph = model(f"(float[N] x) => (s40, n39) {{ t = Neg(x)  s0 = SequenceConstruct(t)  {nodes} }}", first=0)
    x = random(50_000)
    assert_same(limited(graph, 8 * x.nbytes).run(None, {"x": x}), [Seq([-x]), np.array(2)])


def test_a_sequence_lives_while_an_output_or_an_alias_needs_it(rewrite):
    graph = model("""(string[2] x) => (one, alias, text, item) {
      one = SequenceConstruct(x)  two = SequenceInsert(one, x)  alias = Identity(two)
      three = SequenceInsert(two, x)  count = SequenceLength(three)  four = SequenceInsert(three, x, count)
      taken = SequenceAt(four, count)  joined = ConcatFromSequence<axis = 0>(four)
      text = Concat<axis = 0>(joined, x)  item = Concat<axis = 0>(taken, x) }""")
    x = np.array(["a long enough word to be on the heap", "b"], object)
    expected = [Seq([x]), Seq([x, x]), np.tile(x, 5), np.tile(x, 2)]
    assert_same(load(graph, rewrite).run(None, {"x": x}), expected)
