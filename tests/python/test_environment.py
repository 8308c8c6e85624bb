"""What all sessions of a process share: the log, the seed and the thread count."""

import os
import sys

import onnxruntime
import pytest

import lissom
from support import model
from support.commands import python

NEGATION = model("(float[2] x) => (float[2] y) { y = Neg(x) }", 21).SerializeToString()
ABSENT = ["Nonesuch", "CPUExecutionProvider"]


@pytest.fixture
def messages():
    heard = []
    lissom.set_default_logger_callback(lambda *message: heard.append(message))
    yield heard
    lissom.set_default_logger_callback(None)
    lissom.set_default_logger_severity(2)


def test_a_callback_takes_the_place_of_warnings(messages):
    options = lissom.SessionOptions()
    options.logid = "mine"
    lissom.InferenceSession(NEGATION, options, ABSENT)
    ((severity, _, logid, _, text),) = messages
    assert (severity, logid) == (2, "mine") and "Nonesuch" in text
    lissom.set_default_logger_callback(None)
    with pytest.warns(UserWarning, match="Nonesuch"):
        lissom.InferenceSession(NEGATION, options, ABSENT)
    assert len(messages) == 1


def test_a_callback_sets_the_severity(messages):
    for severity in (3, 1):
        lissom.set_default_logger_callback(lambda *message: messages.append(message[0]), severity)
        lissom.InferenceSession(NEGATION, providers=ABSENT)
    assert messages == [2, 1]


def test_the_message_of_a_callback_that_fails_is_not_lost(messages, monkeypatch, capfd):
    monkeypatch.setattr(sys, "unraisablehook", lambda failure: messages.append(failure.exc_type))
    lissom.set_default_logger_callback(lambda *_: 1 / 0)
    lissom.InferenceSession(NEGATION, providers=ABSENT)
    assert messages == [ZeroDivisionError] and "Nonesuch" in capfd.readouterr().err


@pytest.mark.parametrize("ort", [lissom, onnxruntime], ids=["lissom", "oracle"])
@pytest.mark.parametrize("arguments", [(3,), (None, 7)])
def test_a_bad_callback(ort, arguments):
    with pytest.raises(RuntimeError):
        ort.set_default_logger_callback(*arguments)


@pytest.mark.parametrize("package", ["lissom", "onnxruntime"])
def test_a_seed_repeats_random_operators(package):
    text = "(float[2] x) => (float[2] a, float[2] b) { a = RandomUniformLike(x)  b = RandomUniformLike(x) }"
    done = python(
        "-c",
        f"""
import numpy as np, {package} as ort
def draws(seed):
    ort.set_seed(seed)
    session = ort.InferenceSession({model(text, 21).SerializeToString()!r})
    return np.ravel([session.run(None, {{"x": np.float32([0, 0])}}) for _ in range(2)]).tolist()
print(draws(0) == draws(0), draws(1) == draws(1) != draws(2), len(set(draws(1))))
""",
    )
    assert done.stdout == "True True 8\n", done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("package", ["lissom", "onnxruntime"])
@pytest.mark.parametrize(
    ("setup", "threads"),
    [
        ("", 5),
        ("options.intra_op_num_threads = 3", 3),
        ("ort.set_global_thread_pool_sizes(4, 1); options.use_per_session_threads = False", 4),
    ],
)
def test_the_variable_is_the_default_thread_count(package, setup, threads):
    product = model("(float[512,512] x) => (float[512,512] y) { y = MatMul(x, x) }", 21)
    done = python(
        "-c",
        f"""
import os, numpy as np, {package} as ort
before, options = len(os.listdir("/proc/self/task")), ort.SessionOptions()
{setup}
session = ort.InferenceSession({product.SerializeToString()!r}, options)
session.run(None, {{"x": np.ones((512, 512), np.float32)}})
print(1 + len(os.listdir("/proc/self/task")) - before)
""",
        ORT_INTRA_OP_NUM_THREADS="5",
    )
    assert done.stdout == f"{threads}\n", done.stderr


def test_the_variable_may_be_zero_but_no_less(monkeypatch):
    monkeypatch.delenv("ORT_INTRA_OP_NUM_THREADS", raising=False)
    default = lissom.default_thread_count()
    monkeypatch.setenv("ORT_INTRA_OP_NUM_THREADS", "0")
    assert lissom.default_thread_count() == default
    for text in ("-1", "two", "99999999999"):
        monkeypatch.setenv("ORT_INTRA_OP_NUM_THREADS", text)
        with pytest.raises(lissom.errors.InvalidArgument, match=f"ORT_INTRA_OP_NUM_THREADS .* not '{text}'"):
            lissom.InferenceSession(NEGATION)


def test_debug_info(capsys):
    lissom.print_debug_info()
    printed = capsys.readouterr().out
    assert lissom.get_build_info() in printed and os.path.dirname(lissom.__file__) in printed
