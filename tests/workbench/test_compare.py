"""lissom compare. Times are only checked to be there."""

import json
import sys

import onnx
import pytest

from lissom import workbench
from lissom.workbench import InputError, peer
from support import model, random

QUICK = {"seconds": 0, "starts": 1, "threads": 1}


def save(text, **initializers):
    graph = model(text, opset=18, **initializers)
    graph.ir_version = 10
    onnx.save(graph, "m.onnx")
    return "m.onnx"


def test_agreeing_model(command):
    save(
        "(float[1,1024] x, float s) => (float[1,1024] y) { t = MatMul(x, w)  y = Mul(t, s) }",
        w=random(1024, 1024),
    )
    report = json.loads(command("lissom compare m.onnx s=2 --seconds 0 --starts 1 --json"))
    assert report["ok"] and report["made_up"] == ["x"] and report["precision"] == "float32"
    assert report["outputs"][0]["relative_error"] < 1e-5
    for engine in ("lissom", "onnxruntime"):
        assert report[engine]["runs"] >= 3 and report[engine]["memory_bytes"] > 0
        assert 0 < report[engine]["median_seconds"] <= report[engine]["slow_seconds"]


@pytest.mark.workbench
def test_differing_answers(command):
    save("(float[1000] x) => (float[1000] y) { y = Erf(x) }")
    assert "answers differ" in command("lissom compare m.onnx --seconds 0 --starts 1 --tolerance 0", status=3)


@pytest.mark.workbench
def test_random_model_is_not_judged():
    report = workbench.compare(save("(float[9] x) => (float[9] y) { y = RandomNormalLike(x) }"), **QUICK)
    assert report.random and report.ok


@pytest.mark.workbench
def test_a_random_output_excuses_no_other():
    text = "(float[999] x) => (float[999] r, float[999] y) { r = RandomNormalLike(x)  y = Sigmoid(x) }"
    report = workbench.compare(save(text), tolerance=0, **QUICK)
    assert report.random and not report.ok


def test_model_that_only_onnxruntime_runs():
    text = """(float[1,1,2,2] x) => (float[1,1,1,1] y) <float[1,4] box = {0, 0, 1, 1}, int64[1] image = {0}> {
        y = RoiAlign<sampling_ratio=1025>(x, box, image)
    }"""
    report = workbench.compare(save(text), **QUICK)
    assert not report.ok and report.lissom is None and "the limit is 1024" in report.error


def test_model_that_onnxruntime_cannot_run(command):
    save("(int64[1] i) => (float[1] y) { y = Gather(w, i) }", w=random(1))
    text = command("lissom compare m.onnx", status=1)
    assert "ONNX Runtime cannot run" in text and "made-up" in text


def test_inputs_are_not_blamed_for_a_model_that_does_not_load(command):
    save("(float[1] x) => (float[1] y) { y = com.microsoft.Absent(x) }")
    text = command("lissom compare m.onnx", status=1)
    assert "ONNX Runtime cannot load" in text and "made-up" not in text


@pytest.mark.parametrize("line", ["compare m.onnx", "diff m.onnx --against onnxruntime"])
def test_type_that_onnxruntime_cannot_return(command, line):
    save("(float[1] x) => (bfloat16[1] y) { y = Cast<to=16>(x) }")
    text = command(f"lissom {line}", status=1)
    assert "cannot return the output 'y'" in text and "made-up" not in text


def test_real_onnxruntime_is_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", sys.modules["lissom"])
    with pytest.raises(InputError, match="stand-in"):
        peer.import_onnxruntime()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"\[compare\]"):
        peer.import_onnxruntime()
