"""Sizes past 32 bits. They need 12 GB of memory and 5 GB of disk: `make test-large`."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import lissom
from support import assert_same, load, model, random

pytestmark = pytest.mark.large

ROWS, COLUMNS = (1 << 16) + 3, (1 << 15) + 5


def test_a_model_of_five_gigabytes(tmp_path, monkeypatch):
    """A table that is copied, and after it the weights of a product, which are packed."""
    folder = tmp_path / "modèle 模型"
    folder.mkdir()
    rows, block, weights = 1_200_000, random(1000, 1024), random(1024, 32768)
    with (folder / "poids é.bin").open("wb") as file:
        for first in range(0, rows, len(block)):
            (block + np.float32(first / rows)).tofile(file)
        weights.tofile(file)
        assert file.tell() > 5e9
    graph = model("(int64[N] i) => (row, y) { row = Gather(table, i)  y = MatMul(row, w) }")
    for name, shape, offset in ("table", (rows, 1024), 0), ("w", weights.shape, rows * 4096):
        tensor = graph.graph.initializer.add(name=name, dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="poids é.bin")
        tensor.external_data.add(key="offset", value=str(offset))
    onnx.save(graph, folder / "модель.onnx")

    monkeypatch.chdir(tmp_path)
    session = lissom.InferenceSession(f"{folder.name}/модель.onnx")
    monkeypatch.chdir("/")
    indices = np.array([0, 524_288, 1_048_576, rows - 1])
    expected = block[indices % 1000] + np.float32(indices // 1000 * 1000 / rows)[:, None]
    assert_same(session.run(None, {"i": indices}), [expected, expected @ weights], atol=1e-3)
    (folder / "poids é.bin").unlink()


@pytest.fixture(scope="module")
def matrix():
    """More than 2^31 bytes, with a few larger ones beyond that place."""
    x = np.add.outer((np.arange(ROWS) % 7).astype(np.uint8), (np.arange(COLUMNS) % 11).astype(np.uint8))
    x[-1, -2], x[-2, 3] = 200, 100
    assert x.size > 1 << 31
    return x


CONSTANTS = {
    "one": np.uint8(1),
    "limit": np.uint8(50),
    "last": np.array([-1]),
    "first": np.array([0]),
    "before": np.array([-(1 << 62)]),
    "place": np.array([[ROWS - 1, COLUMNS - 2]]),
    "far": np.array([ROWS * COLUMNS - 2]),
    "new": np.uint8([9]),
    "edge": np.array([1, 0, 0, 1]),
    "column": np.ones((COLUMNS, 1), np.int8),
    "image": np.array([1, 1, ROWS, COLUMNS]),
}


def scattered(x):
    x = x.copy()
    x[-1, -2] = 9
    return x


def pooled(x):
    rows = np.maximum(x[:-1:2], x[1::2])
    return np.maximum(rows[:, :-1:2], rows[:, 1::2])[None, None]


CASES = {
    "y = Add(x, one)": lambda x: x + 1,
    "y = Transpose(x)": lambda x: x.T,
    "y = Slice(x, last, before, first, last)": lambda x: x[::-1],
    "y = Concat <axis = 0> (x, x)": lambda x: np.concatenate([x, x]),
    "y = Pad(x, edge)": lambda x: np.pad(x, [(1, 0), (0, 1)]),
    "y = Gather(x, last)": lambda x: x[-1:],
    "f = Reshape(x, last)  y = Gather(f, far)": lambda x: np.uint8([200]),
    "f = Reshape(x, last)  y = GatherElements(f, far)": lambda x: np.uint8([200]),
    "y = GatherND(x, place)": lambda x: np.uint8([200]),
    "y = ScatterND(x, place, new)": scattered,
    "y = ReduceMax <keepdims = 0> (x, first)": lambda x: x.max(0),
    "y = ReduceMax <keepdims = 0> (x, last)": lambda x: x.max(1),
    "f = Reshape(x, last)  y = ArgMax(f)": lambda x: CONSTANTS["far"],
    "b = Greater(x, limit)  y = NonZero(b)": lambda x: np.array([[ROWS - 2, ROWS - 1], [3, COLUMNS - 2]]),
    "y = MatMulInteger(x, column)": lambda x: x.sum(1, np.int32, keepdims=True),
    "i = Reshape(x, image)  y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (i)": pooled,
    "f = Cast <to = 1> (x)  w = Cast <to = 1> (column)  y = MatMul(f, w)": (
        lambda x: np.float32(x.sum(1, np.int32, keepdims=True))
    ),
}


@pytest.mark.parametrize("nodes", CASES)
def test_more_than_two_billion_elements(nodes, matrix):
    (actual,) = load(model(f"(uint8[R,C] x) => (y) {{ {nodes} }}", **CONSTANTS)).run(None, {"x": matrix})
    expected = CASES[nodes](matrix)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    for start in range(0, len(actual), 256):
        assert np.array_equal(actual[start : start + 256], expected[start : start + 256])
