"""The rewrites that keep statically quantised networks in integers, and their near misses.

Scales are powers of two, so every form of a graph is exact, and must give the reference's codes.
"""

import re

import numpy as np
import pytest

from support import assert_model, load, model
from support.quantized import codes, i8, u8

STEPS = np.float32([1, 2, 4, 2, 1, 2])
CONV, MATMUL, TABLE = "QuantizedConv", "QuantizedMatMul", "LookUp"


def operators(body, dtype=u8, outputs="", **constants):
    """Checks a graph from the codes x and z to y, and lists its operators.

    `a = D3(x)` dequantises with the scale 2**-3, `Q3` quantises, and `R3` does both. The filters w, the
    depthwise filters d, the matrix m and the bias b are dequantised, for an input of the scale 2**-4.
    """
    body = re.sub(r"(\w+) = R(\d)\((\w+)\)", r"\1_codes = Q\2(\3)  \1 = D\2(\1_codes)", body)
    body = re.sub(r"\bD(\d)\((\w+)\)", r"DequantizeLinear(\2, s\1, zero\1)", body)
    body = re.sub(r"\bQ(\d)\((\w+)\)", r"QuantizeLinear(\2, s\1, zero\1)", body)
    name = np.dtype(dtype).name
    text = f"""({name}[N,6,H,6] x, {name}[N,6,H,6] z) => ({name}[] y{outputs}) {{
        w = DequantizeLinear<axis=0>(filters, w_scale, w_zero)
        d = DequantizeLinear<axis=0>(depthwise, w_scale, w_zero)
        m = DequantizeLinear<axis=1>(matrix, w_scale, w_zero)
        b = DequantizeLinear<axis=0>(bias, b_scale)
        {body}
    }}"""
    defaults = {
        "filters": codes(6, 6, 3, 3, dtype=i8),
        "depthwise": codes(6, 1, 3, 3, dtype=i8),
        "matrix": codes(6, 6, dtype=i8),
        "w_scale": STEPS / 512,
        "w_zero": np.zeros(6, i8),
        "bias": np.int32([900, -7000, 5, 0, 33, -1]),
        "b_scale": STEPS / 2**13,
        "low": np.float32(-1.5),
        "high": np.float32(6),
    }
    for i in range(10):
        defaults |= {f"s{i}": np.float32(2**-i), f"zero{i}": dtype(100 + 7 * i + np.iinfo(dtype).min)}
    graph = model(text, 21, **defaults | constants)
    assert_model(graph, {"x": codes(2, 6, 5, 6, dtype=dtype), "z": codes(2, 6, 5, 6, dtype=dtype, seed=1)})
    return load(graph).operators()


PRODUCTS = {
    "dense": ("p = Conv<pads=[1,1,1,1]>(a, w, b)", CONV),
    "depthwise": ("p = Conv<pads=[1,1,1,1], group=6>(a, d, b)", CONV),
    "matrix": ("p = MatMul(a, m)", MATMUL),
}
ENDINGS = {
    "plain": "y = Q2(p)",
    "clamp before": "r = Clip(p, low, high)  y = Q2(r)",
    "clamp after": "q = R2(p)  r = Relu(q)  y = Q2(r)",
    "swish": "q = R2(p)  s = Sigmoid(q)  t = R7(s)  r = Mul(q, t)  y = Q3(r)",
    "residual": "q = R2(p)  c = D3(z)  r = Add(c, q)  y = Q1(r)",
    "its own input": "q = R2(p)  r = Add(q, a)  s = Relu(r)  y = Q1(s)",
    "row, then table": "q = R2(p)  c = D3(row)  r = Add(q, c)  s = R2(r)  t = Abs(s)  y = Q3(t)",
}


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("product", PRODUCTS)
def test_product_writes_codes(product, ending, dtype):
    line, fused = PRODUCTS[product]
    row = codes(6, dtype=dtype) if fused == MATMUL else codes(6, 1, 1, dtype=dtype)
    assert operators(f"a = D4(x)  {line}  {ENDINGS[ending]}", dtype, row=row) == [fused]


DENSE = "a = D4(x)  p = Conv<pads=[1,1,1,1]>(a, w, b)  "


@pytest.mark.parametrize(
    ("body", "changes", "expected"),
    [
        (DENSE + "y = Q2(p)", {"b_scale": STEPS / 2**11}, [CONV]),
        ("a = D4(x)  p = Conv(a, w, real)  y = Q2(p)", {"real": STEPS}, [CONV]),
        (DENSE + "y = Q2(p)", {"w_zero": i8([3, 0, -128, 127, 1, 0])}, [CONV]),
        ("a = D4(x)  p = Conv<group=6>(a, d)  y = Q2(p)", {"w_zero": i8([3, 0, -128, 127, 1, 0])}, [CONV]),
        (DENSE + "y = Q2(p)", {"outputs": ", float[] p"}, ["FusedConvInteger", "QuantizeLinear"]),
        (DENSE + "r = Abs(p)  y = Q2(r)", {}, ["FusedConvInteger", "Abs", "QuantizeLinear"]),
        (DENSE + "r = LeakyRelu<alpha=0.5>(p)  y = Q2(r)", {}, ["FusedConvInteger", "QuantizeLinear"]),
        (DENSE + "r = Clip(p, high, low)  y = Q2(r)", {}, None),
        (DENSE + "c = D3(z)  r = Add(p, c)  y = Q2(r)", {}, None),
        (DENSE + "q = Q2(p)  r = D3(q)  c = D3(z)  s = Add(r, c)  y = Q1(s)", {}, [CONV, "QLinearAdd"]),
        (DENSE + "q = R0(p)  c = D0(z)  s = Add(q, c)  y = Q9(s)", {}, [CONV, "QLinearAdd"]),
        (DENSE + "q = R2(p)  s = Add(q, q)  y = Q1(s)", {}, [CONV]),
        (
            DENSE + "q = R2(p)  r = Abs(q)  s = R3(r)  c = D3(z)  t = Add(s, c)  y = Q1(t)",
            {},
            [CONV, "QLinearAdd"],
        ),
        (DENSE + "q = R2(p)  c = D3(v)  s = Add(q, c)  y = Q1(s)", {"v": codes(6)}, [CONV]),
        (
            DENSE + "q = R2(p)  c = D3(v)  s = Add(q, c)  y = Q1(s)",
            {"v": codes(3, 1, 1, 1, 1)},
            [CONV, "QLinearAdd"],
        ),
        ("a = D4(x)  v = DequantizeLinear<axis=1>(filters, w_scale)  p = Conv(a, v)  y = Q2(p)", {}, None),
        (
            "a = D4(x)  p = Conv<group=6>(a, d)  y = Q2(p)",
            {"depthwise": codes(12, 1, 3, 3, dtype=i8), "w_scale": np.float32(2**-9), "w_zero": i8(0)},
            None,
        ),
        (
            "a = D4(x)  p = Conv<group=2, strides=[2,1]>(a, w, b)  y = Q2(p)",
            {"filters": codes(6, 3, 2, 3, dtype=i8)},
            [CONV],
        ),
        (
            "a = D4(x)  c = D5(z)  t = Transpose<perm=[0,1,3,2]>(c)  p = MatMul(a, t)  y = Q0(p)",
            {},
            ["Transpose", MATMUL],
        ),
        (
            "a = D4(x)  v = DequantizeLinear<axis=0>(matrix, w_scale)  "
            "t = Transpose(v)  p = MatMul(a, t)  y = Q2(p)",
            {},
            [MATMUL],
        ),
        ("a = D4(x)  f = Flatten<axis=3>(a)  p = Gemm(f, m, b)  y = Q2(p)", {}, ["Flatten", MATMUL]),
        ("a = D4(x)  f = Flatten<axis=3>(a)  p = Gemm<transB=1>(f, m, b)  y = Q2(p)", {}, None),
        ("a = D4(x)  f = Flatten<axis=3>(a)  p = Gemm<alpha=2.0>(f, m, b)  y = Q2(p)", {}, None),
    ],
)
def test_products_and_near_misses(body, changes, expected):
    found = operators(body, **changes)
    assert found == expected if expected else not {CONV, MATMUL} & set(found)


def test_product_by_a_vector_falls_back():
    operators("a = D4(x)  c = D3(v)  p = MatMul(a, c)  y = Q0(p)", v=codes(6))


def test_long_sums_of_two_activations_do_not_wrap():
    text = """(uint8[1,K] x, uint8[K,1] z) => (float[] y) {
        a = DequantizeLinear(x, one)
        b = DequantizeLinear(z, one)
        y = MatMul(a, b)
    }"""
    graph, x = model(text, one=np.float32(1)), np.full((1, 40000), 254, u8)
    assert load(graph).operators() == ["FusedMatMulInteger"]
    np.testing.assert_allclose(load(graph).run(None, {"x": x, "z": x.T})[0], 40000 * 254**2, rtol=1e-3)


POOL = "<kernel_shape=[2,2], pads=[1,0,0,1]>"
BETWEEN = [
    ("r = Transpose(a)  y = Q4(r)", {}, ["Transpose"]),
    ("r = Transpose(a)  y = Q3(r)", {}, ["Transpose", TABLE]),
    ("r, s = Split<axis=1, num_outputs=2>(a)  t = Add(r, s)  y = Q3(t)", {}, ["Split", "QLinearAdd"]),
    ("r = Pad(a, pads)  y = Q4(r)", {}, ["Pad"]),
    ("r = Pad(a, pads, low)  y = Q4(r)", {}, None),
    ('r = Pad<mode="reflect">(a, pads)  y = Q4(r)', {}, ["Pad"]),
    ('r = Resize(a, "", twice)  y = Q4(r)', {}, ["Resize"]),
    ('r = Resize<mode="linear">(a, "", twice)  y = Q4(r)', {}, None),
    (f"r = MaxPool{POOL}(a)  y = Q4(r)", {}, ["MaxPool"]),
    (f"r = MaxPool{POOL}(a)  y = Q4(r)", {"s4": np.float32(-1)}, None),
    ("r = HardSwish(a)  s = R5(r)  t = Sub(s, a)  y = Q3(t)", {}, [TABLE]),
    ("r = Mul(a, c)  y = Q3(r)", {"c": np.float32([[2]])}, [TABLE]),
    ("r = Mul(a, c)  y = Q3(r)", {"c": np.ones((1, 1, 1, 1, 1), np.float32)}, None),
    ("r = Mul(a, c)  y = Q3(r)", {"c": STEPS}, None),
    ("r = Abs(a)  y = QuantizeLinear(r, c, zeros)", {"c": STEPS}, None),
    ("c = D5(z)  r = Mul(a, c)  y = Q2(r)", {}, ["QLinearMul"]),
    ("c = D5(z)  r = Add(a, c)  s = Clip(r, low, high)  y = Q4(s)", {}, ["QLinearAdd", TABLE]),
    ("c = D5(z)  r = Add(a, c)  s = Clip(r, high, low)  y = Q4(s)", {}, None),
    ("c = D5(z)  r = Sub(a, c)  y = Q4(r)", {}, None),
    ("c = D5(z)  r = Add(a, c)  y = Q4(r)", {"outputs": ", float[] r"}, None),
    ("c = D5(z)  r = Concat<axis=1>(a, c)  y = Q4(r)", {}, [TABLE, "Concat"]),
    ("c = Cast<to=1>(z)  r = Concat<axis=1>(a, c)  y = Q4(r)", {}, [TABLE, "Concat"]),
    (
        "c = Cast<to=1>(z)  t = Trilu(c)  r = Concat<axis=1>(a, t)  y = Q4(r)",
        {},
        ["Cast", "Trilu", "QuantizeLinear", "Concat"],
    ),
]


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize(("body", "changes", "expected"), BETWEEN)
def test_between_products(body, changes, expected, dtype):
    fixed = {
        "pads": np.int64([0, 0, 1, 2, 0, 0, 2, 0]),
        "twice": np.float32([1, 1, 2, 2]),
        "zeros": np.zeros(6, dtype),
    }
    found = operators("a = D4(x)  " + body, dtype, **fixed | changes)
    assert found == expected if expected else "DequantizeLinear" in found


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = com.microsoft.QLinearLeakyRelu<alpha=0.5>(c, s, x, s, zero)", 7),
        ("y = com.microsoft.QLinearAdd(c, s, zero, c, s, x, s, zero)", 17),
        ("a = DequantizeLinear(c, s, x)  y = QuantizeLinear(a, s, zero)", 7),
        ("a = DequantizeLinear(x, s, zero)  y = QuantizeLinear(r, a, zero)", 4),
        ("a = DequantizeLinear(x, s, zero)  b = Clip(r, s, a)  y = QuantizeLinear(b, s, zero)", 3),
    ],
)
def test_no_table_varies_a_parameter(body, expected):
    constants = {"c": u8(10), "s": np.float32(1), "zero": u8(0), "r": np.float32(12)}
    graph = model(f"(uint8[N] x) => (uint8[] y) {{ {body} }}", 21, **constants)
    assert load(graph).run(None, {"x": u8([3])})[0].item() == expected


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize(
    ("pool", "expected"),
    [
        (f"MaxPool{POOL}(q)", ["MaxPool", TABLE]),
        (f"AveragePool{POOL}(q)", ["QLinearAveragePool"]),
        (f"AveragePool{POOL[:-1]}, count_include_pad=1>(q)", ["QLinearAveragePool"]),
        ("GlobalAveragePool(q)", ["QLinearGlobalAveragePool"]),
        ("ReduceMean<keepdims=0>(q, image)", ["QLinearReduceMean"]),
        ("ReduceMean(q, others)", ["QLinearReduceMean"]),
    ],
)
def test_pools_of_channels_last_codes(pool, expected, dtype):
    body = f"a = D4(x)  p = Conv(a, w, b)  q = R2(p)  r = {pool}  y = Q3(r)"
    axes = {"image": np.int64([-1, 2]), "others": np.int64([0, 3])}
    assert operators(body, dtype, filters=codes(6, 6, 2, 3, dtype=i8), **axes) == [CONV, *expected]
