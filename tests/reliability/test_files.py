"""A model's files change while a session uses them."""

import mmap
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import lissom
from support import assert_same, model, random
from support.adapters import write_adapter

TABLE = random(4096, 16)
FEEDS = {"i": np.array([0, 4095])}
CODES = (random(256, 256) * 40).astype(np.int8)

# Each way in which a large tensor may be read after loading: the graph, its initializers and its inputs.
READERS = {
    "embedding": ("(int64[N] i) => (y) { y = Gather(w, i) }", {"w": TABLE}, FEEDS),
    "folded view": (
        "(int64[N] i) => (y) { t = Reshape(w, shape)  y = Gather(t, i) }",
        {"w": TABLE.ravel(), "shape": np.array(TABLE.shape)},
        FEEDS,
    ),
    "tied": ("(int64[N] i) => (y) { e = Gather(w, i)  y = Gemm <transB = 1> (e, w) }", {"w": TABLE}, FEEDS),
    "packed": ("(float[N,4096] x) => (y) { y = MatMul(x, w) }", {"w": TABLE}, {"x": random(2, 4096)}),
    "packed late": (
        "(float[1,64,H,W] x) => (y) { y = Conv <pads = [1, 1, 1, 1]> (x, w) }",
        {"w": random(64, 64, 3, 3)},
        {"x": random(1, 64, 24, 24)},
    ),
    "element-wise": ("(float[16] x) => (y) { t = Mul(x, w)  y = Tanh(t) }", {"w": TABLE}, {"x": random(16)}),
    "fallback": (
        "(x) => (y) { p = MatMul(x, w)  q = Add(p, b)  y = Relu(q) }",
        {"w": TABLE.T.copy(), "b": random(4096)},
        {"x": random(16)},
    ),
    "dequantised": (
        "(float[N,256] x) => (y) { d = DequantizeLinear(w, s)  y = MatMul(x, d) }",
        {"w": CODES, "s": np.float32(0.1)},
        {"x": random(2, 256)},
    ),
    "output": ("(float[1] x) => (y, w) { y = Neg(x) }", {"w": TABLE}, {"x": random(1)}),
    "default": ("(int64[N] i, float[4096,16] w) => (y) { y = Gather(w, i) }", {"w": TABLE}, FEEDS),
    "branch": (
        """(int64[N] i, bool c) => (y) { y = If(c) <then_branch = a () => (t) { t = Gather(w, i) },
                                                   else_branch = b () => (u) { u = Neg(w) }> }""",
        {"w": TABLE},
        FEEDS | {"c": np.array(True)},
    ),
}


def save(path, table):
    onnx.save(model("(int64[N] i) => (y) { y = Gather(table, i) }", table=table), path)


def is_mapped(folder):
    return str(folder) in Path("/proc/self/maps").read_text()


def wipe(folder):
    for file in folder.iterdir():
        with file.open("rb+") as opened:
            opened.write(bytes(file.stat().st_size))


@pytest.mark.parametrize("level", [0, 99])
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("reader", READERS)
def test_a_session_owns_what_it_reads(reader, external, level, tmp_path):
    text, initializers, feeds = READERS[reader]
    graph, options = model(text, **initializers), lissom.SessionOptions(graph_optimization_level=level)
    expected = lissom.InferenceSession(graph.SerializeToString(), options).run(None, feeds)
    onnx.save(graph, tmp_path / "model.onnx", save_as_external_data=external, location="weights.bin")
    session = lissom.InferenceSession(tmp_path / "model.onnx", options)
    assert sys.platform != "linux" or not is_mapped(tmp_path)
    wipe(tmp_path)
    assert_same(session.run(None, feeds), expected, 0, 0)


def test_an_ort_file_and_an_adapter_may_be_emptied(tmp_path):
    text = "(int64[N] i, float[4096,16] extra) => (float[N,16] y) { t = Add(w, extra)  y = Gather(t, i) }"
    converting = onnxruntime.SessionOptions()
    converting.optimized_model_filepath, converting.log_severity_level = str(tmp_path / "model.ort"), 4
    source = model(text, opset=21, w=TABLE)
    source.ir_version = 10
    onnxruntime.InferenceSession(source.SerializeToString(), converting)
    session, adapter = lissom.InferenceSession(tmp_path / "model.ort"), lissom.LoraAdapter()
    adapter.Load(write_adapter(tmp_path / "a.onnx_adapter", extra=TABLE))
    options = lissom.RunOptions()
    options.add_active_adapter(adapter)
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    assert_same(session.run(None, FEEDS, options), [2 * TABLE[[0, -1]]])


@pytest.mark.parametrize("way", ["option", "entry"])
def test_a_file_stays_mapped_if_asked_and_may_be_replaced_by_a_rename(way, tmp_path):
    save(tmp_path / "model.onnx", TABLE)
    save(tmp_path / "new.onnx", -TABLE)
    options = lissom.SessionOptions(copy_files=way != "option")
    if way == "entry":
        options.add_session_config_entry("lissom.copy_files", "0")
    before = lissom.allocated_bytes()
    old = lissom.InferenceSession(tmp_path / "model.onnx", options)
    assert lissom.allocated_bytes() - before < TABLE.nbytes
    assert sys.platform != "linux" or is_mapped(tmp_path)
    os.replace(tmp_path / "new.onnx", tmp_path / "model.onnx")
    old.trim()
    assert_same(old.run(None, FEEDS), [TABLE[[0, -1]]])
    assert_same(lissom.InferenceSession(tmp_path / "model.onnx").run(None, FEEDS), [-TABLE[[0, -1]]])


@pytest.mark.parametrize("reader", ["embedding", "folded view", "tied", "packed", "packed late", "default"])
def test_sessions_of_one_file_hold_one_copy_of_the_weights(reader, tmp_path):
    text, initializers, feeds = READERS[reader]
    onnx.save(model(text, **initializers), tmp_path / "model.onnx")

    def started():
        session = lissom.InferenceSession(tmp_path / "model.onnx")
        session.run(None, feeds)
        session.trim()
        return session

    sessions = [started()]
    with_one = lissom.allocated_bytes()
    sessions += [started() for _ in range(7)]
    assert lissom.allocated_bytes() - with_one < initializers["w"].nbytes / 4


@pytest.mark.parametrize("reader", ["embedding", "packed", "packed late"])
def test_a_new_session_sees_a_change_that_left_the_files_times_alone(reader, tmp_path):
    """Writing again to a page of a mapping moves no time stamp."""
    text, initializers, feeds = READERS[reader]
    path, weights = tmp_path / "model.onnx", initializers["w"]
    onnx.save(model(text, w=weights), path)
    with path.open("rb+") as file, mmap.mmap(file.fileno(), 0) as content:
        content[:] = content[:]
        old = lissom.InferenceSession(path)
        [before] = old.run(None, feeds)
        content[:] = model(text, w=2 * weights).SerializeToString()
        assert_same(lissom.InferenceSession(path).run(None, feeds), [2 * before], 0, 0)
        assert_same(old.run(None, feeds), [before], 0, 0)
