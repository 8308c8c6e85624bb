"""A plug-in whose kernels work in the host's memory: shared weights, bound outputs and control flow."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import lissom
from ort.abi import INVALID_ARGUMENT, compile_c
from providers.example import options
from support import assert_same, model, random

NAME = "HostKernels"
X, W = random(4), np.float32([1, 2, 3, 4])


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """Reads a variable of the registered plug-in's."""
    library = tmp_path_factory.mktemp("host") / "host_kernels.so"
    compile_c(
        Path(__file__).with_name("host_kernels.c"), library, "-shared", "-fPIC", "-Wno-unused-parameter"
    )
    lissom.register_execution_provider_library(NAME, library)
    yield lambda name, kind=ctypes.c_void_p: kind.in_dll(ctypes.CDLL(library), name).value
    lissom.unregister_execution_provider_library(NAME)


def scaling(weight):
    graph = model("(float[4] x) => (float[4] y) { y = Mul(x, w) }", w=weight)
    return lissom.InferenceSession(graph.SerializeToString(), options(), [NAME])


def test_equal_packed_weights_are_shared_and_outlive_their_first_session(seen):
    sessions, addresses = [], []
    for weight in W, W * 2, W:
        sessions.append(scaling(weight))
        addresses.append(seen("last_weight"))
    assert addresses[0] == addresses[2] != addresses[1]
    del sessions[0]
    assert_same([session.run(None, {"x": X})[0] for session in sessions], [X * W * 2, X * W])


@pytest.mark.parametrize(("start", "is_direct"), [(4, True), (0, False), (2, False)])
def test_a_bound_output_is_written_directly_unless_it_overlaps_the_input(seen, start, is_direct):
    session, memory = scaling(W), np.concatenate([X, X])
    binding, y = session.io_binding(), memory[start : start + 4]
    binding.bind_cpu_input("x", memory[:4])
    binding.bind_output("y", "cpu", 0, np.float32, [4], y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_same([y], [X * W])
    assert (seen("last_output") == y.ctypes.data) == is_direct


@pytest.mark.parametrize(
    "form", ['activation_type = "geglu"', 'quant_type = "nvfp4"', "swiglu_limit_after_activation = 1"]
)
def test_experts_that_the_cpu_refuses_reach_the_provider(seen, form):
    graph = model(
        f"""(float[4,1] x) => (float[4,1] y) {{ y = com.microsoft.QMoE<{form}>(x, x, w, "", "", w) }}""",
        w=np.zeros((1, 3, 5), np.uint8),
    ).SerializeToString()
    with pytest.raises(lissom.errors.NotImplemented, match="only a provider"):
        lissom.InferenceSession(graph)
    assert_same(
        lissom.InferenceSession(graph, options(), [NAME]).run(None, {"x": X[:, None]}), [2 * X[:, None]]
    )


def test_asking_for_a_resource_fails(seen):
    scaling(W).run(None, {"x": X})
    assert seen("resource_error", ctypes.c_int) == INVALID_ARGUMENT


def test_a_scan_that_the_plug_in_hands_back_counts_as_its_own(seen):
    graph = model(
        """(float[3,4] x) => (float[3,4] y) {
          y = Scan<num_scan_inputs=1, body = g (float[4] row) => (float[4] out) {
            out = Mul(row, w) }>(x) }""",
        w=W,
    )
    strict = options(**{"session.disable_cpu_ep_fallback": "1"})
    session = lissom.InferenceSession(graph.SerializeToString(), strict, [NAME])
    assert_same(session.run(None, {"x": random(3, 4)}), [random(3, 4) * W])
    assert seen("held_helpers", ctypes.c_int) == 0
