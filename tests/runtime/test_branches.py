"""If, as exporters use it: decided by shapes, by inputs or by computed values."""

import itertools

import numpy as np
import pytest

import lissom
from support import assert_same, load, model, ramp, random


def branch(name, condition, then_nodes, else_nodes):
    """The nodes of each branch give NAME_a and NAME_b."""
    return f"""{name} = If({condition})<
        then_branch = yes() => ({name}_a) {{ {then_nodes} }},
        else_branch = no() => ({name}_b) {{ {else_nodes} }}>"""


def test_nested_branches_follow_shapes_inputs_and_values(rewrite):
    by_value = branch("v", "positive", "v_a = Add(x, doubled)", "v_b = Transpose(doubled)")
    by_input = branch(
        "u",
        "flag",
        f"sum = ReduceSum<keepdims = 0>(doubled)  positive = Greater(sum, zero)  {by_value}  u_a = Neg(v)",
        "u_b = Identity(x)",
    )
    by_shape = branch("t", "one_row", "t_a = Squeeze(doubled, first)", f"{by_input}  t_b = Identity(u)")
    graph = model(
        f"""(float[N,M] x, bool flag) => (y, doubled) {{
          doubled = Add(x, x)  rows = Shape<end = 1>(x)  one_row = Equal(rows, one)
          {by_shape}  y = Mul(t, ten) }}""",
        zero=0.0,
        one=1,
        first=[0],
        ten=10.0,
    )
    session = load(graph, rewrite)
    for _, rows, flag, sign in itertools.product(range(2), (1, 2, 3), (True, False), (1, -1)):
        x = sign * (ramp(rows, 3) + 1)
        expected = 2 * x[0] if rows == 1 else x if not flag else -3 * x if sign > 0 else -2 * x.T
        assert_same(session.run(None, {"x": x, "flag": np.array(flag)}), [10 * expected, 2 * x])


FAULTS = {
    "shape": "y_a = Reshape(x, five)",
    "broadcast": "t = Add(x, w)  y_a = Relu(t)",
    "rank": "y_a = Transpose<perm = [2, 1, 0]>(x)",
    "folded index": "y_a = Gather(w, five)",
    "index": "y_a = Gather(x, five)",
    "fused product": "t = MatMul(x, w)  u = Add(t, half)  y_a = Relu(u)",
    "convolution": "t = Conv(x, w)  y_a = Relu(t)",
    "groups": "t = Conv<group = 3>(x, filters)  y_a = Relu(t)",
    "transposed groups": "t = ConvTranspose<group = 0>(x, filters)  y_a = Add(t, half)",
    "fused norm": "t = LayerNormalization<axis = 7>(x, w)  y_a = Add(t, w)",
}


@pytest.mark.parametrize("dims", ["2,3", "N,M", ""])
@pytest.mark.parametrize("nodes", FAULTS.values(), ids=FAULTS)
def test_a_branch_fails_only_when_taken(nodes, dims, rewrite):
    text = f"(float[{dims}] x, bool flag) => (y) {{ {branch('y', 'flag', nodes, 'y_b = Neg(x)')} }}"
    session = load(model(text, five=[5], half=0.5, w=random(4, 4), filters=random(4, 2, 1)), rewrite)
    for _ in range(2):
        assert_same(session.run(None, {"x": ramp(2, 3), "flag": np.array(False)}), [-ramp(2, 3)])
        with pytest.raises(lissom.Error, match="node '"):
            session.run(None, {"x": ramp(2, 3), "flag": np.array(True)})


def test_a_branch_may_hand_back_what_it_did_not_compute(rewrite):
    graph = model(
        """(float[N] x, bool flag) => (a, b, c) {
          t = Neg(x)
          a, b, c = If(flag)<
            then_branch = yes() => (p, q, r) { p = Identity(x)  q = Identity(t)  r = Identity(k) },
            else_branch = no() => (own, twice, twice) <float[1] own = {7}> { twice = Add(t, t) }>
        }""",
        k=[5.0],
    )
    session, x = load(graph, rewrite), ramp(3)
    for flag in (True, False, True):
        expected = [x, -x, np.float32([5])] if flag else [np.float32([7]), -2 * x, -2 * x]
        assert_same(session.run(None, {"x": x, "flag": np.array(flag)}), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "nodes",
    [
        "s = Pow(t, two)  m = ReduceMean<axes = [-1]>(s)  e = Add(m, half)  r = Sqrt(e)  y = Div(t, r)",
        "c = ReduceMean<axes = [-1]>(t)  d = Sub(t, c)  s = Pow(d, two)  m = ReduceMean<axes = [-1]>(s)"
        "  e = Add(m, half)  r = Sqrt(e)  n = Div(d, r)  y = Mul(n, two)",
        "s = Sigmoid(t)  y = Mul(t, s)",
        "s = MatMul(t, t)  p = Softmax(s)  y = MatMul(p, t)",
    ],
)
def test_fusions_keep_a_type_that_only_the_run_knows(nodes, dtype):
    """The branches differ in type, so nothing after them is known at load."""
    hidden = branch("t", "flag", "t_a = Identity(x)", "t_b = Shape(x)")
    name = {np.float16: "float16", np.float32: "float", np.float64: "double"}[dtype]
    graph = model(
        f"({name}[3,3] x, bool flag) => (y) {{ {hidden}  {nodes} }}", 17, two=dtype(2), half=dtype(0.5)
    )
    feeds = {"x": random(3, 3, dtype=dtype), "flag": np.array(True)}
    assert_same(load(graph).run(None, feeds), load(graph, rewrite=False).run(None, feeds))


def test_a_long_chain_of_decisions(rewrite):
    steps = [
        f"c{i} = Less(v{i}, limit) "
        + branch(f"v{i + 1}", f"c{i}", f"v{i + 1}_a = Add(v{i}, three)", f"v{i + 1}_b = Sub(v{i}, limit)")
        for i in range(300)
    ]
    session = load(model(f"(int64 v0) => (v300) {{ {' '.join(steps)} }}", limit=7, three=3), rewrite)
    for start in (0, 1, 50, 0, 2, 3, 4, 5, 6, 1):
        value = start
        for _ in steps:
            value += 3 if value < 7 else -7
        assert session.run(None, {"v0": np.array(start)})[0] == value
