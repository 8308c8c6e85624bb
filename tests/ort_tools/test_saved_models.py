"""Saved optimised models, which ONNX Runtime's tools go on with, against those of its basic level."""

import re
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.transformers.onnx_utils import extract_raw_data_from_model

import lissom
from support import assert_same, model, random

IMAGE, ROWS, TOKENS = "(float[N,3,6,6] x) => (y)", "(float[N,4] x) => (y)", "(float[N,L,4] x) => (y)"
SIZES = {"N": 2, "L": 3}
NORMALIZED = "y = BatchNormalization(t, gain, bias, mean, variance)"
SPLIT_HEADS = """s = Shape(x)  n = Gather(s, at0)  l = Gather(s, at1)
                 target = Concat<axis=0>(n, l, heads)  h = Reshape(x, target)"""
CONSTANTS = {
    "filter": random(4, 3, 3, 3),
    "column": random(4, 1, 1),
    "matrix": random(4, 4),
    "gain": random(4) + 3,
    "bias": random(4),
    "mean": random(4) / 2,
    "variance": abs(random(4)) + 1,
    "half": np.float32(0.5),
    "half_too": np.float32(0.5),
    "one": np.float32(1),
    "zero": np.float32(0),
    "yes": np.array(True),
    "at0": np.array([0]),
    "at1": np.array([1]),
    "at2": np.array([2]),
    "heads": np.array([2, 2]),
    "same": np.array([0, 0, 4]),
    "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
}

# What the quantisers count on.
CHANGED = {
    "batch normalisation": (IMAGE, f"t = Conv(x, filter)  {NORMALIZED}"),
    "scale and shift": (IMAGE, "c = Conv(x, filter)  t = Mul(c, column)  y = Add(t, column)"),
    "padding": (IMAGE, "p = Pad(x, pads)  y = Conv(p, filter)"),
    "bias of matrices": (ROWS, "t = MatMul(x, matrix)  y = Add(t, bias)"),
    "idle nodes": (ROWS, "a = Dropout(x)  c = Identity(a)  d = Cast<to=1>(c)  y = Relu(d)"),
    "neutral numbers": (ROWS, "r = Relu(x)  m = Mul(r, one)  n = Neg(m)  s = Add(n, zero)  y = Abs(s)"),
    "transposes": (TOKENS, "a = Transpose<perm=[1,0,2]>(x)  b = Transpose<perm=[0,2,1]>(a)  y = Relu(b)"),
    "transposed weights": (TOKENS, "w = Transpose(matrix)  y = MatMul(x, w)"),
    "equal nodes": (ROWS, "a = Relu(x)  b = Relu(x)  y = Add(a, b)"),
    "a fixed shape": ("(float[2,4] x) => (y)", "s = Shape(x)  c = ConstantOfShape(s)  y = Max(x, c)"),
    "a known branch": (
        ROWS,
        "t = If(yes) <then_branch = a () => (float[N,4] u) { u = Neg(x) }, "
        "else_branch = b () => (float[N,4] v) { v = Abs(x) }>  y = Relu(t)",
    ),
}

# What the optimiser for transformers looks for, and a load removes.
KEPT = {
    "a scale from a fixed size": (
        TOKENS,
        "s = Shape(x)  d = Gather(s, at2)  f = Cast<to=1>(d)  r = Sqrt(f)  y = Div(x, r)",
    ),
    "sizes from another tensor": (
        TOKENS,
        "r = Relu(x)  " + SPLIT_HEADS.replace("Reshape(x", "Reshape(r") + "  y = Relu(h)",
    ),
    "an idle expansion": (TOKENS, "s = Shape(x)  e = Expand(x, s)  y = Relu(e)"),
    "an idle reshape": (TOKENS, "r = Reshape(x, same)  y = Relu(r)"),
    "an idle concatenation": (TOKENS, "c = Concat<axis=1>(x)  y = Relu(c)"),
    "a scaled product": (TOKENS, "t = MatMul(x, matrix)  y = Mul(t, half)"),
    "bias of a batch": (TOKENS, "t = MatMul(x, matrix)  y = Add(t, bias)"),
    "equal sizes": (TOKENS, "r = Relu(x)  a = Shape(x)  b = Shape(r)  y = Add(a, b)"),
    "equal constants": (ROWS, "a = Mul(x, half)  b = Mul(x, half_too)  y = Add(a, b)"),
}


def graph_of(signature, nodes):
    used = {name: CONSTANTS[name] for name in re.findall(r"\w+", nodes) if name in CONSTANTS}
    return model(f"{signature} {{ {nodes} }}", opset=17, **used)


def saved(runtime, source, path, level="ORT_ENABLE_BASIC"):
    """The session, and its file."""
    options = runtime.SessionOptions()
    options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(path)
    session = runtime.InferenceSession(
        source.SerializeToString(), options, disabled_optimizers=["ConstantSharing"]
    )
    return session, onnx.load(path)


def feeds_for(session):
    return {"x": random(*(SIZES.get(size, size) for size in session.get_inputs()[0].shape))}


def operators(source):
    return Counter(node.op_type for node in source.graph.node)


@pytest.mark.parametrize("name", [*CHANGED, *KEPT])
def test_the_nodes_are_those_of_onnxruntimes_basic_level(name, tmp_path):
    source = graph_of(*(CHANGED | KEPT)[name])
    oracle, theirs = saved(onnxruntime, source, tmp_path / "theirs.onnx")
    session, ours = saved(lissom, source, tmp_path / "ours.onnx")
    assert operators(ours) == operators(theirs)
    assert (operators(ours) == operators(source)) == (name in KEPT)
    feeds = feeds_for(oracle)
    for runner in (session, onnxruntime.InferenceSession(tmp_path / "ours.onnx")):
        assert_same(runner.run(None, feeds), oracle.run(None, feeds))


def test_the_number_of_heads_can_be_read_from_a_reshape(tmp_path):
    _, ours = saved(lissom, graph_of(TOKENS, f"{SPLIT_HEADS}  y = Relu(h)"), tmp_path / "ours.onnx")
    assert operators(ours) == {"Reshape": 1, "Relu": 1}
    assert [onnx.numpy_helper.to_array(each).tolist() for each in ours.graph.initializer] == [[0, 0, 2, 2]]


@pytest.mark.parametrize("name", ["batch normalisation", "a scale from a fixed size"])
def test_saving_does_not_change_the_session(name, tmp_path):
    source = graph_of(*(CHANGED | KEPT)[name])
    session, _ = saved(lissom, source, tmp_path / "ours.onnx")
    plain = lissom.InferenceSession(source.SerializeToString())
    assert session.operators() == plain.operators()
    assert_same(session.run(None, feeds_for(plain)), plain.run(None, feeds_for(plain)), 0, 0)


def test_nothing_changes_without_optimisation(tmp_path):
    source = graph_of(*CHANGED["batch normalisation"])
    _, ours = saved(lissom, source, tmp_path / "ours.onnx", "ORT_DISABLE_ALL")
    assert operators(ours) == operators(source)


def test_values_behind_an_operator_that_onnx_does_not_know_have_types(tmp_path):
    source = graph_of(ROWS, "g = com.microsoft.Gelu(x)  t = MatMul(g, matrix)  y = Relu(t)")
    _, ours = saved(lissom, source, tmp_path / "ours.onnx")
    types = {value.name: value.type.tensor_type.elem_type for value in ours.graph.value_info}
    assert types == dict.fromkeys("gt", onnx.TensorProto.FLOAT)


def test_weights_that_the_tools_pass_beside_the_model_are_saved(tmp_path):
    source = graph_of(*CHANGED["batch normalisation"])
    oracle = onnxruntime.InferenceSession(source.SerializeToString())
    names, values = extract_raw_data_from_model(source)
    options = lissom.SessionOptions(optimized_model_filepath=str(tmp_path / "ours.onnx"))
    arrays = [value.numpy() for value in values]
    options.add_external_initializers(list(names), list(map(lissom.OrtValue.ortvalue_from_numpy, arrays)))
    lissom.InferenceSession(source.SerializeToString(), options)
    reloaded = onnxruntime.InferenceSession(tmp_path / "ours.onnx")
    assert_same(reloaded.run(None, feeds_for(oracle)), oracle.run(None, feeds_for(oracle)))
