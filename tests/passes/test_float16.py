"""Float16 values stay in f32 wherever ONNX Runtime keeps them so, and round where a model means them to."""

import ml_dtypes
import numpy as np
import pytest

import lissom
from support import assert_model, load, model, random
from support.oracles import run_onnxruntime

f16, f32 = np.float16, np.float32
# The squares of x, and f and its like, pass the range of float16 at both ends.
FEEDS = {
    "x": f16([[300, -400], [1e-4, 2.5]]),
    "f": f32([[1e5, -3e38], [1e-12, 2.5001]]),
    "d": np.float64([[1e5, -1e9], [1e-12, 0.1]]),
    "n": np.int64([[100000, -70000], [2049, 3]]),
}
INPUTS = "float16[2,2] x, float[2,2] f, double[2,2] d, int64[2,2] n"
CONSTANTS = {"w": f16([[384, 0], [0, 1024]]), "large": f32(1e5), "tiny": f32(1e-9), "ones": [1, 1]}


@pytest.mark.parametrize(("outputs", "nodes"), [
    # Between nodes.
    ("float16 y", "s = Mul(x, x) t = ReduceSum(s) r = Sqrt(t) y = Div(x, r)"),
    ("float16 y", "s = Mul(x, x) t = Transpose(s) y = Sqrt(t)"),
    ("float16 y", "s = Mul(x, x) t = Max(s, x) y = Sqrt(t)"),
    ("float16 y", "s = Mul(x, x) t = Cast<to=10>(s) y = Sqrt(t)"),
    ("float16 y, float16 s", "s = Mul(x, x) y = Sqrt(s)"),
    ("float16 y", "s = Mul(w, w) r = Sqrt(s) y = Add(x, r)"),
    ("bool y", "s = Mul(x, x) t = MatMul(s, w) y = Equal(s, t)"),
    # Into the model's own casts.
    ("float y", "m = MatMul(x, w) c = Cast<to=1>(m) y = LpNormalization(c)"),
    ("float y", "s = Mul(x, x) y = Cast<to=1>(s)"),
    ("float y", "s = Mul(x, x) y = CastLike(s, f)"),
    ("double y", "s = Mul(x, x) y = Cast<to=11>(s)"),
    ("int64 y", "s = Mul(x, x) y = Cast<to=7>(s)"),
    ("bool y", "s = Mul(x, x) y = Cast<to=9>(s)"),
    ("float y", "s = Mul(w, w) c = Cast<to=1>(s) y = Add(c, f)"),
    # Out of them.
    ("float16 y", "h = Cast<to=10>(f) y = Div(h, h)"),
    ("float16 y", "h = CastLike(f, x) y = Div(h, h)"),
    ("float16 y", "h = Cast<to=10>(d) y = Div(h, h)"),
    ("float16 y", "h = Cast<to=10>(n) y = Div(h, x)"),
    ("float16 y, float16 h", "h = Cast<to=10>(f) y = Div(h, h)"),
    ("float16 y", "h = Cast<to=10>(large) y = Div(x, h)"),
    ("float16 y", "h = Cast<to=10>(tiny) z = Sub(x, x) e = Add(z, h) y = Div(z, e)"),
    ("bool y", "h = Cast<to=10>(f) y = Equal(h, x)"),
    ("float16 y", "h = Cast<to=10>(f) c = Less(x, w) m = Where(c, h, x) y = Softmax(m)"),
    ("float y", "h = Cast<to=10>(f) t = Trilu(h) y = Cast<to=1>(t)"),
    ("float y", "s = Mul(x, x) t = Tile(s, ones) y = Cast<to=1>(t)"),
    # These round.
    ("float y", "h = Cast<to=10>(f) y = Cast<to=1>(h)"),
    ("float y", "h = Cast<to=10>(f) t = Transpose(h) y = Cast<to=1>(t)"),
    ("float16 y", "h = Cast<to=10>(f) t = Transpose(h) y = Div(t, t)"),
    ("float16 y", "h = Cast<to=10>(f) y = Round(h)"),
    ("float y", "s = Mul(x, x) t = Transpose(s) y = Cast<to=1>(t)"),
    ("float y, float16 s", "s = Mul(x, x) y = Cast<to=1>(s)"),
    ("bool y", "s = Mul(x, x) y = IsInf(s)"),
])  # fmt: skip
def test_as_onnx_runtime(outputs, nodes):
    outputs = outputs.replace(", ", ",").replace(" ", "[2,2] ")
    graph = model(f"({INPUTS}) => ({outputs}) {{ {nodes} }}", 21, **CONSTANTS)
    graph.ir_version = 10
    assert_model(graph, FEEDS, run_onnxruntime(graph, FEEDS), atol=0)


@pytest.mark.parametrize("opset", [11, 12])
def test_an_operator_that_gains_a_float16_kernel(opset):
    graph = model(
        f"({INPUTS}) => (float[2,2] y) {{ h = Cast<to=10>(f) m = Max(h, x) y = Cast<to=1>(m) }}", opset
    )
    graph.ir_version = 10
    assert_model(graph, FEEDS, run_onnxruntime(graph, FEEDS), atol=0)


def test_in_a_branch():
    graph = model("""(float16[2,2] x, bool c) => (float[2,2] y) {
        y = If(c) <then_branch = t () => (float[2,2] a) { s = Mul(x, x) a = Cast<to=1>(s) },
                   else_branch = e () => (float[2,2] b) { b = Cast<to=1>(x) }> }""")
    assert_model(graph, {"x": FEEDS["x"], "c": True}, FEEDS["x"].astype(f32) ** 2, atol=0)


def test_a_cast_to_bfloat16_rounds():
    graph = model("(float[1] f) => (float[1] y) { h = Cast<to=16>(f) n = Neg(h) y = Cast<to=1>(n) }")
    f = f32([1.001])
    assert_model(graph, {"f": f}, -f.astype(ml_dtypes.bfloat16).astype(f32))


NARROW = {"float16": f16, "bfloat16": ml_dtypes.bfloat16}


@pytest.mark.parametrize("kind", NARROW)
@pytest.mark.parametrize(
    ("nodes", "operator"),
    [
        ("y = MatMul(x, w)", "MatMul"),
        ("y = Gemm<transB=1, alpha=2.0>(x, w, b)", "Gemm"),
        ("t = Transpose(w) p = MatMul(x, t) s = Mul(p, b) a = Add(s, b) y = Relu(a)", "FusedMatMul"),
        # The residual has other rows than the product, so the fallback graph runs.
        ("p = MatMul(row, w) y = Add(p, x)", "FusedMatMul"),
    ],
)
def test_narrow_weights_give_the_result_of_f32_ones(kind, nodes, operator):
    def run_as(name, dtype):
        x, row, w, b = (
            random(*shape, seed=i).astype(NARROW[kind]).astype(dtype)
            for i, shape in enumerate([(3, 40), (1, 40), (40, 40), (40,)])
        )
        session = load(
            model(f"({name}[M,40] x, {name}[N,40] row) => ({name}[M,40] y) {{ {nodes} }}", w=w, b=b)
        )
        assert [name for name in session.operators() if name != "Cast"] == [operator]
        return session.run(None, {"x": x, "row": row})[0]

    np.testing.assert_array_equal(run_as(kind, NARROW[kind]), run_as("float", f32).astype(NARROW[kind]))


def test_a_model_may_not_mix_types_itself():
    graph = model("(float[2,2] x) => (float[2,2] y) { y = MatMul(x, w) }", w=np.eye(2, dtype=f16))
    with pytest.raises(lissom.Error, match="an earlier input makes it float"):
        load(graph)


@pytest.mark.parametrize("kind", NARROW)
@pytest.mark.parametrize(
    ("nodes", "x", "w"),
    [
        ("y = Conv<strides=[2, 2]>(x, w)", (1, 6, 9, 9), (70, 6, 3, 3)),
        ("c = Conv<group=2>(x, w) y = Relu(c)", (2, 40, 5), (34, 20, 2)),
        ("y = ConvTranspose<group=2, strides=[2, 3]>(x, w)", (1, 6, 4, 5), (6, 19, 3, 4)),
        # Winograd's method and the depthwise kernels widen their filters when they pack them.
        ("y = Conv<pads=[1, 1, 1, 1]>(x, w)", (1, 48, 24, 24), (48, 48, 3, 3)),
        ("y = Conv<group=8>(x, w)", (1, 8, 6, 6), (8, 1, 3, 3)),
    ],
)
def test_narrow_filters_give_the_result_of_f32_ones(kind, nodes, x, w):
    def run_as(name, dtype):
        image, filters = (random(*shape).astype(NARROW[kind]).astype(dtype) for shape in (x, w))
        signature = f"({name}{list(x)} x) => ({name}[{','.join('?' * len(x))}] y)"
        return load(model(f"{signature} {{ {nodes} }}", w=filters)).run(None, {"x": image})[0]

    np.testing.assert_array_equal(run_as(kind, NARROW[kind]), run_as("float", f32).astype(NARROW[kind]))
