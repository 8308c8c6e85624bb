"""Where outputs' memory comes from."""

import numpy as np
import pytest

import lissom
from support import load, model, random

ATTENTION = """(float[1,1,16] q, float[1,1,16] k, float[1,1,16] v, float[1,2,6,8] keys, float[1,2,6,8] values)
    => (float[] y, float[] new_keys, float[] new_values {}) {{
    y, new_keys, new_values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>(
        q, k, v, keys, values, last, total) {} }}"""


@pytest.mark.parametrize("read_later", [False, True])
def test_a_cache_given_as_past_and_present_is_updated_in_place(read_later):
    text = ATTENTION.format(*((", float[] old", "old = Neg(keys)") if read_later else ("", "")))
    session = load(model(text, last=np.int32([3]), total=np.int32(4)))
    feeds = {name: random(1, 1, 16, seed=i) for i, name in enumerate("qkv")}
    feeds |= {"keys": random(1, 2, 6, 8), "values": random(1, 2, 6, 8, seed=1)}
    expected = session.run(None, feeds)

    binding = session.io_binding()
    values = {name: lissom.OrtValue.ortvalue_from_numpy(array.copy()) for name, array in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for output in session.get_outputs():
        if output.name.startswith("new_"):
            binding.bind_ortvalue_output(output.name, values[output.name.removeprefix("new_")])
        else:
            binding.bind_output(output.name)
    session.run_with_iobinding(binding)

    y, keys, cached_values, *old = binding.copy_outputs_to_cpu()
    np.testing.assert_array_equal(y, expected[0])
    np.testing.assert_array_equal(keys[:, :, :4], expected[1][:, :, :4])
    np.testing.assert_array_equal(old, expected[3:])
    # A copied cache has zeros in its unused rows.
    np.testing.assert_array_equal(cached_values[:, :, 4:], feeds["values"][:, :, 4:])


def test_a_freed_output_is_reused_and_a_held_one_never():
    session = load(model("(float[N] x) => (float[N] y) { y = Neg(x) }"))
    x = random(10000)
    held = session.run(None, {"x": x})[0]
    address = session.run(None, {"x": x * 2})[0].ctypes.data
    idle = lissom.allocated_bytes()
    assert session.run(None, {"x": x * 3})[0].ctypes.data == address != held.ctypes.data
    session.trim()
    assert lissom.allocated_bytes() <= idle - x.nbytes
    del session
    np.testing.assert_array_equal(held, -x)
