"""Runs from several Python threads. `make sanitize` also runs this file under TSan."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lissom as ort
from support import assert_same, load, model, random


def chain(length):
    nodes = " ".join(f"t{i + 1} = MatMul(t{i}, w)" for i in range(length))
    weights = np.roll(np.eye(256, dtype=np.float32), 1, axis=1)
    return model(f"(float[N,256] t0) => (float[N,256] t{length}) {{ {nodes} }}", w=weights)


def test_threads_share_a_session():
    session = load(chain(3), threads=2)

    def work(seed):
        x = random(1 + seed % 5 * 40, 256, seed=seed)
        assert_same(session.run(None, {"t0": x}), [np.roll(x, 3, axis=1)])
        if seed % 7 == 0:
            session.trim()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(60)))


def test_another_thread_terminates_a_run():
    """The other thread can only get to it if a run releases the GIL."""
    session = load(chain(20), threads=1)
    options, feeds = ort.RunOptions(), {"t0": random(64, 256)}
    running = threading.Event()
    stopper = threading.Thread(target=lambda: running.wait() and setattr(options, "terminate", True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        stopper.start()
        running.set()
        with pytest.raises(ort.Error, match=r"terminat|cancel"):
            for _ in range(2000):
                session.run(None, feeds, options)
    finally:
        sys.setswitchinterval(interval)
        stopper.join()
    options.terminate = False
    assert_same(session.run(None, feeds, options), [np.roll(feeds["t0"], 20, axis=1)])


def test_sixteen_threads_on_different_shapes_agree_with_serial_runs():
    graph = model(
        """(float[1,16,H,W] x) => (y) {
            c = Conv <pads = [1, 1, 1, 1]> (x, w)  r = Relu(c)  f = Flatten <axis = 3> (r)  t = Transpose(f)
            s = MatMul(f, t)  p = Softmax(s)  a = MatMul(p, f)  large = Greater(a, half)  i = NonZero(large)
            y = GatherND(a, j)  j = Transpose(i) }""",
        w=random(16, 16, 3, 3),
        half=np.float32(0.5),
    )
    feeds = [{"x": random(1, 16, 3 + seed % 11, 4 + seed % 23, seed=seed)} for seed in range(160)]
    serial, shared = load(graph, threads=1), load(graph, threads=4)
    with ThreadPoolExecutor(16) as pool:
        for each, outputs in zip(feeds, pool.map(lambda each: shared.run(None, each), feeds), strict=True):
            assert_same(outputs, serial.run(None, each), 0, 0)
