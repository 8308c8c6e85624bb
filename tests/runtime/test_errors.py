"""After fusion an error still names the node of the model, and the session stays usable."""

import numpy as np
import pytest

import lissom
from support import assert_same, load, model, random, reference

# The nodes, the fused operator, good shapes, and for each set of bad shapes the node at fault.
GRAPHS = {
    "product": (
        "[product] m = MatMul(a, matrix)  [residual] r = Add(m, b)  [activation] y = Relu(r)",
        "FusedMatMul",
        [(2, 3), (2, 3)],
        {((2, 4), (2, 3)): "'product' (MatMul)", ((2, 3), (5, 3)): "'residual' (Add)"},
    ),
    "convolution": (
        "[filter] m = Conv(a, filters)  [residual] r = Add(m, b)  [activation] y = Relu(r)",
        "FusedConv",
        [(1, 2, 5), (1, 4, 3)],
        {((1, 3, 5), (1, 4, 3)): "'filter' (Conv)", ((1, 2, 5), (1, 4, 2)): "'residual' (Add)"},
    ),
    "region": (
        "[first] m = Mul(a, row)  [second] r = Sub(m, b)  [third] y = Tanh(r)",
        "Elementwise",
        [(2, 3), (2, 1)],
        {((2, 4), (2, 1)): "'first' (Mul)", ((2, 3), (4, 3)): "'second' (Sub)"},
    ),
    "attention": (
        "[scores] s = MatMul(a, b)  [masked] m = Add(s, row)  [weights] p = Softmax(m)"
        "  [mixed] y = MatMul(p, a)",
        "FusedAttention",
        [(3, 2), (2, 3)],
        {
            ((3, 2), (4, 3)): "'scores' (MatMul)",
            ((4, 2), (2, 4)): "'masked' (Add)",
            ((4, 2), (2, 3)): "'mixed' (MatMul)",
        },
    ),
    "normalisation": (
        "[square] s = Pow(a, two)  [mean] m = ReduceMean(s, last)  [safe] e = Add(m, two)  [root] r = Sqrt(e)"
        "  [divide] n = Div(a, r)  [scale] y = Mul(n, row)",
        "RMSNormalization",
        [(2, 3), (1,)],
        {((2, 4), (1,)): "'scale' (Mul)"},
    ),
}


@pytest.mark.parametrize(("nodes", "fused", "good", "faults"), GRAPHS.values(), ids=GRAPHS)
def test_a_fused_node_blames_its_part(nodes, fused, good, faults):
    a, b = (",".join("?" * len(shape)) for shape in good)
    constants = {
        "matrix": random(3, 3),
        "filters": random(4, 2, 3),
        "row": random(3),
        "two": 2.0,
        "last": [-1],
    }
    graph = model(f"(float[{a}] a, float[{b}] b) => (y) {{ {nodes} }}", **constants)
    session, feeds = load(graph), {"a": random(*good[0]), "b": random(*good[1], seed=1)}
    assert session.operators() == [fused]
    for shapes, culprit in faults.items():
        with pytest.raises(lissom.Error) as caught:
            session.run(None, {"a": random(*shapes[0]), "b": random(*shapes[1])})
        assert f"node {culprit} with inputs float[" in caught.value.reason
        assert_same(session.run(None, feeds), reference(graph, feeds))


def test_a_fault_in_a_later_segment_names_its_node(rewrite):
    graph = model(
        "(float[N] x) => (y) { found = NonZero(x)  [pick] y = Gather(table, found) }", table=[5.0, 6.0]
    )
    session = load(graph, rewrite)
    with pytest.raises(lissom.Error, match=r"node 'pick' \(Gather\).*index 2"):
        session.run(None, {"x": [0.0, 0.0, 1.0]})
    assert_same(session.run(None, {"x": [0.0, 1.0, 0.0]}), [np.float32([[6]])])


def test_a_node_without_a_name_is_called_after_its_result(rewrite):
    graph = model("(float[N] x) => (y) { total = Add(x, row)  y = Relu(total) }", row=random(3))
    with pytest.raises(lissom.Error, match=r"node 'total' \(Add\)"):
        load(graph, rewrite).run(None, {"x": random(2)})
