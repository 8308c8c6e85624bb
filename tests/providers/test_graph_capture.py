"""Graph capture. The example fails if the host allocates or waits in a capture, or frees a graph's memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lissom
from lissom.errors import EPFail, Fail
from providers.example import CPU, EXAMPLE, bound, cost_of, on_device, options, place
from support import assert_same, model, random, reference

X, W = random(2, 4), random(4, 4)
LAYERS = model(
    """(float[N,4] x) => (float[N,4] y) {
      a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  d = Mul(c, b)  y = Add(d, x) }""",
    w=W,
)
RESHAPE = model("(float[N,4] x, int64[2] sizes) => (float[?,?] y) { t = Add(x, x)  y = Reshape(t, sizes) }")
SHAPES = model(
    """(float[N,M] x) => (float[M,N] y, int64[2] s) {
      a = Relu(x)  s = Shape(a)  turned = Gather(s, order)  b = Reshape(a, turned)  y = Mul(b, b) }""",
    order=[1, 0],
)


def graph_id(number):
    run_options = lissom.RunOptions()
    run_options.add_run_config_entry("gpu_graph_id", str(number))
    return run_options


def forbid_kernels(session):
    """From now on only a replay succeeds."""
    session.set_ep_dynamic_options({"fail": "run"})


def assert_right(outputs, graph, **feeds):
    assert_same(outputs, reference(graph, feeds), 1e-5, 1e-5)


def test_later_runs_replay_on_the_bound_tensors(mode, library):
    session, x, y = place(LAYERS, mode=mode, capture=1), on_device(X), on_device(X)
    binding = bound(session, {"x": x}, {"y": y})
    session.run_with_iobinding(binding)
    assert_right([y.numpy()], LAYERS, x=X)
    forbid_kernels(session)
    x.update_inplace(-X)
    assert cost_of(library, lambda: session.run_with_iobinding(binding)) == (0, 0)
    assert_right([y.numpy()], LAYERS, x=-X)
    with pytest.raises(EPFail, match="asked to fail"):
        session.run_with_iobinding(binding, graph_id(-1))


def test_tensors_on_the_host_are_copied_around_each_replay(mode):
    session = place(LAYERS, mode=mode, capture=1)
    first = session.run(None, {"x": X})
    forbid_kernels(session)
    with ThreadPoolExecutor(4) as pool:
        later = list(pool.map(lambda scale: session.run(None, {"x": X * scale}), range(12)))
    assert_right(first, LAYERS, x=X)
    for scale, outputs in enumerate(later):
        assert_right(outputs, LAYERS, x=X * scale)


def test_an_output_that_cannot_be_written_directly_is_still_delivered(mode):
    session = place(model("(float[2,4] x) => (float[2,4] y) { y = MatMul(x, w) }", w=W), mode=mode, capture=1)
    binding = bound(session, {"x": (x := on_device(X))}, {"y": x})
    for expected in X @ W, X @ W @ W:
        session.run_with_iobinding(binding)
        assert_same([x.numpy()], [expected], 1e-5, 1e-5)


def test_each_id_has_its_shapes_and_its_memory_until_it_is_released(example):
    session = place(LAYERS, capture=1)
    held = [example()]
    for number, x in enumerate([X, X[:1]]):
        session.run(None, {"x": x}, graph_id(number))
        held.append(example())
    with pytest.raises(lissom.Error, match="graph 1 was captured with another shape for input 'x'"):
        session.run(None, {"x": X}, graph_id(1))
    session.release_captured_graph(1)
    session.release_captured_graph(7)
    assert held[0] < held[1] == example() < held[2]
    assert_right(session.run(None, {"x": X}, graph_id(1)), LAYERS, x=X)
    assert_right(session.run(None, {"x": X[:1]}, graph_id(-1)), LAYERS, x=X[:1])
    assert_right(session.run(None, {"x": -X}), LAYERS, x=-X)
    with pytest.raises(lissom.Error, match="gpu_graph_id must be an integer, not 'one'"):
        session.run(None, {"x": X}, graph_id("one"))


@pytest.mark.parametrize(("role", "name"), [("input", "x"), ("output", "y")])
def test_another_buffer_is_refused(example, role, name):
    session, x, y = place(LAYERS, capture=1), on_device(X), on_device(X)
    binding = bound(session, {"x": x}, {"y": y})
    session.run_with_iobinding(binding)
    getattr(binding, f"bind_ortvalue_{role}")(name, on_device(X))
    with pytest.raises(RuntimeError, match=f"graph 0 was captured with another buffer for {role} '{name}'"):
        session.run_with_iobinding(binding)


def test_a_graph_serves_only_the_values_that_the_host_read_for_it(example):
    session = place(RESHAPE, capture=1)
    for sizes in [4, 2], [1, 8], [4, 2]:
        assert_right(
            session.run(None, {"x": X, "sizes": np.array(sizes)}), RESHAPE, x=X, sizes=np.array(sizes)
        )
    forbid_kernels(session)
    assert session.run(None, {"x": X, "sizes": np.array([4, 2])})[0].shape == (4, 2)


def test_shape_arithmetic_may_stay_on_the_cpu(example):
    session = place(SHAPES, capture=1)
    session.run(None, {"x": X})
    forbid_kernels(session)
    assert_right(session.run(None, {"x": -X}), SHAPES, x=-X)


@pytest.mark.parametrize(
    ("body", "policy", "reason"),
    [
        ("a = Relu(x)  y = Tanh(a)", 1, "not all compute nodes are assigned to it, so 'a' would be copied"),
        ("a = Tanh(x)  y = Relu(a)", 1, "'a' would be copied"),
        ("a = ReduceMax<keepdims=0>(x)  y = Mul(x, a)", 1, "'a' would be copied"),
        ("a = ReduceMax<keepdims=0>(x)  y = Sub(like, a)", 1, "'a' would be copied"),
        ("s = Shape(like)  y = Reshape(x, s)", "strict", "not all nodes .*'s' runs on the CPU"),
        (
            "y = If(c) <then_branch = g () => (t) { t = Relu(x) },"
            " else_branch = h () => (e) { e = Mul(x, x) }>",
            1,
            "the model has control flow nodes",
        ),
    ],
)
def test_a_model_that_cannot_be_captured_is_refused_even_if_the_cpu_is_named(example, body, policy, reason):
    graph = model(f"(float[N,M] x, float[?,?] like, bool c) => (float[N,M] y) {{ {body} }}")
    with pytest.raises(Fail, match=f"cannot use the graph capture feature of {EXAMPLE}, since .*{reason}"):
        lissom.InferenceSession(graph.SerializeToString(), options(), [(EXAMPLE, {"capture": policy}), CPU])


def test_a_provider_that_never_captures_is_an_error(example):
    with pytest.raises(Fail, match="graph capture did not complete after 8 runs"):
        place(LAYERS, capture=1, fail="capture").run(None, {"x": X})


def test_a_graph_whose_capture_failed_is_not_replayed(example):
    session, failing = place(LAYERS, capture=1), lissom.RunOptions()
    failing.add_run_config_entry("example.fail", "captured run")
    with pytest.raises(EPFail, match="asked to fail"):
        session.run(None, {"x": X}, failing)
    assert_right(session.run(None, {"x": X}), LAYERS, x=X)
