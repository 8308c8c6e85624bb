"""The workbench's diff, profile, inspect and fetch on the example plug-in."""

import json

import onnx
import pytest

from lissom import workbench
from providers.example import EXAMPLE
from support import assert_same, model, random

X, W = random(128, 128), random(128, 128)
TEXT = """(float[128,128] x) => (float[128,128] y) {
    [first] e = Erf(x)  [product] a = MatMul(e, w)  [relu] r = Relu(a)
    [again] b = MatMul(r, w)  [last] y = Atan(b)
}"""


@pytest.fixture
def path(tmp_path):
    onnx.save(model(TEXT, opset=18, w=W), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("against", ["cpu", "no-rewrite", EXAMPLE])
def test_sound_provider(path, mode, against):
    report = workbench.diff(path, providers=[(EXAMPLE, {"mode": mode})], against=against)
    assert report.ok and [value.node for value in report.values] == [
        "first",
        "product",
        "relu",
        "again",
        "last",
    ]


def test_faulty_provider(command, path, mode):
    line = f"lissom diff {path} -p {EXAMPLE} --option mode={mode} --option fail=answer --against cpu --json"
    report = json.loads(command(line, status=3))
    assert report["first"]["node"] == "product"
    assert [value["node"] for value in report["values"] if not value["diverges"]] == ["first", "last"]


def test_cpu_against_a_provider(path, example):
    assert workbench.diff(path, against=EXAMPLE).ok


def test_provider_that_is_not_there(command, path):
    assert "Absent" in command(f"lissom diff {path} --against AbsentExecutionProvider", status=1)


def test_profile_and_inspect(command, path, mode):
    steps = workbench.profile(path, providers=[(EXAMPLE, {"mode": mode})], runs=1).steps
    assert {"MemcpyFromHost", "MemcpyToHost"} < {step.operator for step in steps if step.provider == EXAMPLE}
    assert steps[0].nodes == ["first"] and not steps[0].provider
    assert "MemcpyToHost on Example" in command(f"lissom profile {path} -p {EXAMPLE} -n 1")
    assert workbench.inspect(path, providers=[(EXAMPLE, {"mode": mode})]).ok


def test_fetch(path, mode):
    found = workbench.fetch(path, ["e", "a"], {"x": X}, providers=[(EXAMPLE, {"mode": mode})])
    assert_same(found["a"], found["e"] @ W, 1e-4, 1e-4)
