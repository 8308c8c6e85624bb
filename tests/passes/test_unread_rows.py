"""Where only a few rows of a result are read, the nodes before it compute no others."""

import numpy as np
import onnxruntime
import pytest

import lissom
from support import assert_same, load, model, random

WIDTH = 8
CONSTANTS = {
    "w": random(WIDTH, WIDTH), "w2": random(WIDTH, WIDTH, seed=1), "wide": random(WIDTH, 2 * WIDTH),
    "g": random(WIDTH), "b": random(WIDTH, seed=1), "table": random(6, WIDTH),
    "codes": random(WIDTH, WIDTH, dtype=np.int8), "step": np.float32(0.25),
    "nibbles": random(WIDTH, 1, 8, dtype=np.uint8, high=256), "scales": random(WIDTH, 1),
    "experts": random(3, WIDTH, WIDTH), "gate": random(WIDTH, 3), "flat": [-1, 3],
    "stack": random(6, WIDTH, WIDTH), "cube": random(2, 6, WIDTH),
    "zero": 0, "last": -1, "four": 4, "pair": [[-1], [1]], "l0": [0], "l1": [1], "l2": [2], "back": [-2],
    "end": [2**63 - 1], "heads": [0, 0, 2, 4], "joined": [0, 0, WIDTH], "mixed": [0, -1, 4],
}  # fmt: skip
FIRST = "y = Gather<axis=1>(h, zero)"
NBITS = "com.microsoft.MatMulNBits<K=8, N=8, bits=4, block_size=16>"


def build(nodes, inputs="float[B,S,8] x", outputs="y", **constants):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    words = set(nodes.replace(",", " ").replace("(", " ").replace(")", " ").split())
    used = {name: value for name, value in (CONSTANTS | constants).items() if name in words}
    return model(f"{header} g ({inputs}) => ({outputs}) {{ {nodes} }}", **used)


def check(graph, operators, *shapes):
    """The operators' order shows where the rows are selected. Each run has a shape for each input."""
    session = load(graph)
    assert session.operators() == operators.split()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    peer = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    for run in shapes or ([(2, 6, WIDTH)], [(1, 1, WIDTH)], [(3, 2, WIDTH)], [(1, 40, WIDTH)]):
        feeds = {info.name: random(*run[i], seed=i) for i, info in enumerate(graph.graph.input)}
        assert_same(session.run(None, feeds), peer.run(None, feeds), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("selection, operator", [
    (FIRST, "Gather"),
    ("y = Gather<axis=-2>(h, last)", "Gather"),
    ("y = Gather<axis=0>(h, l0)", "Gather"),
    ("y = Slice(h, back, end, l1)", "Slice"),
    ("y = Slice(h, l1, l2, l1, l2)", "Slice"),
    ("y = Slice(h, l0, l1)", "Slice"),
])  # fmt: skip
def test_a_feed_forward_layer_keeps_its_fusions(selection, operator):
    nodes = f"""n = LayerNormalization(x, g, b)  m = MatMul(n, w)  a = Add(m, b)  r = Relu(a)
        p = MatMul(r, w2)  s = Add(p, n)  h = LayerNormalization(s, g)  {selection}"""
    expected = f"{operator} LayerNormalization FusedMatMul FusedMatMul LayerNormalization {operator}"
    check(build(nodes), expected)


def test_several_indices_and_several_axes():
    fixed, shapes = "float[2,6,8] x", [(2, 6, WIDTH)]
    check(build("h = MatMul(x, w) y = Gather<axis=1>(h, pair)", fixed), "Gather MatMul Gather", shapes)
    bounds = {"starts": [0, -4, 1], "ends": [9, 5, 7], "steps": [1, 2, 3], "axes": [0, -2, 2]}
    graph = build("h = MatMul(x, w) y = Slice(h, starts, ends, axes, steps)", fixed, **bounds)
    check(graph, "Slice MatMul Slice", shapes)


def test_the_last_token_of_a_language_model():
    skip = "com.microsoft.SkipSimplifiedLayerNormalization"
    nodes = f"""o = {NBITS}(x, nibbles, scales)  n, , , s = {skip}(x, o, g)
        u = MatMul(n, wide)  gates, ups = Split<axis=-1, num_outputs=2>(u)  m = Mul(gates, ups)
        d = {NBITS}(m, nibbles, scales)  h = {skip}(s, d, g)  y = Gather<axis=1>(h, last)"""
    skip = skip.rpartition(".")[2]
    check(build(nodes), f"Gather MatMulNBits Gather {skip} MatMul Split Mul MatMulNBits {skip} Gather")


def test_experts_get_the_routes_of_their_tokens():
    nodes = f"""l = MatMul(x, gate)  r = Reshape(l, flat)
        h = com.microsoft.MoE<k=2, activation_type="silu">(x, r, experts, , experts)  {FIRST}"""
    check(build(nodes), "MatMul Reshape Gather Shape Concat Reshape Gather Reshape MoE Gather")


def test_attention_computes_only_the_selected_queries():
    nodes = f"""p = MatMul(x, w)  ph = Reshape(p, heads)  q = Transpose<perm=[0,2,1,3]>(ph)
        xh = Reshape(x, heads)  k = Transpose<perm=[0,2,3,1]>(xh)  v = Transpose<perm=[0,2,1,3]>(xh)
        s = MatMul(q, k)  t = Add(s, mask)  e = Softmax(t)  c = MatMul(e, v)
        ct = Transpose<perm=[0,2,1,3]>(c)  h = Reshape(ct, joined)  {FIRST}"""
    rest = "MatMul Reshape Transpose Reshape Transpose Transpose"
    graph = build(nodes, "float[B,S,8] x, float[B,1,1,S] mask")
    runs = [[(2, 5, 8), (2, 1, 1, 5)], [(1, 7, 8), (3, 1, 1, 1)]]
    check(graph, f"Gather {rest} FusedAttention Transpose Reshape Gather", *runs)
    graph = build(nodes, "float[2,5,8] x, float[5,5] mask")
    check(graph, f"Gather {rest} Gather FusedAttention Transpose Reshape Gather", [(2, 5, 8), (5, 5)])
    graph = build(nodes, "float[B,S,8] x, float[S,S] mask")
    check(graph, f"{rest} FusedAttention Transpose Reshape Gather", [(2, 5, 8), (5, 5)])


def test_dynamic_quantisation_takes_its_range_from_all_rows():
    nodes = f"""q, s, z = DynamicQuantizeLinear(x)  m = MatMulInteger(q, codes, z)  f = Cast<to=1>(m)
        k = Mul(s, step)  h = Mul(f, k)  {FIRST}"""
    check(build(nodes), "DynamicQuantizeLinear Gather FusedMatMulInteger Gather")
    fused = f"h = com.microsoft.DynamicQuantizeMatMul(x, codes, step) {FIRST}"
    check(build(fused), "DynamicQuantizeMatMul Gather")


@pytest.mark.parametrize("nodes, operators", [
    ("h = Softmax<axis=1>(m)", "MatMul Softmax Gather"),
    ("h = LayerNormalization<axis=1>(m, table)", "MatMul LayerNormalization Gather"),
    ("h = CumSum(m, last)", "MatMul CumSum Gather"),
    ("a = ReduceMean(m, l1) h = Sub(m, a)", "MatMul ReduceMean Sub Gather"),
    ("a = ReduceMean(m, l2) h = Sub(m, a)", "Gather MatMul ReduceMean Sub Gather"),
    ("h = Reshape(m, mixed)", "MatMul Reshape Gather"),
    ("h = Transpose<perm=[0,2,1]>(m)", "MatMul Transpose Gather"),
    ("t = Transpose<perm=[1,0,2]>(m) p = MatMul(t, stack) h = Transpose<perm=[1,0,2]>(p)",
     "MatMul Transpose MatMul Transpose Gather"),
    ("h = Add(m, cube)", "FusedMatMul Gather"),  # its fallback holds the whole table
    ("h = Max(m, table)", "Gather MatMul Gather Max Gather"),
    ("a = Gather<axis=1>(m, l1) h = Max(m, a)", "MatMul Gather Max Gather"),
])  # fmt: skip
def test_near_misses(nodes, operators):
    check(build(f"m = MatMul(x, w) {nodes} {FIRST}", "float[2,6,8] x"), operators, [(2, 6, WIDTH)])


def test_rows_that_others_read_are_computed():
    nodes = f"m = MatMul(x, w) h = MatMul(m, w2) {FIRST}"
    check(build(nodes, outputs="y, h"), "MatMul MatMul Gather")
    check(build(nodes, outputs="y, m"), "MatMul Gather MatMul Gather")


def test_selecting_most_rows_or_columns_changes_nothing():
    check(build("h = MatMul(x, w) y = Slice(h, l1, end, l1)"), "MatMul Slice")
    check(build("h = MatMul(x, w) y = Gather<axis=2>(h, zero)"), "MatMul Gather")


def test_parameters_of_each_row_and_transposed_factors():
    nodes = "q = Cast<to=3>(x) h = MatMulInteger(q, codes, points) y = Gather(h, four)"
    session = load(build(nodes, "float[6,8] x", points=np.arange(6, dtype=np.int8)))
    x = random(6, WIDTH, low=-9, high=9)
    assert_same(session.run(None, {"x": x}), [(x[4].astype(np.int32) - 4) @ CONSTANTS["codes"]])
    check(build("h = Gemm<transA=1>(x, w) y = Gather(h, four)", "float[8,8] x"), "Gemm Gather", [(8, 8)])


def test_what_is_invalid_in_other_rows_is_still_refused():
    def refuses(graph, message, **feeds):
        with pytest.raises(lissom.Error, match=message):
            load(graph).run(None, feeds)

    refuses(build("h = MatMul(x, w) y = Gather<axis=1>(h, four)"), "'y'.*index 4", x=random(1, 3, 8))
    graph = build(f"m = MatMul(x, w) h = Max(m, z) {FIRST}", "float[B,S,8] x, float[B,S,8] z")
    refuses(graph, "broadcast", x=random(1, 3, 8), z=random(1, 4, 8))
    graph = build(f"f = Cast<to=1>(x) h = MatMul(f, w) {FIRST}", "string[1,2,8] x")
    refuses(graph, "word", x=np.array([[["1"] * 8, ["word"] * 8]], object))
