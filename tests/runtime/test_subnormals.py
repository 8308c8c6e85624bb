"""Subnormal numbers count, unless a session asks for them to be flushed."""

import platform

import numpy as np
import pytest

import lissom
from support import assert_model, load, model, random

f32 = np.float32
TINY, HUGE = f32(1e-39), f32(1e30)
EYE = np.eye(32, dtype=f32)
CENTRE = np.pad(f32([[1]]), 1)


@pytest.mark.parametrize(("node", "shape", "w"), [
    ("MatMul(x, w)", (4, 32), EYE),
    ("Gemm(x, w)", (1, 32), EYE),
    ("Conv(x, w)", (1, 32, 4, 4), EYE[:, :, None, None]),
    ("Conv<pads=[1,1,1,1]>(x, w)", (1, 32, 24, 24), EYE[:, :, None, None] * CENTRE),
    ("Conv<pads=[2,2]>(x, w)", (1, 32, 300), EYE[:, :, None] * f32([0, 0, 1, 0, 0])),
    ("Conv<group=32, pads=[1,1,1,1]>(x, w)", (1, 32, 4, 4), np.tile(CENTRE, (32, 1, 1, 1))),
    ("ConvTranspose(x, w)", (1, 32, 4, 4), EYE[:, :, None, None]),
])  # fmt: skip
@pytest.mark.parametrize(("element", "weight"), [(TINY, HUGE), (HUGE, TINY), (TINY, f32(1))])
def test_products_keep_them(node, shape, w, element, weight):
    graph = model(f"(float{list(shape)} x) => (y) {{ y = {node} }}", w=w * weight)
    assert_model(graph, {"x": np.full(shape, element)}, np.full(shape, element * weight), rtol=1e-3, atol=0)


def test_attention_keeps_them():
    nodes = "s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)"
    graph = model(f"(float[5,4] q, float[4,6] k, float[6,3] v) => (y) {{ {nodes} }}")
    feeds = {"q": random(5, 4), "k": random(4, 6), "v": np.full((6, 3), TINY)}
    assert_model(graph, feeds, np.full((5, 3), TINY), rtol=1e-3, atol=0)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_makes_none(axis):
    x = np.zeros((100, 100), f32)
    x[50:, :50] = x[:50, 50:] = np.linspace(-90, -80, 50)
    (y,) = load(model(f"(float[100,100] x) => (y) {{ y = Softmax<axis={axis}>(x) }}")).run(None, {"x": x})
    assert np.finfo(f32).tiny <= y[y > 0].min() < 2 * np.finfo(f32).tiny


@pytest.mark.skipif(
    platform.machine().lower() not in ("x86_64", "amd64", "aarch64", "arm64"), reason="no such mode"
)
def test_the_entry_flushes_them_for_its_own_runs_on_all_threads():
    graph = model(
        "(float[N,256] x) => (y, z) { y = MatMul(x, w) z = Mul(x, k) }", w=np.eye(256, dtype=f32), k=HUGE
    )
    options = lissom.SessionOptions(intra_op_num_threads=2)
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    flushing, keeping = lissom.InferenceSession(graph.SerializeToString(), options), load(graph, threads=2)
    feeds = {"x": np.zeros((1024, 256), f32)}
    feeds["x"][:, 0] = TINY
    for _ in range(3):
        assert not any(result.any() for result in flushing.run(None, feeds))
        assert TINY * f32(2) > 0
        assert all(result[:, 0].all() for result in keeping.run(None, feeds))
    with pytest.raises(lissom.Error):
        flushing.run(None, {"x": np.zeros((1, 3), f32)})
    assert TINY * f32(2) > 0
