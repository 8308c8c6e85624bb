"""Runs that are ended inside one step."""

import threading

import numpy as np
import pytest

import lissom as ort
from support import load, model


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


LONG_PRODUCTS = {
    "MatMul(x, w)": lambda: (ones(8192, 4096), {"w": ones(4096, 4096)}),
    "MatMul(x, x)": lambda: (ones(5000, 5000), {}),
    "Conv(x, w)": lambda: (ones(1, 64, 256, 256), {"w": ones(64, 64, 31, 31)}),
    "Conv <group = 16> (x, w)": lambda: (ones(1, 16, 600, 600), {"w": ones(16, 1, 201, 201)}),
    "Attention(x, x, x)": lambda: (ones(1, 1, 40000, 64), {}),
    "MatMulInteger(x, w)": lambda: (ones(8192, 8192, dtype=np.uint8), {"w": ones(8192, 4096, dtype=np.int8)}),
    "com.microsoft.MatMulNBits <K = 4096, N = 8192, bits = 4, block_size = 32> (x, w, s)": lambda: (
        ones(4096, 4096),
        {"w": ones(8192, 128, 16, dtype=np.uint8), "s": ones(8192, 128)},
    ),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("node", LONG_PRODUCTS)
def test_one_long_product_is_terminated(node, threads):
    """Each takes seconds, and nothing after it would notice."""
    x, weights = LONG_PRODUCTS[node]()
    session = load(model(f"(x) => (y) {{ y = {node} }}", **weights), threads=threads)
    options = ort.RunOptions()
    threading.Timer(0.15, setattr, [options, "terminate", True]).start()
    with pytest.raises(ort.Error, match=r"node 'y'.*cancelled|^the run was cancelled"):
        session.run(None, {"x": x}, options)
