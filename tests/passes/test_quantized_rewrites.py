"""The rewrites of dynamically quantised products and of quantised weights, and their near misses."""

import ml_dtypes as ml
import numpy as np
import pytest

from support import assert_model, load, model, random
from support.quantized import codes, i8, scales, u8

X = random(2, 5, 48)


def operators(graph, x=X):
    assert_model(graph, {"x": x}, atol=1e-4)
    return load(graph).operators()


def dynamic(tail, outputs="", **constants):
    text = f"""(float[N,T,48] x) => (float[] y{outputs}) {{
        a, a_scale, a_zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(a, b, a_zero, b_zero)
        real = Cast<to=1>(sums)
        scale = Mul(a_scale, b_scale)
        p = Mul(real, scale)
        {tail}
    }}"""
    weights = {"b": codes(48, 48, dtype=i8), "b_zero": codes(48, dtype=i8), "b_scale": scales(48)}
    return model(text, **weights | constants)


def test_dynamic_product_takes_its_epilogue():
    graph = dynamic("q = Add(bias, p)  r = Add(q, x)  y = Relu(r)", bias=random(48))
    assert operators(graph) == ["DynamicQuantizeLinear", "FusedMatMulInteger"]


@pytest.mark.parametrize(
    "graph",
    [
        dynamic("y = Add(p, c)", c=random(5, 1)),
        dynamic("y = Add(p, c)", c=random(1, 1, 1, 48)),
        dynamic("y = Add(p, c)", c=random()),
        dynamic("y = Add(p, p)"),
        dynamic("q = Relu(p)  y = Add(q, x)"),
        dynamic("q = Add(p, x)  y = Add(q, c)", c=random(48)),
        dynamic("y = Relu(p)", b_scale=scales(5, 1)),
        dynamic("y = Relu(p)", b_scale=scales(1, 1, 1, 1)),
        dynamic("y = Relu(p)", b=codes(2, 48, 48, dtype=i8)),
        dynamic("y = Relu(p)", outputs=", int32[] sums"),
    ],
)
def test_dynamic_near_misses(graph):
    operators(graph)


@pytest.mark.parametrize(
    ("dtype", "shape", "attributes", "zeros", "packed"),
    [
        (ml.int4, (3, 20), "axis=0, block_size=16", False, True),
        (ml.uint4, (2, 20), "axis=-2, block_size=32", True, True),
        (ml.int2, (1, 20), "axis=0, block_size=64", True, True),
        (i8, (20,), "axis=1", True, True),
        (u8, (), "axis=1", False, True),
        (i8, (48,), "axis=0", False, False),
        (ml.int4, (2, 20), "axis=0, block_size=24", False, False),
        (ml.int4, (48, 2), "axis=1, block_size=16", False, False),
        (np.int16, (), "axis=1", True, False),
    ],
)
def test_weights_stay_quantized(dtype, shape, attributes, zeros, packed):
    text = f"""(float[N,T,48] x) => (float[] y) {{
        w = DequantizeLinear<{attributes}>(b, scale{", zero" * zeros})
        y = MatMul(x, w)
    }}"""
    scale = scales(*shape) / (1000 if dtype is np.int16 else 1)
    graph = model(text, b=codes(48, 20, dtype=dtype), scale=scale, zero=codes(*shape, dtype=dtype))
    assert (operators(graph) == ["MatMulNBits"]) == packed


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_other_products_expand_their_weights_once(operator):
    text = f"""(float[N,5,T] x) => (float[] y) {{
        w = DequantizeLinear<axis=0>(filters, scale)
        y = {operator}(x, w)
    }}"""
    assert operators(model(text, filters=codes(5, 5, 3, dtype=i8), scale=scales(5))) == [operator]


def dynamic_convolution(tail, group=1, **constants):
    text = f"""(float[N,5,T] x) => (float[] y) {{
        a, a_scale, a_zero = DynamicQuantizeLinear(x)
        sums = ConvInteger<group={group}, pads=[1,1]>(a, b, a_zero, b_zero)
        real = Cast<to=1>(sums)
        scale = Mul(a_scale, b_scale)
        p = Mul(real, scale)
        {tail}
    }}"""
    return model(
        text, **{"b": codes(5, 5 // group, 3), "b_zero": u8(117), "b_scale": scales(5, 1)} | constants
    )


@pytest.mark.parametrize("group", [1, 5])
def test_dynamic_convolution_takes_its_epilogue(group):
    graph = dynamic_convolution("q = Add(p, bias)  r = Add(q, x)  y = Tanh(r)", group, bias=random(1, 5, 1))
    assert operators(graph) == ["DynamicQuantizeLinear", "FusedConvInteger"]


@pytest.mark.parametrize(
    "graph",
    [
        dynamic_convolution("y = Add(p, c)", c=random(5)),
        dynamic_convolution("y = Add(p, c)", c=random()),
        dynamic_convolution("y = Add(p, c)", c=random(1, 1, 5, 1)),
        dynamic_convolution("y = Add(p, c)", c=random(5, 1, 1)),
        dynamic_convolution("y = Relu(p)", b_scale=scales(5)),
        dynamic_convolution("y = Relu(p)", b_scale=scales(1, 1, 1, 1)),
        dynamic_convolution("y = Relu(p)", 5, b=codes(10, 1, 3), b_scale=scales(10, 1)),
    ],
)
def test_dynamic_convolution_near_misses(graph):
    operators(graph, random(1, 5, 5))
