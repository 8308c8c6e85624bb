"""Lissom's own settings are heeded or refused, and never passed over."""

import numpy as np
import pytest

import lissom
from support import load, model, random

NEGATION = model("(float[2] x) => (y) { y = Neg(x) }")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("lissom.memory_limits", "1G", "no configuration entry 'lissom.memory_limits'"),
        ("session.gqa_value_layout", "BNHS", "only the layout BNSH"),
        ("mlas.qnbit.force_fp32", "1", "set accuracy_level=1"),
        ("Lissom.copy_files", "1", "no configuration entry"),
        ("lissom.memory_limit", "1GB", "must be a number of bytes"),
        ("lissom.copy_files", "true", "must be 0 or 1, not 'true'"),
        ("lissom.keep_small_parts", "", "must be 0 or 1"),
        ("lissom.may_skip_providers", "2", "must be 0 or 1"),
    ],
)
def test_a_bad_entry_is_refused(key, value, message):
    options = lissom.SessionOptions(memory_limit=1 << 30)
    options.add_session_config_entry(key, value)
    with pytest.raises(lissom.errors.InvalidArgument, match=message):
        lissom.InferenceSession(NEGATION.SerializeToString(), options)


def test_a_sessions_entry_is_refused_for_a_run():
    options = lissom.RunOptions()
    options.add_run_config_entry("lissom.memory_limit", "1G")
    with pytest.raises(lissom.errors.InvalidArgument, match="a run has no configuration entry"):
        load(NEGATION).run(None, {"x": random(2)}, options)


@pytest.mark.parametrize(
    "variable",
    ["LISSOM_CPU_VENDOR", "LISSOM_ISA", "LISSOM_MEMORY_LIMIT", "LISSOM_PROVIDER_FALLBACK", "LISSOM_THREADS"],
)
def test_a_bad_variable_is_refused(script, tmp_path, variable):
    (tmp_path / "m.onnx").write_bytes(NEGATION.SerializeToString())
    code = """
        try:
            lissom.get_hardware_devices()
            lissom.InferenceSession("m.onnx", providers=["Absent"])
        except lissom.Error as error:
            print(error)
    """
    said = script(code, **{variable: "yes"})
    assert variable in said and "'yes'" in said


@pytest.mark.parametrize("bound", [False, True])
def test_arena_shrinkage_frees_the_working_memory(bound):
    graph = model(
        "(float[N,8] x) => (y) { a = MatMul(x, w)  b = Softmax(a)  y = MatMul(b, v) }",
        w=random(8, 1024),
        v=random(1024, 1),
    )
    session, x = load(graph), np.ones((2048, 8), np.float32)

    def growth(options):
        before = lissom.allocated_bytes()
        if bound:
            binding = session.io_binding()
            binding.bind_cpu_input("x", x)
            binding.bind_output("y")
            session.run_with_iobinding(binding, options)
        else:
            session.run(None, {"x": x}, options)
        return lissom.allocated_bytes() - before

    shrinking = lissom.RunOptions()
    shrinking.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert growth(shrinking) < 1 << 20 < growth(lissom.RunOptions())
