"""Each mistake gives one error that names its cause, and leaves the session usable."""

import io
import pickle
import re
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest

import lissom as ort
from lissom.capi import onnxruntime_pybind11_state as state
from support import assert_same, load, model, ramp, random

GRAPH = model("(float[N,3] pixels) => (float[N,2] scores) { scores = MatMul(pixels, w) }", w=ramp(3, 2))
CONTENT = GRAPH.SerializeToString()


def archive(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr(member, "content")
    return buffer.getvalue()


def mentions(error, *parts):
    assert [part for part in parts if part not in str(error.value)] == [], str(error.value)


def test_missing_file(tmp_path):
    with pytest.raises(state.NoSuchFile, match=r"^\[ONNXRuntimeError\] : 3 : NO_SUCHFILE : .*absent\.onnx"):
        ort.InferenceSession(tmp_path / "absent.onnx")


@pytest.mark.parametrize("package", [ort, onnxruntime])
def test_errors_that_are_pythons_own(package):
    graph = model("(float[1] x) => (float[1] y) { y = Neg(x) }", 21)
    session = package.InferenceSession(graph.SerializeToString())
    with pytest.raises(ValueError, match=r"Required inputs \(\['x'\]\)"):
        session.run_async(None, {}, print, None)
    with pytest.raises(RuntimeError):
        session.io_binding().bind_cpu_input("absent", np.zeros(1, np.float32))
    with pytest.raises(RuntimeError):
        package.SessionOptions().add_session_config_entry("", "1")
    with pytest.raises(RuntimeError):
        package.RunOptions().add_run_config_entry("", "1")


def test_folder(tmp_path):
    with pytest.raises(ort.Error, match="folder"):
        ort.InferenceSession(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (CONTENT[: len(CONTENT) // 2], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
        (b"\n<!DOCTYPE html>\n<html></html>", "HTML"),
        (archive("model.onnx"), "zip"),
        (archive("archive/data.pkl"), "PyTorch"),
        (pickle.dumps({"weight": [1.0]}, 2), "PyTorch"),
        (b"just some text\n", "ONNX"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_is_no_model(content, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    for source in (tmp_path / "model.onnx", content):
        with pytest.raises(state.InvalidProtobuf) as error:
            ort.InferenceSession(source)
        assert cause in error.value.reason.replace(str(tmp_path), "")


def test_every_truncation():
    for length in range(len(CONTENT)):
        with pytest.raises(ort.Error):
            ort.InferenceSession(CONTENT[:length])


def test_missing_external_data(tmp_path):
    graph = model("(float[999] x) => (float[999] y) { y = Add(x, w) }", w=random(999))
    onnx.save(graph, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(state.NoSuchFile, match=r"weights\.bin"):
        ort.InferenceSession(tmp_path / "model.onnx")


def test_source_of_another_type():
    with pytest.raises(TypeError, match="ModelProto"):
        ort.InferenceSession(GRAPH)


def test_all_unsupported_operators_are_listed_at_load():
    graph = model("(float x) => (float y) { a = Frobnicate(x)  b = Neg(a)  y = org.example.Twiddle(b) }")
    with pytest.raises(state.NotImplemented) as error:
        load(graph)
    mentions(error, "Frobnicate", "Twiddle", "org.example")


@pytest.mark.parametrize(
    ("names", "feeds", "kind", "parts"),
    [
        (None, {}, ValueError, ["Required inputs (['pixels']) are missing"]),
        (None, {"pixel": ramp(1, 3)}, ValueError, ["['pixels']", "['pixel']"]),
        (None, {"pixels": ramp(1, 3), "extra": 1}, state.InvalidArgument, ["extra", "pixels"]),
        (["logits"], {"pixels": ramp(1, 3)}, state.InvalidArgument, ["logits", "scores"]),
        ("scores", {"pixels": ramp(1, 3)}, TypeError, ["list"]),
        (None, {"pixels": np.ones((1, 3))}, state.InvalidArgument, ["pixels", "double", "float"]),
        (None, {"pixels": ramp(3)}, state.InvalidArgument, ["pixels", "[3]"]),
        (None, {"pixels": ramp(1, 4)}, state.InvalidArgument, ["pixels", "[1,4]", "3"]),
        (None, {"pixels": [[1, 2, 3], [4]]}, state.InvalidArgument, ["pixels"]),
        (None, {"pixels": None}, state.InvalidArgument, ["pixels"]),
        (None, {"pixels": object()}, state.InvalidArgument, ["pixels"]),
        (None, {"pixels": {"a": 1}}, state.InvalidArgument, ["pixels", "map"]),
        (
            None,
            {"pixels": np.zeros((1, 3), "datetime64[s]")},
            state.InvalidArgument,
            ["pixels", "datetime64"],
        ),
    ],
)
def test_wrong_call(names, feeds, kind, parts):
    session = load(GRAPH)
    with pytest.raises(kind) as error:
        session.run(names, feeds)
    mentions(error, *parts)
    assert_same(session.run(None, {"pixels": ramp(1, 3)}), [ramp(1, 3) @ ramp(3, 2)])


@pytest.mark.parametrize("rewrite", [False, True])
@pytest.mark.parametrize(
    ("columns", "rows", "parts"),
    [(5, 2, ["layer/product", "MatMul", "[2,5]", "[3,4]"]), (3, 7, ["layer/skip", "Add", "[2,4]", "[7,4]"])],
)
def test_failing_node_is_named_as_in_the_model(columns, rows, parts, rewrite):
    text = """(float[N,K] x, float[M,4] skip) => (float[?,4] y) {
        ["layer/product"] product = MatMul(x, w)
        ["layer/bias"] biased = Add(product, b)
        ["layer/skip"] sum = Add(biased, skip)
        ["layer/relu"] y = Relu(sum)
    }"""
    session = load(model(text, w=ramp(3, 4), b=ramp(4)), rewrite)
    with pytest.raises(ort.Error) as error:
        session.run(None, {"x": ramp(2, columns), "skip": ramp(rows, 4)})
    mentions(error, *parts)
    expected = ramp(2, 3) @ ramp(3, 4) + ramp(4) + ramp(2, 4)
    assert_same(session.run(None, {"x": ramp(2, 3), "skip": ramp(2, 4)}), [expected])


def test_failure_that_depends_on_values():
    session = load(model("(int64[1] id) => (float[1] y) { [lookup] y = Gather(table, id) }", table=ramp(4)))
    with pytest.raises(state.InvalidArgument) as error:
        session.run(None, {"id": [99]})
    mentions(error, "lookup", "Gather", "99")
    assert session.run(None, {"id": [3]})[0] == 3


def test_names_that_are_not_utf8():
    session = ort.InferenceSession(CONTENT.replace(b"pixels", b"pixel\xff"))
    name = session.get_inputs()[0].name
    assert session.run(None, {name: ramp(1, 3)})[0].shape == (1, 2)
    with pytest.raises(state.InvalidArgument, match=re.escape(r"pixel\xff")):
        session.run(None, {name: ramp(3)})
