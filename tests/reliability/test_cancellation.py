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


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def scattered_boxes(count):
    corners = noise(1, count, 2) * 1e5
    return np.concatenate([corners, corners + 1], 2)


def texts(*items):
    return np.array(items, object)


LONG_STEPS = {
    "NonMaxSuppression(x, scores, most)": lambda: (
        scattered_boxes(200_000),
        {"scores": noise(1, 1, 200_000), "most": np.array([10**6])},
    ),
    "Det(x)": lambda: (noise(3000, 3000), {}),
    "Unique(x)": lambda: (noise(8_000_000), {}),
    "Unique <axis = 1> (x)": lambda: (ones(1000, 20_000), {}),
    "RoiAlign <output_height = 300, output_width = 300, sampling_ratio = 64, "
    'mode = "max"> (x, box, image)': lambda: (
        ones(1, 1, 1000, 1000),
        {"box": np.float32([[0, 0, 999, 999]]), "image": np.array([0])},
    ),
    'RegexFullMatch <pattern = "[ab]*a[ab]{900}"> (x)': lambda: (
        texts("".join(f"{i:b}" for i in range(200_000)).translate({48: "a", 49: "b"})),
        {},
    ),
    'TfIdfVectorizer <mode = "TF", min_gram_length = 2, max_gram_length = 2, max_skip_count = 100000, '
    "ngram_counts = [0, 0], ngram_indexes = [0], pool_int64s = [1, 1]> (x)": lambda: (
        ones(100_000, dtype=np.int64),
        {},
    ),
    "TopK(x, k)": lambda: (noise(8_000_000), {"k": np.array([8_000_000])}),
}


@pytest.mark.parametrize("node", LONG_STEPS)
def test_one_long_step_is_terminated(node):
    x, constants = LONG_STEPS[node]()
    outputs = "y, places" if node.startswith("TopK") else "y"
    session = load(model(f"(x) => (y) {{ {outputs} = {node} }}", **constants), threads=1)
    options = ort.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(ort.Error, match=r"node 'y'.*cancelled|^the run was cancelled"):
        session.run(None, {"x": x}, options)
