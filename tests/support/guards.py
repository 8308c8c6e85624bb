"""Running into buffers of the caller's, with guard zones around them."""

import numpy as np
from onnx import helper

GUARD_BYTES = 4096
FILL = 0xFB  # as a float it is huge, so an element that is left unwritten shows


def run_guarded(session, feeds, like):
    """The outputs, written to buffers with the types and shapes of `like`, and to nothing around them."""
    __tracebackhide__ = True
    before = {name: x.tobytes() for name, x in feeds.items()}
    binding = session.io_binding()
    for name, x in feeds.items():
        binding.bind_cpu_input(name, x)
    blocks = [np.full(each.nbytes + 2 * GUARD_BYTES, FILL, np.uint8) for each in like]
    for info, each, block in zip(session.get_outputs(), like, blocks, strict=True):
        element = helper.np_dtype_to_tensor_dtype(each.dtype)
        binding.bind_output(info.name, "cpu", 0, element, each.shape, block.ctypes.data + GUARD_BYTES)
    session.run_with_iobinding(binding)

    outputs = []
    for info, each, block in zip(session.get_outputs(), like, blocks, strict=True):
        below, inside, above = np.split(block, [GUARD_BYTES, GUARD_BYTES + each.nbytes])
        assert (below == FILL).all() and (above == FILL).all(), (
            f"the run wrote outside its output {info.name}"
        )
        outputs.append(inside.view(each.dtype).reshape(each.shape))
    for name, x in feeds.items():
        assert x.tobytes() == before[name], f"the run wrote to its input {name}"
    return outputs
