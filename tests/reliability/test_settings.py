"""Lissom's environment variables are heeded or refused, and never passed over."""

import pytest

from support import model

NEGATION = model("(float[2] x) => (y) { y = Neg(x) }")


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
