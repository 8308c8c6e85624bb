"""I/O binding."""

import numpy as np
import pytest

from ort.abi import FAIL
from ort.behaviour.front_ends import W, X, model, with_oracle
from support import assert_same, ramp, random


def results(binding):
    return [value.numpy() for value in binding.get_outputs()]


@with_oracle
def test_bound_memory_is_read_and_written_in_place(ort):
    session, x, z = ort.load(), X.copy(), np.zeros_like(X)
    binding, values = session.io_binding(), [ort.value(x), ort.value(z)]
    binding.bind_ortvalue_input("x", values[0])
    binding.bind_ortvalue_output("z", values[1])
    binding.bind_output("y")
    assert [value.has_value() for value in binding.get_outputs()] == [True, False]
    for _ in range(2):
        x += 1
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        assert_same([z, *results(binding)], [-x, -x, x * W])
    assert binding.get_outputs()[0].data_ptr() == z.ctypes.data


@with_oracle
def test_an_output_without_a_buffer_is_rewritten_until_it_is_bound_again(ort):
    session, x = ort.load(), X.copy()
    binding, value = session.io_binding(), ort.value(x)
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    (z,) = binding.get_outputs()
    x += 1
    session.run_with_iobinding(binding)
    assert_same([z.numpy()], [-x])
    assert binding.get_outputs()[0].data_ptr() == z.data_ptr()
    binding.bind_output("z")
    x += 1
    session.run_with_iobinding(binding)
    assert_same([z.numpy(), *results(binding)], [-(X + 1), -x])


def test_an_output_whose_shape_changes_is_a_new_value(ort):
    """ONNX Runtime fails."""
    session, held = ort.load(), []
    binding = session.io_binding()
    binding.bind_output("z")
    for x in (X, ramp(1, 3)):
        binding.bind_ortvalue_input("x", ort.value(x))
        session.run_with_iobinding(binding)
        held += binding.get_outputs()
    assert_same([value.numpy() for value in held], [-X, -ramp(1, 3)])


def test_an_output_that_is_fed_back_is_rewritten_after_it_is_read(ort):
    session = ort.load()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", ort.value(X))
    for name in "zy":
        binding.bind_output(name)
    for _ in range(2):
        session.run_with_iobinding(binding)
        binding.bind_ortvalue_input("x", binding.get_outputs()[0])
    assert_same(results(binding), [X, -X * W])


def test_one_value_as_input_and_output(ort):
    session, state = ort.load(), ort.value(X.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("z", state)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_same(results(binding), [-X, X * W])


@with_oracle
@pytest.mark.parametrize("rows", [0, 1, 5])
def test_a_name_that_is_bound_again_keeps_its_place(ort, rows):
    session = ort.load()
    binding = session.io_binding()
    for x, names in [(X, "zy"), (random(rows, 3), "yz")]:
        value = ort.value(x)
        binding.bind_ortvalue_input("x", value)
        for name in names:
            binding.bind_output(name)
        session.run_with_iobinding(binding)
        assert_same(results(binding), [-x, x * W])


@with_oracle
def test_an_initializer_can_be_bound(ort):
    session = ort.load(model("(float[N,3] x, float[3] w) => (float[N,3] y) { y = Mul(x, w) }", w=W))
    binding, values = session.io_binding(), {"w": ort.value(W * 2), "x": ort.value(X)}
    for item in values.items():
        binding.bind_ortvalue_input(*item)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_same(results(binding), [X * W * 2])


@with_oracle
def test_bad_names(ort):
    session, x = ort.load(), ort.value(X)
    binding = session.io_binding()
    with ort.refuses("no input 'u'"):
        session.io_binding().bind_ortvalue_input("u", x)
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("u")
    with ort.refuses("no output 'u'"):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    with ort.refuses("no output is asked for"):
        session.run_with_iobinding(binding)
    binding.bind_output("y")
    binding.clear_binding_inputs()
    with ort.refuses("'x' is missing", FAIL):
        session.run_with_iobinding(binding)


@pytest.mark.parametrize(("buffer", "message"), [(ramp(1, 3), r"\[1,3\]"), (X.astype(np.int32), "int32")])
def test_a_buffer_must_fit_its_output(ort, buffer, message):
    session = ort.load()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", ort.value(X))
    binding.bind_ortvalue_output("y", ort.value(buffer))
    with ort.refuses(message):
        session.run_with_iobinding(binding)
