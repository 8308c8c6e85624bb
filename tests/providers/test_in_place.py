"""Kernels write into the caller's tensors and update caches in place, unless that would change an answer."""

import random as seeded

import numpy as np
import pytest

from providers.example import EXAMPLE, bound, checked, cost_of, on_device, place
from support import assert_same, model, random, reference

X, W = random(4, 4), random(4, 4)[::-1].copy() / 2


def run_bound(library, session, inputs, outputs):
    binding = bound(session, inputs, outputs)
    return cost_of(library, lambda: session.run_with_iobinding(binding))


def test_a_token_neither_copies_nor_allocates_the_cache(mode, library):
    graph = model(
        """(float[1,64,4] past, float[1,1,4] x, int64[1] at) => (float[1,64,4] present, float[1,64,4] y) {
          present = TensorScatter(past, x, at)  y = MatMul(present, w) }""",
        opset=24,
        w=W,
    )
    session, expected = place(graph, mode=mode), np.zeros((1, 64, 4), np.float32)
    cache, y = on_device(expected), on_device(expected)
    for token in range(3):
        expected[0, token] = X[token]
        inputs = {
            "past": cache,
            "x": on_device(X[None, token : token + 1]),
            "at": on_device(np.array([token])),
        }
        assert run_bound(library, session, inputs, {"present": cache, "y": y}) == (0, 0)
        assert_same([cache.numpy(), y.numpy()], [expected, expected @ W], 1e-5, 1e-5)


def test_a_result_is_written_through_its_reshapes(example, library):
    graph = model(
        "(float[4,4] x) => (float[16] y) { t = MatMul(x, w)  y = Reshape(t, flat) }", w=W, flat=[16]
    )
    y = on_device(X.ravel())
    assert run_bound(library, place(graph), {"x": on_device(X)}, {"y": y}) == (0, 0)
    assert_same([y.numpy()], [(X @ W).ravel()], 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("body", "allocations"),
    [
        ("t = MatMul(x, w)  r = Relu(t)  y = MatMul(r, w)", 1),
        ("t = MatMul(x, w)  r = Relu(t)  y = MatMul(r, t)", 2),  # t has a later reader
        ("t = MatMul(x, w)  v = Reshape(t, free)  r = Relu(t)  y = MatMul(r, v)", 2),  # and here a view
        ("r = Relu(x)  y = MatMul(r, w)", 1),  # x is the caller's
    ],
)
def test_a_kernel_overwrites_only_what_nothing_else_needs(example, library, body, allocations):
    graph = model(f"(float[N,M] x, int64[2] free) => (float[N,4] y) {{ {body} }}", w=W)
    feeds, x, y = {"x": X, "free": np.array([4, 4])}, on_device(X), on_device(X)
    binding = bound(session := place(graph), {"x": x}, {"y": y})
    binding.bind_cpu_input("free", feeds["free"])
    assert cost_of(library, lambda: session.run_with_iobinding(binding)) == (0, allocations)
    assert_same([x.numpy(), y.numpy()], [X, *reference(graph, feeds)], 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("body", "copies"),
    [
        ("t = Mul(x, w)  y = MatMul(t, w)  z = Add(t, y)", 0),  # x is no longer needed
        ("y = Relu(x)  z = Add(y, w)", 0),  # the kernel works in place
        ("y = MatMul(x, w)  z = Add(y, w)", 1),  # this one cannot
        ("y = Relu(x)  z = Add(y, x)", 1),  # a later kernel reads x
        ("y = Relu(x)  t = Tanh(y)  z = Add(t, x)", 3),  # or a later partition
        ("y = Relu(x)  z = Identity(x)", 3),  # or the caller
    ],
)
def test_one_tensor_as_input_and_output(example, library, body, copies):
    graph = model(f"(float[4,4] x) => (float[4,4] y, float[4,4] z) {{ {body} }}", w=W)
    x, z = on_device(X), on_device(X)
    assert run_bound(library, place(graph), {"x": x}, {"y": x, "z": z})[0] == copies * X.nbytes
    assert_same([x.numpy(), z.numpy()], reference(graph, {"x": X}), 1e-5, 1e-5)


@pytest.mark.filterwarnings("ignore:.*takes no node")
def test_any_sharing_of_tensors_gives_the_right_answers(mode):
    for seed in range(150):
        choose, names, lines = seeded.Random(seed), ["a", "b"], []
        for number in range(choose.randint(1, 6)):
            x, y = choose.choice(names), choose.choice(names)
            calls = f"Relu({x})", f"Reshape({x}, sizes)", f"MatMul({x}, {y})", f"Add({x}, {y})", f"Tanh({x})"
            names.append(f"v{number}")
            lines.append(f"{names[-1]} = {choose.choice(calls)}")
        lines += [f"y = Identity({names[-1]})", f"z = Identity({choose.choice(names)})"]
        signature = "(float[4,4] a, float[4,4] b, int64[2] sizes) => (float[4,4] y, float[4,4] z)"
        graph = model(f"{signature} {{ {' '.join(lines)} }}")
        feeds = {"a": X, "b": W, "sizes": np.array([4, 4])}
        tensors = [on_device(X), on_device(W), on_device(X), on_device(X)]
        y, z = choose.sample(tensors, 2)
        binding = bound(
            session := place(graph, mode=mode), {"a": tensors[0], "b": tensors[1]}, {"y": y, "z": z}
        )
        binding.bind_cpu_input("sizes", feeds["sizes"])
        session.run_with_iobinding(binding)
        assert_same([y.numpy(), z.numpy()], reference(graph, feeds), 1e-4, 1e-4)


def test_an_output_that_the_cpu_reads_too_comes_back_once_and_does_not_return(mode, library):
    graph = model("(float[4,4] x) => (float[4,4] y, float[4,4] z) { y = Add(x, x)  z = Tanh(y) }")
    session, y = place(graph, mode=mode), on_device(X)
    binding = bound(session, {"x": on_device(X)}, {"y": y})
    assert cost_of(library, lambda: session.run_with_iobinding(binding)) == (X.nbytes, 0)
    assert_same([y.numpy()], [X + X])
    assert len(checked(graph, {"x": X}, mode=mode).transfers) == 2


def test_a_bound_input_is_uploaded_once_as_in_onnx_runtime(mode, library):
    session = place(
        model("(float[4,4] x, float[4,4] h) => (float[4,4] y, float[4,4] z) { y = Relu(x)  z = Tanh(h) }"),
        mode=mode,
    )
    x, h, binding = X.copy(), X.copy(), session.io_binding()
    assert cost_of(library, lambda: binding.bind_cpu_input("x", x)) == (X.nbytes, 1)
    assert cost_of(library, lambda: binding.bind_cpu_input("h", h)) == (0, 0)
    binding.bind_output("y", EXAMPLE)
    binding.bind_output("z")
    x[:] = h[:] = 1
    assert cost_of(library, lambda: session.run_with_iobinding(binding))[0] == 0
    assert_same(binding.copy_outputs_to_cpu(), [np.maximum(X, 0), np.tanh(h)], 1e-6, 1e-6)
