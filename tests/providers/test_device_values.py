"""Tensors that stay on a device: values and I/O binding."""

import numpy as np
import pytest

import lissom
from providers.example import EXAMPLE, bound, copies, fill_later, on_device, place
from support import assert_same, load, model, random

X = random(2, 4)
STEP = model("""(float[N,4] x, float[N,4] state) => (float[N,4] next, float[N,4] y) {
  next = Add(state, x)  r = Relu(next)  y = Tanh(r) }""")


def test_a_value_on_a_device(example):
    before, value = example(), on_device(X)
    assert (value.device_name(), value.shape(), value.data_type()) == ("example", [2, 4], "tensor(float)")
    assert value.is_tensor() and value.tensor_size_in_bytes() == 32 and example() == before + 1
    assert_same([value.numpy()], [X])
    value.update_inplace(X * 2)
    other = lissom.OrtValue.ortvalue_from_shape_and_type([2, 4], np.float32, "gpu")
    assert not other.numpy().any()
    other.update_inplace(value)
    assert_same([other.numpy()], [X * 2])
    with pytest.raises(lissom.Error, match="cannot hold"):
        value.update_inplace(X.astype(np.int32))
    with pytest.raises(lissom.Error, match="holds no tensors of string"):
        on_device(np.array(["a"]))


@pytest.mark.parametrize("call", ["synchronize_inputs", "synchronize_outputs", None])
def test_only_synchronizing_waits_for_the_work_of_other_libraries(example, library, call):
    session, state = place(STEP), on_device(X)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_input("state", state)
    binding.bind_output("next")
    fill_later(library, state.data_ptr(), 7)
    if call:
        getattr(binding, call)()
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [X + (7 if call else X)])


def test_a_copy_waits_for_the_plug_in_that_wrote_another_ones_tensor(mode, library):
    lissom.register_execution_provider_library("Second", library)
    try:
        state = on_device(X, "Second")
    finally:
        lissom.unregister_execution_provider_library("Second")
    session = place(
        model("(float[2,4] x) => (float[2,4] y, float[2,4] z) { y = Add(x, x)  z = Tanh(y) }"), mode=mode
    )
    binding = bound(session, {"x": on_device(X)}, {"y": state})
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [X + X, np.tanh(X + X)], 1e-6, 1e-6)


def test_types_narrower_than_a_byte_are_packed(example):
    import ml_dtypes

    codes = np.array([1, 7, 15], ml_dtypes.uint4)
    assert on_device(codes).numpy().tolist() == [1, 7, 15]


def test_a_device_that_is_missing_names_the_remedy():
    with pytest.raises(RuntimeError, match=r"no device 'cuda'.*plugin-ep-cuda"):
        lissom.OrtValue.ortvalue_from_numpy(X, "cuda")


def test_a_state_stays_on_the_device_between_runs(mode):
    session = place(STEP, mode=mode)
    binding, state = session.io_binding(), on_device(np.zeros_like(X))
    binding.bind_ortvalue_input("x", on_device(X))
    binding.bind_output("next", EXAMPLE)
    binding.bind_output("y")
    for step in (1, 2, 3):
        binding.bind_ortvalue_input("state", state)
        session.run_with_iobinding(binding)
        state, y = binding.get_outputs()
        assert (state.device_name(), y.device_name()) == ("example", "cpu")
        assert copies(session.placement()) == ([], ["r"])
        assert_same(binding.copy_outputs_to_cpu(), [X * step, np.tanh(np.maximum(X * step, 0))], 1e-6, 1e-6)


@pytest.mark.parametrize("on_provider", [True, False])
def test_any_session_reads_and_writes_a_device(example, on_provider):
    session = place(STEP) if on_provider else load(STEP)
    binding, state, y = session.io_binding(), on_device(X), on_device(X)
    binding.bind_input("x", EXAMPLE, 0, np.float32, X.shape, state.data_ptr())
    binding.bind_ortvalue_input("state", state)
    binding.bind_ortvalue_output("next", state)
    binding.bind_output("y", EXAMPLE, 0, np.float32, X.shape, y.data_ptr())
    session.run_with_iobinding(binding)
    assert_same([state.numpy(), y.numpy()], [X * 2, np.tanh(np.maximum(X * 2, 0))], 1e-6, 1e-6)
    assert_same(session.run(["next"], {"x": state, "state": X}), [X * 3], 1e-6, 1e-6)
    binding.bind_ortvalue_output("y", on_device(X[:1]))
    with pytest.raises(lissom.Error, match=r"float\[1,4\] cannot hold float\[2,4\]"):
        session.run_with_iobinding(binding)
    with pytest.raises(lissom.Error, match="input 'x' has type int32"):
        session.run(None, {"x": on_device(X.astype(np.int32)), "state": X})


def test_a_result_never_shares_the_callers_memory(example):
    session = place(model("(float[2,4] x) => (float[8] y) { y = Reshape(x, sizes) }", sizes=[8]))
    binding, x = session.io_binding(), on_device(X)
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y", EXAMPLE)
    session.run_with_iobinding(binding)
    x.update_inplace(X * 0)
    result = binding.get_outputs()[0]
    del session, binding
    assert_same([result.numpy()], [X.ravel()])
