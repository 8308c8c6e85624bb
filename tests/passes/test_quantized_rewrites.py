"""The rewrites of dynamically quantised products and of quantised weights, and their near misses."""

import ml_dtypes as ml
import numpy as np
import pytest

from support import assert_model, assert_same, load, model, random
from support.oracles import run_onnxruntime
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


def weight_only(nodes, kind, b, scale, attributes, zeros=False):
    """The nodes read x, the dequantised weights w, and the biases c, row and full."""
    dtype = scale.dtype
    text = f"""({kind}[N,47] x) => ({kind}[N,?] y) {{
        w = DequantizeLinear<{attributes}>(b, scale{", zero" * zeros})
        {nodes}
    }}"""
    biases = {"c": random(21), "row": random(1, 21), "full": random(3, 21)}
    constants = {name: bias.astype(dtype) for name, bias in biases.items()}
    graph = model(text, 21, b=b, scale=scale, zero=codes(*scale.shape, dtype=b.dtype, seed=1), **constants)
    graph.ir_version = 10
    return graph


def is_packed_and_right(graph, dtype=np.float32, tolerance=1e-5):
    """Compares with ONNX Runtime, relative to the largest result."""
    feeds = {"x": random(3, 47).astype(dtype)}
    [expected], session = run_onnxruntime(graph, feeds), load(graph)
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    assert_same(session.run(None, feeds), [expected], 0, tolerance * largest)
    return "MatMulNBits" in session.operators()


@pytest.mark.parametrize(
    ("kind", "real", "tolerance"), [("float", np.float32, 1e-5), ("float16", np.float16, 2**-10)]
)
@pytest.mark.parametrize(
    ("nodes", "transposed"),
    [
        ("y = MatMul(x, w)", False),
        ("y = Gemm(x, w, c)", False),
        ("y = Gemm<transB=1>(x, w, row)", True),
        ("t = Transpose(w)  y = MatMul(x, t)", True),
        ("t = Transpose<perm=[0,1]>(w)  y = MatMul(x, t)", False),
        ("t = Transpose<perm=[1,0]>(w)  y = Gemm<transB=1>(x, t)", False),
    ],
)
def test_each_spelling_of_a_linear_layer_stays_quantized(nodes, transposed, kind, real, tolerance):
    for dtype, shape, attributes, zeros in [
        (ml.int4, (3, 21), f"axis={int(transposed)}, block_size=16", False),
        (ml.uint4, (2, 21), f"axis={transposed - 2}, block_size=32", True),
        (i8, (21,), f"axis={1 - transposed}", True),
        (u8, (), "axis=1", False),
    ]:
        b, scale = codes(47, 21, dtype=dtype), scales(*shape, dtype=real)
        if transposed:
            b, scale = b.T.copy(), scale.T.copy()
        assert is_packed_and_right(weight_only(nodes, kind, b, scale, attributes, zeros), real, tolerance)


@pytest.mark.parametrize(
    ("nodes", "shape", "scale_shape", "attributes"),
    [
        ("y = Gemm<alpha=2.0>(x, w)", (47, 21), (21,), "axis=1"),
        ("y = Gemm<beta=2.0>(x, w, c)", (47, 21), (21,), "axis=1"),
        ("y = Gemm(x, w, full)", (47, 21), (21,), "axis=1"),
        ("t = Transpose(x)  y = Gemm<transA=1>(t, w)", (47, 21), (21,), "axis=1"),
        ("y = Gemm<transB=1>(x, w)", (47, 47), (47,), "axis=1"),
        ("t = Transpose(w)  y = MatMul(x, t)", (47, 47), (3, 47), "axis=0, block_size=16"),
    ],
)
def test_linear_layer_near_misses(nodes, shape, scale_shape, attributes):
    graph = weight_only(nodes, "float", codes(*shape, dtype=ml.int4), scales(*scale_shape), attributes)
    assert not is_packed_and_right(graph)


def test_float16_weights_round_where_a_float32_product_would_show_it():
    b, scale = codes(47, 21, dtype=i8), scales(21, dtype=np.float16)
    assert not is_packed_and_right(
        weight_only("f = Cast<to=1>(w)  y = MatMul(x, f)", "float", b, scale, "axis=1")
    )


def test_float16_weights_still_overflow():
    b, scale = np.eye(47, 21, dtype=i8) * i8(100), np.full(21, 1000, np.float16)
    graph = weight_only("y = MatMul(x, w)", "float16", b, scale, "axis=1")
    assert not is_packed_and_right(graph, np.float16)


@pytest.mark.parametrize("dtype", [ml.int2, ml.uint2, ml.int4, i8])
@pytest.mark.parametrize(("kind", "real"), [("float16", np.float16), ("bfloat16", ml.bfloat16)])
def test_narrow_products_round_only_their_result(kind, real, dtype):
    b, scale, x = codes(21, 47, dtype=dtype), scales(21, 3, dtype=real), random(3, 47).astype(real)
    nodes = "w = DequantizeLinear<block_size=16>(b, scale)  y = Gemm<transB=1>(x, w)"
    session = load(model(f"({kind}[N,47] x) => (y) {{ {nodes} }}", b=b, scale=scale))
    exact = x.astype(float) @ (b.astype(float) * scale.astype(float).repeat(16, 1)[:, :47]).T
    assert session.operators() == ["Cast", "MatMulNBits", "Cast"]
    assert_same(session.run(None, {"x": x}), [exact.astype(real)], float(ml.finfo(real).eps), 1e-5)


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


def tied_embedding(bits=4, dtype=np.float32, zero_points=False, attributes="", product=True):
    """70 words of 96 values, and the product of their embeddings with the same table."""
    tail = "scales, zero_points" if zero_points else "scales"
    sizes = f"bits={bits}, block_size=32"
    real = "float" if dtype == np.float32 else "float16"
    head = f"com.microsoft.MatMulNBits<K=96, N=70, {sizes}>(words, b, {tail})" if product else "Neg(words)"
    text = f"""(int64[N,T] x) => ({real}[] words, {real}[] y) {{
        table = Reshape(b, shape)
        words = com.microsoft.GatherBlockQuantized<{sizes}{attributes}>(table, x, {tail})
        y = {head}
    }}"""
    constants = {
        "b": codes(70, 3, 4 * bits),
        "shape": np.array([70, -1]),
        "scales": scales(70, 3).astype(dtype),
    }
    return model(
        text, opset=21, **constants | ({"zero_points": codes(70, -(-3 * bits // 8))} if zero_points else {})
    )


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_tied_embedding_reads_the_packed_projection(bits, dtype, zero_points):
    graph, feeds = tied_embedding(bits, dtype, zero_points), {"x": np.array([[0, 69, 17], [-1, -70, 64]])}
    session = load(graph)
    assert "GatherColumns" in session.operators()
    assert_same(session.run(None, feeds)[0], run_onnxruntime(graph, feeds)[0], rtol=0, atol=0)
    assert not session.run(None, {"x": np.array([[70, -71]])})[0].any()


@pytest.mark.parametrize(
    "graph", [tied_embedding(product=False), tied_embedding(attributes=", gather_axis=1", product=False)]
)
def test_tied_embedding_near_misses(graph):
    assert "GatherColumns" not in load(graph).operators()
