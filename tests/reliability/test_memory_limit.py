"""A session's memory limit."""

import numpy as np
import pytest

import lissom
from support import assert_same, model, random

CHAIN = "(float[N,256] x) => (y) { a = MatMul(x, w)  b = Softmax(a)  y = MatMul(b, w) }"
GROWING = """(float[N,256] x) => (y) {
  y = Loop(count, go, x) <body = b (int64 i, bool c, float[] a) => (bool d, float[] e) {
    d = Identity(c)  e = Concat<axis = 0>(a, a) }> }"""


def limited(text, limit=None, entry=None, **constants):
    options = lissom.SessionOptions()
    if limit is not None:
        options.memory_limit = limit
    if entry is not None:
        options.add_session_config_entry("lissom.memory_limit", entry)
    return lissom.InferenceSession(model(text, w=random(256, 256), **constants).SerializeToString(), options)


@pytest.mark.parametrize("way", ["option", "entry", "variable"])
def test_an_oversized_request_fails_and_the_session_goes_on(way, monkeypatch):
    small = {"x": random(8, 256)}
    expected = limited(CHAIN).run(None, small)
    monkeypatch.setenv("LISSOM_MEMORY_LIMIT", "2M" if way == "variable" else "1g")
    session = limited(CHAIN, 2 << 20 if way == "option" else None, "2048K" if way == "entry" else None)
    for _ in range(20):
        with pytest.raises(lissom.errors.RuntimeException, match="memory limit is 2097152 bytes"):
            session.run(None, {"x": np.zeros((4000, 256), np.float32)})
        assert_same(session.run(None, small), expected, 0, 0)


def test_outputs_count_while_they_are_held():
    session, feeds = limited("(float[N] x) => (y) { y = Neg(x) }", 1 << 20), {"x": random(100_000)}
    held = [session.run(None, feeds) for _ in range(2)]
    with pytest.raises(lissom.Error, match="memory limit"):
        session.run(None, feeds)
    held.pop()
    assert_same(session.run(None, feeds), held[0])


def test_a_loop_that_grows_is_stopped_and_leaks_nothing():
    session = limited(GROWING, 4 << 20, count=60, go=np.array(True))
    before = lissom.allocated_bytes()
    with pytest.raises(lissom.Error, match="memory limit"):
        session.run(None, {"x": random(1, 256)})
    assert lissom.allocated_bytes() <= before


def test_any_limit_gives_the_answer_or_an_error():
    feeds, before = {"x": random(300, 256)}, lissom.allocated_bytes()
    expected, outcomes = limited(CHAIN).run(None, feeds)[0].copy(), set()
    for limit in range(1, 2 << 20, 64 << 10):
        try:
            assert_same(limited(CHAIN, limit).run(None, feeds), [expected], 0, 0)
            outcomes.add("answer")
        except lissom.errors.RuntimeException:
            outcomes.add("error")
    assert outcomes == {"answer", "error"} and lissom.allocated_bytes() <= before


@pytest.mark.parametrize("text", ["much", "-1", "1.5G", "G", "2 M", "99999999999999G"])
def test_a_limit_that_is_no_size(text):
    with pytest.raises(
        lissom.errors.InvalidArgument, match=r"lissom\.memory_limit must be a number of bytes"
    ):
        limited(CHAIN, entry=text)
