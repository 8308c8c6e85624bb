"""`lissom` and `lissom-run`, and the digits example."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
from bench.cache import ROOT
from support import assert_same, model, ramp, random
from support.commands import PACKAGES

WEIGHTS, X, SHIFT = random(3, 2), ramp(4, 3), np.array(2, np.float32)
TEXT = """(float[batch,3] x, float shift) => (float[batch,2] file) {
    [product] t = MatMul(x, w)  [normalise] s = Softmax(t)  file = Add(s, shift)
}"""
EXPECTED = np.exp(X @ WEIGHTS) / np.exp(X @ WEIGHTS).sum(1, keepdims=True) + SHIFT


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model(TEXT, w=WEIGHTS), "m.onnx")
    np.save("first.npy", X)
    np.save("second.npy", SHIFT)
    np.save("swapped.npy", X.astype(">f4"))
    np.savez("all.npz", x=X, shift=SHIFT)
    onnx.save_tensor(onnx.numpy_helper.from_array(X, "x"), "input_0.pb")
    Path("cut.npy").write_bytes(Path("first.npy").read_bytes()[:-1])
    for suffix in ("npy", "npz", "pb"):
        Path(f"text.{suffix}").write_text("not an array, but text")


PROGRAMS = pytest.mark.parametrize("program", ["lissom run", "lissom profile -n 1", "lissom-run --runs 1"])


def test_module_runs():
    environment = os.environ | {"PYTHONPATH": str(PACKAGES)}
    text = subprocess.check_output([sys.executable, "-m", "lissom", "--version"], env=environment, text=True)
    assert text == f"lissom {lissom.__version__} ({lissom.instruction_set()})\n"


@pytest.mark.parametrize(
    "inputs", ["all.npz", "first.npy second.npy", "second.npy x=first.npy", "shift=2 input_0.pb"]
)
def test_run_saves_outputs(command, inputs):
    command(f"lissom run m.onnx {inputs} --output out.npz")
    assert_same(np.load("out.npz")["file"], EXPECTED)


@pytest.mark.parametrize("inputs", ["first.npy second.npy", "second.npy x=swapped.npy"])
def test_native_runner_saves_outputs(command, inputs):
    assert "3 more runs" in command(f"lissom-run m.onnx {inputs} --output . --runs 3 --threads 1")
    assert_same(np.load("output_0.npy"), EXPECTED)


@pytest.mark.parametrize("program", ["lissom run", "lissom-run --runs 0"])
@pytest.mark.parametrize(("options", "rows"), [("", 1), ("--dim batch=7", 7), ("--shape x=5,3", 5)])
def test_made_up_inputs(command, program, options, rows):
    assert re.search(rf"file .*\[{rows}, ?2\]", command(f"{program} m.onnx {options}"))


def test_strings_sequences_and_narrow_types(command):
    text = """(string[2] s, bfloat16[2] b, seq(float[N]) q) => (string[2] t, bfloat16[2] c, seq(float[N]) r) {
        t = Identity(s)  c = Identity(b)  r = Identity(q)
    }"""
    onnx.save(model(text), "odd.onnx")
    assert "q=JSON" in command("lissom run odd.onnx", status=1)
    assert "bfloat16" in command('lissom run odd.onnx s=["a","b"] q=[[1],[2,3]] -o out.npz')
    saved = np.load("out.npz")
    assert (saved["t"].tolist(), saved["c"].dtype, saved["r.1"].tolist()) == (["a", "b"], np.float32, [2, 3])


def test_profile(command):
    text = command("lissom profile m.onnx all.npz --runs 2 --no-rewrite --by step --by shape --in-order")
    assert re.search(r"MatMul +\[4,3\].* product\n.*Softmax .* normalise\n", text)
    assert "GFLOP/s" in text and "\x1b" not in text and " \n" not in text
    text = command("lissom profile m.onnx --runs 1 --no-rewrite --by operator --top 1")
    assert "(2 more)" in text


@PROGRAMS
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.onnx", "absent.onnx"),
        ("all.npz", "zip"),
        ("m.onnx absent.npy", "absent.npy"),
        ("m.onnx cut.npy", "cut.npy"),
        ("m.onnx text.npy", "text.npy"),
        ("m.onnx text.npz", "text.npz"),
        ("m.onnx text.pb", "text.pb"),
        ("m.onnx y=first.npy", "'y'"),
        ("m.onnx x=second.npy", "'x'"),
        ("m.onnx first.npy second.npy swapped.npy", "swapped.npy"),
        ("m.onnx --dim rows=2", "rows"),
        ("m.onnx --dim batch=-1", "-1"),
        ("m.onnx --dim batch=999999999999999999", "too many"),
        ("m.onnx --shape x=2,4", "[2,4]"),
    ],
)
def test_mistakes(command, program, arguments, cause):
    text = command(f"{program} {arguments}", status=1)
    assert text.startswith("error: ") and text.count("error: ") == 1 and cause in text


@pytest.mark.parametrize("program", ["lissom run", "lissom-run"])
def test_output_that_cannot_be_written(command, program):
    assert "cannot write" in command(f"{program} m.onnx --output absent/out", status=1)


@PROGRAMS
def test_text_from_a_model_stays_text(command, program):
    graph = model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    name = "[red]\x1b[2J\x9b\r"
    graph.graph.input[0].name = graph.graph.node[0].input[0] = graph.graph.node[0].name = name
    onnx.save(graph, "styled.onnx")
    for text in (command(f"{program} styled.onnx"), command(f"{program} styled.onnx first.npy", status=1)):
        assert "[red]" in text and not set(text) & set("\x1b\x9b\r")


def test_digits_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "digits" / "classify.py"), run_name="__main__")
    assert re.findall(r"(\d) \(\d+%\)", capsys.readouterr().out) == list("0123456789")
