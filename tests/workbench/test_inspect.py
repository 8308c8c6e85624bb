"""lissom inspect"""

import json

import numpy as np
import onnx
import pytest

from lissom import workbench
from lissom.workbench import InputError
from lissom.workbench.feeds import Inputs
from lissom.workbench.inspection import Fusion, NearMiss, Operator
from support import model, random

LAYERS = """(float[N,64] x) => (float[N,8] y) {
    [first] a = MatMul(x, w)  [bias] b = Add(a, c)  [relu] r = Relu(b)
    i = Identity(r)  [second] y = MatMul(i, v)
}"""


@pytest.fixture
def layers():
    graph = model(LAYERS, opset=18, w=random(64, 32), c=random(32), v=random(32, 8))
    onnx.helper.set_model_props(graph, {"licence": "MIT"})
    onnx.save(graph, "m.onnx")
    return "m.onnx"


def test_report(layers):
    report = workbench.inspect(layers, Inputs(dims={"N": 100}))
    assert report.ok and report.opsets == {"ai.onnx": 18}
    assert report.metadata.custom_metadata_map == {"licence": "MIT"}
    assert [(value.name, value.shape) for value in report.inputs] == [("x", ["N", 64])]
    assert report.parameters == {"float": 64 * 32 + 32 + 32 * 8}
    assert report.operators[0] == Operator("MatMul", 2, True)
    assert report.nodes == {"read": 5, "simplify": 4, "lower": 2} and report.rewrites["identity"] == 1
    assert report.fusions == [Fusion("FusedMatMul", ["MatMul", "Add", "Relu"], ["relu"])]
    assert report.near_misses == []
    assert report.cost.shapes == {"x": [100, 64], "y": [100, 8]}
    assert report.cost.flops == 2 * 100 * (64 * 32 + 32 * 8)
    assert report.cost.weight_bytes >= 4 * 64 * 32 and report.cost.working_bytes >= 4 * 100 * (32 + 8)


def test_command(command, layers):
    assert "MatMul Add Relu" in command("lissom inspect m.onnx")
    assert json.loads(command("lissom inspect m.onnx --json --dim N=3"))["cost"]["shapes"]["y"] == [3, 8]


def test_fusion_in_float16_lists_each_node_once():
    text = """(float16[2,4,8] q, float16[2,8,4] k, float16[2,4,8] v) => (float16[2,4,8] y) {
        s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)
    }"""
    onnx.save(model(text), "m.onnx")
    report = workbench.inspect("m.onnx")
    (fusion,) = report.fusions
    assert sorted(fusion.parts) == ["MatMul", "MatMul", "Softmax"] and not report.near_misses


def test_near_miss_has_its_reason():
    text = "(float[4] x) => (float[4] y, float[4] s) { s = Sigmoid(x)  [gate] y = Mul(x, s) }"
    onnx.save(model(text), "m.onnx")
    (miss,) = workbench.inspect("m.onnx").near_misses
    assert miss == NearMiss(miss.fusion, "an intermediate result is used elsewhere", ["gate"])


def test_fusion_that_falls_back_is_a_near_miss():
    text = "(float[N,4] x, float[M,4] z) => (float[K,4] y) { t = MatMul(x, w)  [sum] y = Add(t, z) }"
    onnx.save(model(text, w=random(4, 4)), "m.onnx")
    assert not workbench.inspect("m.onnx", Inputs(dims={"N": 3, "M": 3})).near_misses
    (miss,) = workbench.inspect("m.onnx", Inputs(dims={"N": 1, "M": 3})).near_misses
    assert (miss.fusion, miss.nodes) == ("FusedMatMul", ["sum"]) and "these shapes" in miss.reason


def test_unsupported_model_is_still_described(command):
    text = "(float[2] x) => (float[2] y) { a = acme.Warp(x)  b = acme.Warp(a)  y = Relu(b) }"
    onnx.save(model(text), "m.onnx")
    report = workbench.inspect("m.onnx")
    assert not report.ok and "acme::Warp" in report.load_error and report.inputs[0].name == "x"
    assert report.operators == [Operator("acme::Warp", 2, False), Operator("Relu", 1, True)]
    assert "unsupported operator" in command("lissom inspect m.onnx", status=3)


def test_failed_run_is_a_fault_only_with_real_inputs():
    onnx.save(model("(int64[1] i) => (float[1] y) { y = Gather(w, i) }", w=random(1)), "m.onnx")
    made_up, given = workbench.inspect("m.onnx"), workbench.inspect("m.onnx", {"i": np.array([5])})
    assert made_up.ok and made_up.cost is None and "made-up" in made_up.run_error
    assert not given.ok and "index 5" in given.run_error
    with pytest.raises(InputError, match="no free dimension"):
        workbench.inspect("m.onnx", Inputs(dims={"N": 1}))


def test_packed_weights_count_one_by_one():
    text = """(float[1,32] x) => (float[1,4] y) {
        y = com.microsoft.MatMulNBits<K=32, N=4, block_size=32>(x, w, s)
    }"""
    onnx.save(model(text, w=np.ones((4, 1, 16), np.uint8), s=random(4)), "m.onnx")
    assert workbench.inspect("m.onnx").parameters == {"4-bit": 128, "float": 4}
