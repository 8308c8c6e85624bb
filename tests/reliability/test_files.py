"""A model's files change while a session uses them."""

import os
import time

import numpy as np
import onnx
import pytest

import lissom
from support import assert_same, model, random

TABLE = random(4096, 16)
FEEDS = {"i": np.array([0, 4095])}


def save(path, table, external):
    graph = model("(int64[N] i) => (y) { y = Gather(table, i) }", table=table)
    onnx.save(graph, path, save_as_external_data=external, location="weights.bin")


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("way", ["option", "entry"])
def test_copied_files_may_be_emptied(way, external, tmp_path):
    save(tmp_path / "model.onnx", TABLE, external)
    options = lissom.SessionOptions(copy_files=way == "option")
    options.add_session_config_entry("lissom.copy_files", "1" if way == "entry" else "0")
    session = lissom.InferenceSession(tmp_path / "model.onnx", options)
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    session.trim()
    assert_same(session.run(None, FEEDS), [TABLE[[0, -1]]])


def test_a_mapped_file_may_be_replaced_by_a_rename(tmp_path):
    save(tmp_path / "model.onnx", TABLE, False)
    save(tmp_path / "new.onnx", -TABLE, False)
    old = lissom.InferenceSession(tmp_path / "model.onnx")
    os.replace(tmp_path / "new.onnx", tmp_path / "model.onnx")
    old.trim()
    assert_same(old.run(None, FEEDS), [TABLE[[0, -1]]])
    assert_same(lissom.InferenceSession(tmp_path / "model.onnx").run(None, FEEDS), [-TABLE[[0, -1]]])


def test_eight_sessions_hold_one_copy_of_the_weights(tmp_path):
    onnx.save(
        model("(float[N,512] x) => (y) { y = MatMul(x, w) }", w=random(512, 512)), tmp_path / "model.onnx"
    )
    time.sleep(
        2.1 if (tmp_path / "model.onnx").stat().st_ctime_ns % 10**9 == 0 else 0.05
    )  # till it is settled
    sessions = [lissom.InferenceSession(tmp_path / "model.onnx")]
    with_one = lissom.allocated_bytes()
    sessions += [lissom.InferenceSession(tmp_path / "model.onnx") for _ in range(7)]
    assert lissom.allocated_bytes() <= with_one
