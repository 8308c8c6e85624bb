"""The options of a run, on each way to start one, and the queue of asynchronous runs."""

import os
import queue
import threading

import numpy as np
import pytest

from ort.abi import FAIL
from ort.behaviour.front_ends import W, X, with_oracle
from support import assert_same, model, ramp, random, reference
from support.adapters import write_adapter


class AsynchronousError(Exception):
    pass


@pytest.fixture(params=["direct", "bound", "asynchronous"])
def run(ort, request):
    """Gives the output y for the input x."""

    def direct(session, x, options):
        return session.run(["y"], {"x": x}, options)[0]

    def bound(session, x, options):
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", ort.value(x))
        binding.bind_output("y")
        session.run_with_iobinding(binding, options)
        return binding.get_outputs()[0].numpy()

    def asynchronous(session, x, options):
        done = queue.Queue()
        session.run_async(["y"], {"x": x}, lambda *report: done.put(report), None, options)
        outputs, _, error = done.get(timeout=60)
        if error:
            raise AsynchronousError(error)
        return outputs[0]

    return {"direct": direct, "bound": bound, "asynchronous": asynchronous}[request.param]


def test_terminate(ort, run):
    session, options = ort.load(), ort.RunOptions()
    options.terminate = True
    is_reported = run.__name__ == "asynchronous"
    with (
        pytest.raises(AsynchronousError, match="cancelled") if is_reported else ort.refuses("cancelled", FAIL)
    ):
        run(session, X, options)
    options.terminate = False
    assert_same(run(session, X, options), X * W)


def test_adapters_last_only_for_their_runs(ort, run, tmp_path):
    text = "(float[N,3] x, float[3] w, float[3] b) => (float[N,3] y) { t = Mul(x, w)  y = Add(t, b) }"
    session, options = ort.load(model(text, w=W, b=W * 0)), ort.RunOptions()
    for name in "wb":
        adapter = ort.LoraAdapter()
        adapter.Load(str(write_adapter(tmp_path / f"{name}.onnx_adapter", **{name: W * 2})))
        options.add_active_adapter(adapter)
    assert_same(run(session, X, options), X * W * 2 + W * 2)
    assert_same(run(session, X, None), X * W)


def test_an_adapter_must_fit_the_model(ort, tmp_path):
    adapter, options = ort.LoraAdapter(), ort.RunOptions()
    adapter.Load(str(write_adapter(tmp_path / "a.onnx_adapter", other=W)))
    options.add_active_adapter(adapter)
    with ort.refuses("no input 'other'"):
        ort.load().run(["y"], {"x": X}, options)


def test_arena_shrinkage_frees_the_working_memory(ort, run):
    text = "(float[N,8] x) => (y) { a = MatMul(x, w)  b = Softmax(a)  y = MatMul(b, v) }"
    session = ort.load(model(text, w=random(8, 1024), v=random(1024, 1)))

    def growth(options):
        before = ort.allocated_bytes()
        run(session, np.ones((2048, 8), np.float32), options)
        return ort.allocated_bytes() - before

    shrinking = ort.RunOptions()
    shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert growth(shrinking) < 1 << 20 < growth(ort.RunOptions())


def test_asynchronous_runs_outlive_their_arguments_and_share_a_few_threads(ort):
    session, done, gate = ort.load(), queue.Queue(), threading.Event()
    calls, feeds = 4 * os.cpu_count() + 8, {}

    def callback(outputs, index, error):
        gate.wait()
        done.put((index, outputs, error, threading.get_native_id()))

    for index in range(calls):
        feeds["x"] = X + index if index else ramp(4)
        session.run_async(["z"], feeds, callback, index)
    del session
    gate.set()
    reports = [done.get(timeout=60) for _ in range(calls)]
    for index, outputs, error, _ in reports:
        assert_same(outputs, [-(X + index)] if index else [])
        assert error == "" if index else "rank" in error
    threads = {report[-1] for report in reports}
    assert threading.get_native_id() not in threads and len(threads) <= max(os.cpu_count(), 2)


@with_oracle
def test_a_run_computes_the_outputs_that_are_not_asked_for(ort):
    graph = model(
        "(float[2,3] x, int64[1] i) => (float[2,3] y, float[1,3] z) { y = Neg(x)  z = Gather(x, i) }", 21
    )
    session = ort.load(graph, ort.options(log_severity_level=4))
    assert_same(session.run(["y"], {"x": X, "i": np.int64([1])}), [-X])
    with ort.refuses("index 7 is outside"):
        session.run(["y"], {"x": X, "i": np.int64([7])})


@with_oracle
def test_any_shape_passes_for_a_scalar_on_which_much_depends(ort):
    layers = " ".join(f"m{i} = MatMul(x{i}, w)  x{i + 1} = Tanh(m{i})" for i in range(8))
    graph = model(
        f"""(float[2,64] x, float s) => (float[] x8, int64[?] sizes) {{
        w = Transpose(stored)  x0 = Mul(x, s)  {layers}  sizes = Shape(x8) }}""",
        21,
        stored=random(64, 64) / 4,
    )
    options = ort.options(log_severity_level=3)
    if ort.name.startswith("oracle"):  # which would fold the Shape of the declared scalar's result
        options.graph_optimization_level = 0 if ort.name == "oracle-c" else ort.GraphOptimizationLevel(0)
    session = ort.load(graph, options)
    for shape in ([], [1], [64], [], [3, 1, 1]):
        feeds = {"x": random(2, 64), "s": random(*shape)}
        assert_same(session.run(["x8", "sizes"], feeds), reference(graph, feeds), 1e-4, 1e-5)
