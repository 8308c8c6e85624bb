"""Each rewrite fires where it should and not on its near misses, and the answer stays right either way."""

import numpy as np
import pytest

from support import assert_model, load, model, random

f32 = np.float32
NUMBERS = {
    "zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "root2": 2**0.5, "near_root2": 1.4143,
    "c1": 0.044715, "c2": 0.7978845608, "epsilon": 1e-5,
}  # fmt: skip


def check(nodes, operators, inputs=None, outputs="y", opset=17, dtype=f32, **constants):
    """`nodes` may use the NUMBERS. Ranks are declared and sizes are free, so that guards decide at bind."""
    feeds = {
        name: random(*shape, seed=i).astype(dtype)
        for i, (name, shape) in enumerate((inputs or {"x": (2, 3, 8)}).items())
    }
    kind = "float" if dtype is f32 else "double"
    declared = ", ".join(f"{kind}[{','.join('?' * value.ndim)}] {name}" for name, value in feeds.items())
    results = ", ".join(f"{kind}[] {name}" for name in outputs.split())
    numbers = {name: np.array(value, dtype) for name, value in NUMBERS.items()}
    graph = model(f"({declared}) => ({results}) {{ {nodes} }}", opset, **numbers | constants)
    assert load(graph).operators() == operators.split()
    assert_model(graph, feeds, rtol=1e-4, atol=1e-5)


def test_constants_fold_and_equal_nodes_merge():
    check(
        "k = Add(one, two) a = Sin(x) b = Sin(x) i = Identity(b) c = Cos(k) y = Concat<axis=0>(a, i)",
        "Sin Concat",
    )


def test_nodes_that_differ_in_an_attribute_stay_apart():
    check("a = Softmax<axis=1>(x) b = Softmax<axis=2>(x) y = Concat<axis=0>(a, b)", "Softmax Softmax Concat")


def test_random_nodes_are_neither_merged_nor_folded():
    graph = model(
        "() => (float[64] y) { a = RandomNormal<shape=[64]>() b = RandomNormal<shape=[64]>() y = Sub(a, b) }"
    )
    session = load(graph)
    first, second = (session.run(None, {})[0] for _ in range(2))
    assert first.any()
    assert (first != second).any()


def test_a_neutral_number_that_raises_the_rank_stays():
    check("a = Mul(x, one) y = Atan(a)", "Atan")
    check("a = Mul(x, wide) y = Atan(a)", "Mul Atan", wide=np.ones((1, 1, 1, 1), f32))


GELU = "d = Div(x, root2) e = Erf(d) p = Add(e, one) "


@pytest.mark.parametrize("operator, nodes", [
    ("Gelu", GELU + "m = Mul(x, p) y = Mul(m, half)"),
    ("Gelu", GELU + "m = Mul(half, x) y = Mul(p, m)"),
    ("Gelu", GELU + "m = Mul(p, half) y = Mul(x, m)"),
    ("Gelu", "c = Pow(x, three) k = Mul(c, c1) s = Add(x, k) i = Mul(c2, s) t = Tanh(i) "
             "p = Add(t, one) h = Mul(x, half) y = Mul(h, p)"),
    ("Gelu", "a = Mul(c1, x) b = Mul(x, a) k = Mul(x, b) s = Add(x, k) i = Mul(c2, s) "
             "t = Tanh(i) p = Add(one, t) h = Mul(half, p) y = Mul(x, h)"),
    ("Swish", "s = Sigmoid(x) y = Mul(s, x)"),
    ("Swish", "k = Mul(x, root2) s = Sigmoid(k) y = Mul(x, s)"),
    ("Activation", "g = HardSigmoid<alpha=0.3, beta=0.4>(x) y = Mul(x, g)"),
    ("HardSwish", "g = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, g)"),
    ("HardSwish", "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)"),
    ("Softplus", "s = Shape(x) z = ConstantOfShape(s) m = Max(z, x) d = Sub(z, x) a = Abs(d) "
                 "n = Neg(a) e = Exp(n) p = Add(one, e) l = Log(p) y = Add(m, l)"),
])  # fmt: skip
def test_activations(operator, nodes):
    check(nodes, operator)


def test_near_misses_of_activations():
    check(GELU.replace("root2", "near_root2") + "m = Mul(x, p) y = Mul(m, half)", "Elementwise")
    check(GELU + "m = Mul(z, p) y = Mul(m, half)", "Elementwise", {"x": (2, 8), "z": (2, 8)})
    check("s = Sigmoid(x) y = Mul(s, x)", "Sigmoid Mul", outputs="y s")
    check("s = Sigmoid(x) y = Mul(s, x)", "Sigmoid Mul", dtype=np.float64)
    check("m = Mul(x, k) s = Sigmoid(m) y = Mul(x, s)", "Elementwise", k=random(8))
    check(
        "s = Shape(z) f = ConstantOfShape(s) y = Max(f, x)",
        "Shape ConstantOfShape Max",
        {"x": (1, 8), "z": (3, 8)},
    )


def layer_norm(first="[-1]", second="[-1]"):
    return (
        f"m = ReduceMean<axes={first}>(x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean<axes={second}>(p) "
        "e = Add(v, epsilon) r = Sqrt(e) n = Div(d, r) s = Mul(n, g) y = Add(s, b)"
    )


@pytest.mark.parametrize(
    ("axes", "shape"), [("[-1]", (8,)), ("[2]", (1, 1, 8)), ("[2, 1]", (3, 8)), ("[-1]", (3, 1))]
)
def test_layer_normalisation(axes, shape):
    check(layer_norm(axes, axes), "LayerNormalization", g=random(*shape), b=random(*shape, seed=1))


def test_layer_normalisation_falls_back_where_its_scale_widens_the_result():
    check(layer_norm(), "LayerNormalization", {"x": (1, 8)}, g=random(5, 8), b=random(8))


def test_other_axes_are_no_layer_normalisation():
    parameters = {"g": random(8), "b": random(8, seed=1)}
    check(layer_norm("[1]", "[1]"), "ReduceMean Sub Pow ReduceMean Elementwise", **parameters)
    check(layer_norm("[-1]", "[1, 2]"), "ReduceMean Sub RMSNormalization Add", **parameters)


def test_rms_normalisation():
    root = "p = Pow(x, two) v = ReduceMean<axes=[-1]>(p) e = Add(v, epsilon) r = Sqrt(e) "
    check(root + "i = Div(one, r) n = Mul(x, i) y = Mul(g, n)", "RMSNormalization", g=random(8))


HEADS = {"x": (2, 3, 5, 4), "k": (2, 3, 4, 7), "v": (2, 3, 7, 6)}


@pytest.mark.parametrize("mask", [(2, 1, 1, 7), (5, 7), (1,), (4, 2, 3, 5, 7)])
def test_attention(mask):
    scores = "s = MatMul(x, k) d = Div(s, two) m = Add(mask, d) p = Softmax<axis=-1>(m) "
    check(scores + "y = MatMul(p, v)", "FusedAttention", HEADS | {"mask": mask})
    check(
        scores + "u = IsNaN(p) w = Where(u, zero, p) y = MatMul(w, v)",
        "FusedAttention",
        HEADS | {"mask": mask},
    )


def test_near_misses_of_attention():
    check("s = MatMul(x, k) p = Softmax<axis=2>(s) y = MatMul(p, v)", "MatMul Softmax MatMul", HEADS)
    check("s = MatMul(x, k) p = Softmax(s) y = MatMul(p, v)", "MatMul Softmax MatMul", HEADS, outputs="y p")
    check(
        "s = MatMul(x, k) m = Mul(s, f) p = Softmax(m) y = MatMul(p, v)",
        "MatMul Mul Softmax MatMul",
        HEADS,
        f=random(7),
    )


IMAGE = {"x": (2, 4, 6, 5)}
FILTERS = random(5, 4, 3, 3)
CONV = "c = Conv<pads=[1, 1, 1, 1]>(x, w) "


def test_a_convolution_takes_all_that_follows():
    nodes = (
        CONV
        + "n = BatchNormalization(c, g, b, m, v) s = Mul(n, k) d = Sub(s, half) r = Add(z, d) y = Relu(r)"
    )
    columns = {name: random(5, seed=i) for i, name in enumerate("gbm")} | {
        "v": random(5) ** 2 + 1,
        "k": random(1, 5, 1, 1),
    }
    check(nodes, "FusedConv", IMAGE | {"z": (2, 5, 6, 5)}, w=FILTERS, **columns)


def test_a_residual_that_broadcasts_falls_back():
    check(CONV + "r = Add(c, z) y = Relu(r)", "FusedConv", IMAGE | {"z": (2, 5, 1, 1)}, w=FILTERS)
    check("p = MatMul(x, w) y = Add(p, z)", "FusedMatMul", {"x": (1, 8), "z": (3, 4)}, w=random(8, 4))


def test_near_misses_of_epilogues():
    check(CONV + "y = Mul(c, k)", "Conv Mul", IMAGE, w=FILTERS, k=random(5))  # along the width
    check(CONV + "y = Sub(half, c)", "Conv Sub", IMAGE, w=FILTERS)
    check(CONV + "y = Add(c, c)", "Conv Add", IMAGE, w=FILTERS)
    check(CONV + "y = Relu(c)", "Conv Relu", IMAGE, outputs="y c", w=FILTERS)
    check(CONV + "r = Relu(c) y = Add(r, one)", "FusedConv Add", IMAGE, w=FILTERS)
    check(CONV + "r = Add(c, z) y = Mul(r, two)", "FusedConv Mul", IMAGE | {"z": (2, 5, 6, 5)}, w=FILTERS)
    check(CONV + "y = Div(c, zero)", "Conv Div", IMAGE, w=FILTERS)
    check("p = MatMul(x, w) y = Mul(p, k)", "MatMul Mul", {"x": (8,)}, w=random(8, 4), k=random(1, 4))
    check("p = Gemm<alpha=2.0>(x, w) y = Relu(p)", "Gemm Relu", {"x": (3, 8)}, w=random(8, 4))


def test_matrix_epilogues():
    check(
        "p = MatMul(x, w) a = Add(b, p) s = Sigmoid(a) y = Mul(a, s)",
        "FusedMatMul",
        w=random(8, 4),
        b=random(1, 1, 4),
    )
    check(
        "p = Gemm<transB=1>(x, w, b) y = Mul(p, two)",
        "FusedMatMul",
        {"x": (3, 8)},
        w=random(4, 8),
        b=random(1, 4),
    )


def test_elementwise_regions_end_at_shared_results():
    check("a = Exp(x) b = Add(a, z) c = Mul(b, a) y = Tanh(c)", "Elementwise", {"x": (3, 1), "z": (3, 700)})
    check("a = Exp(x) b = Neg(a) s = Softmax(b) c = Mul(b, s) y = Tanh(c)", "Elementwise Softmax Elementwise")


SIZES = "s = Shape<start={}, end={}>(x) t = Concat<axis=0>(s, k) y = Reshape(x, t)"


def test_a_reshape_to_the_inputs_own_sizes_needs_no_arithmetic():
    check(SIZES.format(0, 2), "Reshape", k=np.array([2, -1]))
    check(SIZES.format(1, 2), "Shape Concat Reshape", k=np.array([2, -1]))


def test_equal_sizes_are_computed_once():
    nodes = "n = Neg(x) a = Shape(x) b = Shape(n) c = Shape(z) s = Concat<axis=0>(a, b, c) y = Cast<to=1>(s)"
    check(nodes, "Shape Shape Concat Cast", {"x": (2, 3), "z": (2, 4)})


def test_a_long_chain_does_not_nest_fallbacks_without_end():
    chain = " ".join(f"v{i + 1} = Add(v{i}, half)" for i in range(20000))
    graph = model(
        f"(float[1,1] x) => (float[] v20000) {{ v0 = MatMul(x, w) {chain} }}", w=f32([[2]]), half=f32(0.5)
    )
    assert load(graph).run(None, {"x": f32([[1]])})[0] == 10002


def test_half_precision_runs_in_single_precision_between_its_ends():
    f16 = np.float16
    graph = model(
        """(int64[3] ids) => (float16[] y, float16[] t) {
            e = Gather(table, ids) p = MatMul(e, w) a = Add(p, b) t = Transpose(a)
            s = Mul(t, big) y = Div(s, big) }""",
        table=random(9, 8, dtype=f16),
        w=random(8, 4, dtype=f16),
        b=random(4, dtype=f16),
        big=np.array(60000, f16),
    )
    session = load(graph)
    assert session.operators() == [
        "Gather",
        "Cast",
        "FusedMatMul",
        "Transpose",
        "Cast",
        "Elementwise",
        "Cast",
    ]
    y, t = session.run(None, {"ids": np.array([0, 8, 3])})
    assert y.dtype == t.dtype == f16
    assert np.abs(t).max() > 1.1  # so that the product with `big` exceeds float16
    np.testing.assert_allclose(y, t, rtol=1e-3)
    np.testing.assert_allclose(
        t, load(graph, rewrite=False).run(["t"], {"ids": np.array([0, 8, 3])})[0], atol=2e-3
    )


@pytest.mark.parametrize(("axis", "fuses"), [(1, True), (-2, True), (2, False)])
def test_softmax(axis, fuses):
    core = "m = ReduceMax<axes=[1]>(x) d = Sub(x, m) e = Exp(d) t = ReduceSum(e, k) "
    k = np.array([axis])
    check(core + "y = Div(e, t)", "Softmax" if fuses else "ReduceMax Elementwise ReduceSum Div", k=k)
    check(
        core + "l = Log(t) y = Sub(d, l)",
        "LogSoftmax" if fuses else "ReduceMax Sub Exp ReduceSum Elementwise",
        k=k,
    )


def test_attention_takes_the_scales_of_its_operands():
    rest = "s = MatMul(q, l) p = Softmax<axis=-1>(s) y = MatMul(p, v)"
    check("q = Mul(x, half) l = Mul(three, k) " + rest, "FusedAttention", HEADS)
    check("q = Mul(x, f) l = Mul(k, zero) " + rest, "Mul Mul FusedAttention", HEADS, f=random(5, 1))
    check("q = Mul(x, half) l = Identity(k) " + rest, "Mul FusedAttention", HEADS, outputs="y q")


@pytest.mark.parametrize("shape, outputs, operators", [
    ("?,4,?", "y", "Elementwise"), ("?,?,?", "y", "BatchNormalization Relu"),
    ("?,4,?", "y n", "BatchNormalization Relu"),
])  # fmt: skip
def test_a_normalisation_shares_a_pass_with_its_activation(shape, outputs, operators):
    columns = {name: random(4, seed=i) for i, name in enumerate("gbm")} | {"v": random(4) ** 2 + 1}
    results = ", ".join(f"float[] {name}" for name in outputs.split())
    nodes = "n = BatchNormalization(x, g, b, m, v) y = Relu(n)"
    graph = model(f"(float[{shape}] x) => ({results}) {{ {nodes} }}", **columns)
    assert load(graph).operators() == operators.split()
    assert_model(graph, {"x": random(2, 4, 3)})


@pytest.mark.parametrize("classes, first_weight, width, operators", [
    (np.arange(5), 1, 1, "ClassRows"), (np.arange(5), 1, 5, "ClassRows"),
    (np.arange(5) + 1, 1, 1, "Equal Cast MatMul"), (np.arange(5), np.inf, 1, "Equal Cast MatMul"),
])  # fmt: skip
def test_a_one_hot_product(classes, first_weight, width, operators):
    weights = random(5, 3)
    weights[0, 0] = first_weight
    nodes = "e = Equal(x, classes) h = Cast<to=1>(e) y = MatMul(h, w)"
    graph = model(f"(int64[?,?,?] x) => (y) {{ {nodes} }}", classes=classes, w=weights)
    assert load(graph).operators() == operators.split()
    with np.errstate(invalid="ignore"):
        assert_model(graph, {"x": np.resize(np.arange(-1, 7), (2, 4, width))})
