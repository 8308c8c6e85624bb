"""Rewrites round as the nodes that they replace do. The products are exact, so all error is a rewrite's."""

import itertools

import numpy as np
import onnx
import pytest

from lissom import workbench
from support import assert_model, assert_same, load, model, random

f32 = np.float32
CHANNELS = 24
EYE = np.eye(CHANNELS, dtype=f32)
# Nodes, weights and the input's shape. Each gives back its input, by another kernel.
PRODUCTS = {
    "MatMul": ("MatMul(x, w)", EYE, (7, CHANNELS)),
    "one column": ("MatMul(x, w)", EYE[:1, :1], (50, 1)),
    "Gemm": ("Gemm<transB=1>(x, w)", EYE, (7, CHANNELS)),
    "Conv": ("Conv(x, w)", EYE[:, :, None, None], (1, CHANNELS, 3, 5)),
    "depthwise": (f"Conv<group={CHANNELS}>(x, w)", np.ones((CHANNELS, 1, 1, 1), f32), (1, CHANNELS, 3, 5)),
    "ConvTranspose": ("ConvTranspose(x, w)", EYE[:, :, None, None], (1, CHANNELS, 3, 5)),
}
each_product = pytest.mark.parametrize("product", PRODUCTS)
OPERATIONS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}


def chain(product, steps):
    """The product, and then each (operator, constant for each channel). Also gives the same in numpy."""
    text, w, shape = PRODUCTS[product]
    columns = [np.resize(f32(value), (shape[1],) + (1,) * (len(shape) - 2)) for _, value in steps]
    nodes = " ".join(f"v{i + 1} = {op}(v{i}, c{i})" for i, (op, _) in enumerate(steps))
    graph = model(
        f"(float{list(shape)} x) => (float[] v{len(steps)}) {{ v0 = {text} {nodes} }}",
        17,
        w=w,
        **{f"c{i}": column for i, column in enumerate(columns)},
    )

    def compute(x):
        for (op, _), column in zip(steps, columns, strict=True):
            x = OPERATIONS[op](x, column)
        return x

    return graph, compute


def near_a_million(product):
    return 1e6 + np.round(random(*PRODUCTS[product][2]) * 9)


SCALES = random(CHANNELS, low=0.5, high=2)


@each_product
@pytest.mark.parametrize(("steps", "operators"), [
    ([("Sub", 1e6), ("Mul", SCALES)], 1),
    ([("Sub", 1e6), ("Mul", SCALES), ("Add", 0.1)], 1),
    ([("Sub", 1e6), ("Add", 0.1)], 1),
    ([("Mul", 0.7), ("Sub", 7e5)], 1),
    ([("Sub", 1e6), ("Div", 8)], 1),
    ([("Sub", 1e6), ("Div", SCALES)], 2),
    ([("Div", 41)], 2),
])  # fmt: skip
def test_an_epilogue_gives_the_bits_of_its_nodes(product, steps, operators):
    graph, compute = chain(product, steps)
    x = near_a_million(product)
    assert len(load(graph).operators()) == operators
    assert_model(graph, {"x": x}, compute(x), rtol=0, atol=0)


@pytest.mark.parametrize("product", ["MatMul", "Conv"])
def test_a_longer_chain_does_not_cancel(product):
    x = near_a_million(product)
    later = [("Add", 0.3), ("Mul", SCALES), ("Div", 3)]
    for first in ([("Sub", 1e6)], [("Mul", 3), ("Sub", 3e6)], [("Add", 5), ("Sub", 1e6)]):
        for rest in itertools.product(later, repeat=3):
            graph, compute = chain(product, [*first, *rest])
            assert_model(graph, {"x": x}, compute(x.astype(float)).astype(f32), rtol=1e-5, atol=1e-5)


def test_two_small_scales_do_not_underflow():
    graph, compute = chain("MatMul", [("Mul", 1e-30), ("Mul", 1e-30)])
    x = random(7, CHANNELS) * f32(1e35)
    assert_model(graph, {"x": x}, compute(x), atol=0)


def test_a_bias_stays_after_a_residual():
    nodes = "p = MatMul(x, w) r = Add(p, z) y = Add(r, b)"
    graph = model(f"(float[7,24] x, float[7,24] z) => (y) {{ {nodes} }}", w=EYE, b=SCALES)
    x = near_a_million("MatMul")
    assert_model(graph, {"x": x, "z": -x}, np.broadcast_to(SCALES, x.shape), rtol=0, atol=0)


def normalization(bias):
    """With a mean of a million, after the bias."""
    graph = model(
        "(float[1,24,3,5] x) => (float[1,24,3,5] y)"
        "{ p = Conv(x, w, b) y = BatchNormalization(p, g, g, m, g) }",
        17,
        w=PRODUCTS["Conv"][1],
        b=np.full(CHANNELS, bias, f32),
        g=SCALES,
        m=np.full(CHANNELS, 1e6 + bias, f32),
    )
    g = SCALES.astype(float)[:, None, None]
    mean = float(f32(1e6 + bias)) - float(f32(bias))
    return graph, lambda x: ((x.astype(float) - mean) / np.sqrt(g + 1e-5) * g + g).astype(f32)


@pytest.mark.parametrize("bias", [0, 0.3, -999999.7])
def test_a_batch_normalisation_does_not_cancel(bias):
    graph, compute = normalization(bias)
    x, session = near_a_million("Conv"), load(graph)
    assert session.operators() == ["FusedConv"]
    assert_same(session.run(None, {"x": x})[0], compute(x), atol=1e-5)


@pytest.mark.parametrize(("graph", "compute"), [
    chain("Conv", [("Sub", 1e6), ("Mul", SCALES)]),
    chain("Conv", [("Sub", 1e6), ("Add", 0.1)]),
    normalization(0),
    normalization(-1e6),
], ids=range(4))  # fmt: skip
def test_a_simplified_file_does_not_cancel(graph, compute, tmp_path):
    onnx.save(graph, tmp_path / "m.onnx")
    workbench.simplify(tmp_path / "m.onnx", tmp_path / "out.onnx", check=False)
    x = near_a_million("Conv")
    assert_model(onnx.load(tmp_path / "out.onnx"), {"x": x}, compute(x), atol=1e-5)


def test_a_quotient_of_whole_numbers_is_whole(tmp_path):
    graph = model(
        "(float[4,24] x) => (float[4,24] y) { p = MatMul(x, w) d = Div(p, c) y = Floor(d) }",
        17,
        w=EYE,
        c=f32(41),
    )
    onnx.save(graph, tmp_path / "m.onnx")
    workbench.simplify(tmp_path / "m.onnx", tmp_path / "out.onnx", check=False)
    n = np.arange(96, dtype=f32).reshape(4, 24)
    for each in (graph, onnx.load(tmp_path / "out.onnx")):
        assert_model(each, {"x": 41 * n}, n, rtol=0, atol=0)


@pytest.mark.parametrize("nodes", ["m = Mul(x, tenth) y = Sub(m, one)", "m = Mul(x, z) y = Add(m, n)"])
def test_a_product_rounds_before_it_is_added(nodes):
    graph = model(f"(float[9] x, float[9] z, float[9] n) => (y) {{ {nodes} }}", tenth=f32(0.1), one=f32(1))
    feeds = {name: np.full(9, value, f32) for name, value in {"x": 10, "z": 0.1, "n": -1}.items()}
    assert_model(graph, feeds, np.zeros(9, f32), rtol=0, atol=0)


def test_attention_scales_its_queries_before_they_overflow():
    nodes = "q = Mul(x, f) s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)"
    graph = model(f"(float[5,4] x, float[4,6] k, float[6,3] v) => (y) {{ {nodes} }}", f=f32(1e-37))
    assert_model(
        graph, {"x": random(5, 4) * f32(1e36), "k": random(4, 6) * f32(1e3), "v": random(6, 3)}, atol=1e-4
    )
