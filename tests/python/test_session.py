"""The parts of ONNX Runtime's API that describe and configure a session."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom as ort
from bench.cache import ROOT
from support import assert_same, load, model, ramp, random

SUM_AND_PRODUCT = model(
    """(float[N,3] a, float[?,3] b) => (float[N,3] sum, float[N,3] product) {
        sum = Add(a, b)  product = Mul(a, b)
    }"""
)
FEEDS = {"a": ramp(2, 3), "b": random(2, 3)}
SUM, PRODUCT = FEEDS["a"] + FEEDS["b"], FEEDS["a"] * FEEDS["b"]


def test_import_loads_only_numpy():
    script = "import sys; old = set(sys.modules); import lissom; print(*set(sys.modules) - old)"
    environment = os.environ | {"PYTHONPATH": str(Path(ort.__file__).parent.parent)}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    packages = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert {name for name in packages if not name.startswith("_")} == {"lissom", "numpy"}


def test_version_is_the_distribution_s():
    assert ort.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


@pytest.mark.parametrize("source", [str, Path, Path.read_bytes])
def test_loads_from(source, tmp_path):
    path = tmp_path / "modèle.onnx"
    onnx.save(SUM_AND_PRODUCT, path)
    assert_same(ort.InferenceSession(source(path), unknown_keyword=1).run(None, FEEDS), [SUM, PRODUCT])


def test_external_data(tmp_path):
    weights = random(64, 8)
    graph = model("(float[64,8] x) => (float[64,8] y) { y = Add(x, w) }", w=weights)
    onnx.save(graph, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    assert_same(ort.InferenceSession(tmp_path / "m.onnx").run(None, {"x": weights}), [2 * weights])


def test_output_names():
    session = load(SUM_AND_PRODUCT)
    assert_same(session.run(["product", "sum"], FEEDS), [PRODUCT, SUM])
    assert_same(session.run(output_names=("product",), input_feed=FEEDS), [PRODUCT])
    assert_same(session.run([], FEEDS), [SUM, PRODUCT])


def test_signature():
    session = load(SUM_AND_PRODUCT)
    assert [(value.name, value.type, value.shape) for value in session.get_inputs()] == [
        ("a", "tensor(float)", ["N", 3]),
        ("b", "tensor(float)", [None, 3]),
    ]
    assert [value.name for value in session.get_outputs()] == ["sum", "product"]


def test_overridable_initializer():
    session = load(model("(float[1] x, float[1] bias) => (float[1] y) { y = Add(x, bias) }", bias=[10.0]))
    assert [value.name for value in session.get_inputs()] == ["x"]
    assert [value.name for value in session.get_overridable_initializers()] == ["bias"]
    assert session.run(None, {"x": [1], "bias": [20]})[0] == 21
    assert session.run(None, {"x": [1]})[0] == 11


def test_metadata():
    graph = model("named (float x) => (float y) { y = Neg(x) }")
    graph.producer_name, graph.domain, graph.doc_string, graph.model_version = "maker", "org", "text", 7
    onnx.helper.set_model_props(graph, {"rate": "16000"})
    meta = load(graph).get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.description, meta.version) == ("maker", "org", "text", 7)
    assert (meta.graph_name, meta.custom_metadata_map) == ("named", {"rate": "16000"})


def test_unavailable_provider_warns():
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(SUM_AND_PRODUCT.SerializeToString(), providers=providers)
    assert session.get_providers() == ort.get_available_providers() == ["CPUExecutionProvider"]


def test_disabled_optimisation_keeps_the_nodes():
    graph = model("(float[2] x) => (float[2] y) { c = Neg(w)  y = Add(x, c) }", w=[1.0, 2.0])
    assert load(graph, rewrite=False).operators() == ["Neg", "Add"]
    assert len(load(graph).operators()) == 1


def test_options_have_onnx_runtime_s_attributes_and_defaults():
    import onnxruntime

    for name in ("SessionOptions", "RunOptions"):
        theirs, ours = getattr(onnxruntime, name)(), getattr(ort, name)()
        for attribute in dir(theirs):
            if not attribute.startswith("_") and not callable(value := getattr(theirs, attribute)):
                assert getattr(ours, attribute) == getattr(value, "value", value), attribute


def test_misspelt_option_is_refused():
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 1


def test_profile():
    graph = model("(float[8,16] x) => (float[8,4] y) { [product] y = MatMul(x, w) }", w=random(16, 4))
    (step,) = load(graph).profile({"x": random(8, 16)})
    assert step.nodes == ("product",)
    assert step.flops == 2 * 8 * 16 * 4
    assert step.shapes.endswith("[8,4]")


def test_trim_frees_working_memory():
    session = load(model("(float[N,N] x) => (float[N,N] y) { t = MatMul(x, x)  y = MatMul(t, x) }"))
    x = np.eye(256, dtype=np.float32)
    session.run(None, {"x": x})
    held = ort.allocated_bytes()
    session.trim()
    assert held - ort.allocated_bytes() >= x.nbytes
    assert_same(session.run(None, {"x": x}), [x])


def test_backend():
    from lissom import backend

    assert backend.supports_device("CPU") and not backend.supports_device("CUDA")
    assert_same(backend.prepare(SUM_AND_PRODUCT).run(list(FEEDS.values()))["product"], PRODUCT)
    assert_same(backend.run_model(SUM_AND_PRODUCT, FEEDS), [SUM, PRODUCT])
    for loaded in (
        SUM_AND_PRODUCT.SerializeToString(),
        load(SUM_AND_PRODUCT),
        backend.prepare(SUM_AND_PRODUCT),
    ):
        assert_same(backend.run(loaded, FEEDS), [SUM, PRODUCT])
    assert_same(backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [SUM]), [-SUM])


def test_any_shape_passes_for_a_scalar():
    session = load(model("(int64 rate) => (int64 y, int64[?] sizes) { y = Neg(rate)  sizes = Shape(rate) }"))
    for shape in ([], [1], [1, 1], [2, 3]):
        assert_same(session.run(None, {"rate": np.full(shape, 8)}), [np.full(shape, -8), np.int64(shape)])


def test_a_scan_may_walk_along_an_input_that_is_declared_as_a_scalar():
    scan = "y = Scan<num_scan_inputs = 1, body = step (float item) => (float z) { z = Neg(item) }>(x)"
    session = load(model(f"(float x) => (float[?] y) {{ {scan} }}"))
    assert_same(session.run(None, {"x": np.float32([1, 2])}), [np.float32([-1, -2])])


def test_a_batched_scan_along_a_declared_scalar_stacks_scalars():
    scan = 'y = Scan<num_scan_inputs = 1, body = step (float[] item) => (float[] z) { z = Neg(item) }>("", x)'
    session = load(model(f"(float x) => (float[] y) {{ {scan} }}", 8))
    assert_same(session.run(None, {"x": np.float32([[[1], [2]]])}), [np.float32([[-1, -2]])])


def test_a_scalar_on_which_much_depends_keeps_its_rewrites():
    chain = " ".join(f"x{i + 1} = Neg(x{i})" for i in range(16))
    session = load(model(f"(int64 x0) => (int64[?] sizes) {{ {chain} sizes = Shape(x16) }}"))
    assert session.operators() == []
    for shape in ([], [1], [2, 3]):
        assert_same(session.run(None, {"x0": np.full(shape, 8)}), [np.int64(shape)])
