"""Each allocation of a load and a run fails in turn. See fail_allocations.cpp."""

import subprocess

import numpy as np
import onnx
import pytest

from support import model, random
from support.commands import BUILD

PROGRAM = BUILD / "tests" / "fail_allocations"

MODELS = {
    "vision": model(
        """(float[N,8,H,W] x) => (y) {
            c = Conv <pads = [1, 1, 1, 1]> (x, w)  r = Relu(c)  p = MaxPool <kernel_shape = [2, 2]> (r)
            j = Concat <axis = 1> (p, p)  y = Resize <mode = "linear"> (j, "", scales) }""",
        x=random(1, 8, 24, 24), w=random(64, 8, 3, 3), scales=np.float32([1, 1, 2, 2]),
    ),
    "attention": model(
        """(float[N,64] x) => (y) {
            q = MatMul(x, w)  k = Transpose(q)  s = MatMul(q, k)  p = Softmax(s)  a = MatMul(p, q)
            n = LayerNormalization(a, g)  b, scale, zero = DynamicQuantizeLinear(n)
            y = MatMulInteger(b, v, zero) }""",
        x=random(48, 64), w=random(64, 64), g=random(64), v=np.ones((64, 32), np.int8),
    ),
    "control": model(
        """(float[N] x, bool go) => (y) {
            i = NonZero(x)  n = Size(i)  empty = SequenceEmpty()
            list = Loop(n, go, empty) <body = b (int64 turn, bool c, a) => (bool d, e) {
                d = Identity(c)
                item = If(c) <then_branch = t () => (u) { u = Neg(x) },
                              else_branch = f () => (v) { v = Abs(x) }>
                e = SequenceInsert(a, item) }>
            y = ConcatFromSequence <axis = 0> (list) }""",
        x=np.float32([1, 0, 2]), go=np.array(True),
    ),
    "text": model(
        """(string[N] x) => (y) {
            both = StringConcat(x, x)  parts, counts = StringSplit(both)
            found = RegexFullMatch <pattern = "[a-z]+"> (parts)
            codes = ai.onnx.ml.LabelEncoder <keys_strings = ["a"], values_int64s = [7]> (parts)
            y = Where(found, codes, counts) }""",
        x=np.array(["a sentence of some length"], object),
    ),
}  # fmt: skip


@pytest.mark.skipif(not PROGRAM.exists(), reason="only builds for Linux without a sanitizer have the program")
@pytest.mark.parametrize(("name", "threads"), [*((name, 1) for name in MODELS), ("attention", 2)])
def test_an_error_each_time_and_no_leak(name, threads, tmp_path):
    onnx.save(MODELS[name], tmp_path / "model.onnx")
    done = subprocess.run([PROGRAM, tmp_path / "model.onnx", str(threads)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert int(done.stdout) > 100
