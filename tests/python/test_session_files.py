"""The options that write files or bring tensors: saved models, traces and initializers."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import lissom
from support import assert_same, model, ramp, reference

X, W = ramp(2, 3), ramp(3) + 1
BRANCHES = """(float[N,3] x, bool c) => (float[N,3] y) {
    twice = Add(w, w)  n = Neg(x)
    y = If(c) <then_branch = a () => (float[N,3] t) { u = Mul(n, twice)  t = Add(u, w) },
               else_branch = b () => (float[N,3] t) { t = Identity(n) }> }"""


def load(source, options):
    return lissom.InferenceSession(source.SerializeToString(), options)


def scaling():
    return model("(float[N,3] x) => (float[N,3] y) { y = Mul(x, w) }", w=W)


@pytest.mark.parametrize(
    ("text", "initializers", "operators"),
    [
        (
            "(float[N,3] x) => (float[N,3] y) { t = Add(w, w)  u = Identity(x)  y = Mul(u, t) }",
            {"w": W},
            ["Mul"],
        ),
        ("(float[N,3] x) => (float[N,3] y) { t = Sigmoid(x)  y = Mul(x, t) }", {}, ["Sigmoid", "Mul"]),
        ("(float[N,3] x, float[3] w) => (float[N,3] y) { y = Mul(x, w) }", {"w": W}, ["Mul"]),
        (
            "(float[N,3] x) => (float[N,3] x, float[N,3] a, float[N,3] b, float[3] k) "
            "{ a = LeakyRelu<alpha=0.25>(x)  b = Identity(a)  k = Neg(w) }",
            {"w": W},
            ["LeakyRelu", "Identity", "Identity"],
        ),
        (
            "(float[N,3] x) => (float[N,3] y, string[2] s) "
            "{ d = DequantizeLinear(q, w)  y = Add(x, d)  s = Identity(t) }",
            {"q": np.array([-8, 1, 7], ml_dtypes.int4), "w": np.float32(2), "t": np.array(["é", ""], object)},
            ["DequantizeLinear", "Add", "Identity"],
        ),
        (BRANCHES, {"w": W}, ["Neg", "If"]),
    ],
)
def test_the_saved_model_is_valid_and_gives_the_same(tmp_path, text, initializers, operators):
    source = model(text, opset=21, **initializers)
    source.ir_version = 10
    onnx.helper.set_model_props(source, {"key": "value"})
    path = tmp_path / "saved.onnx"
    load(source, lissom.SessionOptions(optimized_model_filepath=str(path)))
    assert list(tmp_path.iterdir()) == [path]
    saved = onnx.load(path)
    onnx.checker.check_model(saved, full_check=True)
    assert [node.op_type for node in saved.graph.node] == operators
    assert (saved.graph.input, saved.graph.output) == (source.graph.input, source.graph.output)
    assert saved.metadata_props == source.metadata_props
    for choice in (False, True):
        feeds = {"x": X - 2} | ({"c": np.array(choice)} if text is BRANCHES else {})
        for runtime in (lissom, onnxruntime):
            assert_same(runtime.InferenceSession(path).run(None, feeds), reference(source, feeds))


def test_a_model_may_be_saved_over_its_own_file(tmp_path):
    path, w = tmp_path / "model.onnx", ramp(8192)
    onnx.save(model("(float[8192] x) => (float[8192] y) { y = Add(x, w) }", w=w), path)
    first = lissom.InferenceSession(path, lissom.SessionOptions(optimized_model_filepath=str(path)))
    for session in (first, lissom.InferenceSession(path)):
        assert_same(session.run(None, {"x": w}), [w * 2])


def test_a_failed_save_leaves_nothing(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(lissom.Error, match=r"cannot write.*folder"):
        load(scaling(), lissom.SessionOptions(optimized_model_filepath=str(tmp_path / "folder")))
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


def test_the_trace_has_onnx_runtimes_form(tmp_path):
    source = scaling()
    source.graph.node[0].name = 'a "é"\\\n{}@@'
    options = lissom.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "trace"))
    session = lissom.InferenceSession(source.SerializeToString().replace(b"@@", b"\xc3\xff"), options)
    for _ in range(2):
        session.run(None, {"x": X})
    path = Path(session.end_profiling())
    session.run(None, {"x": X})
    assert list(tmp_path.iterdir()) == [path] and session.end_profiling() == str(path)

    loading, starting, run, step, *second = json.loads(path.read_text())
    assert [event["name"] for event in (loading, starting, run)] == [
        "model_loading_array",
        "session_initialization",
        "model_run",
    ]
    assert (step["cat"], step["ph"], step["args"]["op_name"]) == ("Node", "X", "Mul")
    assert step["name"] == 'a "é"\\\n{}\xc3\xff_kernel_time'
    assert run["ts"] <= step["ts"] <= step["ts"] + step["dur"] <= run["ts"] + run["dur"]
    assert len(second) == 2


def test_the_trace_is_written_when_the_session_ends(tmp_path):
    assert load(scaling(), None).end_profiling() == ""
    load(scaling(), lissom.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "trace")))
    assert len(list(tmp_path.glob("trace_*.json"))) == 1


def test_a_given_initializer_reaches_subgraphs_and_defaults():
    options = lissom.SessionOptions()
    options.add_initializer("w", lissom.OrtValue.ortvalue_from_numpy(W * 5))
    feeds = {"x": X, "c": np.array(True)}
    assert_same(
        load(model(BRANCHES, w=W), options).run(None, feeds), reference(model(BRANCHES, w=W * 5), feeds)
    )
    overridable = model("(float[N,3] x, float[3] w) => (float[N,3] y) { y = Mul(x, w) }", w=W)
    assert_same(load(overridable, options).run(None, {"x": X}), [X * W * 5])
    with pytest.raises(lissom.Error, match=r"'w' is float\[1\], but the tensor given for it is float\[3\]"):
        load(model(BRANCHES, w=W[:1]), options)
