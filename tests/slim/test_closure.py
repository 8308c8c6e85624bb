"""A selection holds all that loading and binding can use, and little else."""

import re

import numpy as np
import onnx
import pytest

import lissom
from bench.cache import CACHE, ROOT
from conformance import node_cases
from graphs.test_random_graphs import build
from lissom import _engine
from slim.closure import assert_closed, holdings
from support import model, random
from support.quantized import codes, i8, scales, u8

FEATURES = (ROOT / "src/slim/features.def").read_text()


def selected(text):
    requirements = _engine.Requirements()
    requirements.add_config(text.encode(), "test")
    return holdings(requirements)


def test_node_cases(tmp_path):
    used = set()
    for name, case in node_cases.load(CACHE).items():
        try:
            lissom.InferenceSession(case.model)
        except lissom.errors.NotImplemented:
            continue
        (path := tmp_path / f"{name}.onnx").write_bytes(case.model)
        used |= assert_closed(path, [inputs for inputs, _ in case.data_sets])
    assert {"MatMul", "lissom::Elementwise", "wide-products"} <= used


def test_random_graphs(tmp_path):
    """Each rewrite has a motif."""
    used = set()
    for seed in range(150):
        graph, runs = build(seed, [3 * seed, 3 * seed + 1, 3 * seed + 2]).finish()
        if graph.graph.output:
            onnx.save(graph, path := tmp_path / f"graph{seed}.onnx")
            used |= assert_closed(path, runs)
    assert {"lissom::FusedAttention", "lissom::FusedConv", "LayerNormalization"} <= used


QUANTIZED = """(float[N,32] x) => (float[] y) {
    q = QuantizeLinear(x, s, zero)  a = DequantizeLinear(q, s, zero)  w = DequantizeLinear(b, s)"""


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        (QUANTIZED + " y = Gemm(a, w) }", (2, 32), "lissom::FusedMatMulInteger"),
        (QUANTIZED + " y = MatMul(a, w) }", (2, 32), "lissom::FusedMatMulInteger"),
        (QUANTIZED + " y = MatMul(x, w) }", (2, 32), "com.microsoft::MatMulNBits"),
        ("(float[1,64,H,W] x) => (float[] y) { y = Conv(x, filters) }", (1, 64, 32, 32), "winograd"),
        ("(float[N,N] x) => (float[] y) { y = MatMul(x, x) }", (2, 2), "fed-products"),
        ("(float[N] x) => (string[N] y) { y = Cast<to=8>(x) }", (2,), "text-casts"),
    ],
)
def test_quantised_products_and_features(tmp_path, text, shape, expected):
    constants = {"s": scales(), "zero": u8(3), "b": codes(32, 32, dtype=i8), "filters": random(64, 64, 3, 3)}
    onnx.save(model(text, 21, **constants), path := tmp_path / "model.onnx")
    used = assert_closed(path, [{"x": random(*shape)}])
    assert expected in used


def test_the_check_notices_what_is_missing(tmp_path):
    onnx.save(model("(double[2,2] x) => (double[2,2] y) { y = MatMul(x, x) }"), path := tmp_path / "m.onnx")
    assert "wide-products" in assert_closed(path, [{"x": np.eye(2)}])
    assert "wide-products" not in selected('ai.onnx;13;MatMul{"inputs": {"0": ["float"]}}')


def test_every_declared_operator_exists():
    everything = selected("!no_ops_specified_means_all_ops_are_required")
    on_request = re.findall(r'^LISSOM_FEATURE\("(.*)", on_request', FEATURES, re.M)
    assert set(_engine.features()) - everything == set(on_request)


def test_every_family_of_rewrites_is_a_feature():
    sources = "".join(path.read_text() for path in (ROOT / "src/passes").rglob("rewrites.h"))
    families = set(re.findall(r"^std::span<const Rewrite> (\w+)\(\);", sources, re.M))
    listed = re.findall(r"^LISSOM_REWRITES\(.*, (\w+)\)", FEATURES, re.M)
    assert families == set(listed)
    for stage in "canonicalize/functions.cpp", "lower/lower.cpp":
        assert not re.search(r"\w+_rewrites\(\)", (ROOT / "src/passes" / stage).read_text())


def test_a_float_transformer_needs_no_convolution_or_quantisation():
    held = selected("ai.onnx;17;Add,Div,Erf,Gemm,MatMul,Mul,Relu,Reshape,Softmax,Transpose")
    assert {"Gelu", "lissom::FusedAttention", "lissom::FusedMatMul"} <= held
    assert not [name for name in held if re.search("Conv|Integer|Q|Bits|quantized|winograd", name)]


def test_every_feature_is_documented():
    rows = "".join(re.findall(r"^\| `.*", (ROOT / "docs/deployment.md").read_text(), re.M))
    assert not [name for name in _engine.features() if f"`{name}`" not in rows and "-rewrites" not in name]
