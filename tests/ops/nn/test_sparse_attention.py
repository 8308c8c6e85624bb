"""SparseAttention against float64, since ONNX Runtime is wrong on sequences of unequal lengths."""

import numpy as np
import pytest

import lissom
from support import Case, assert_same, load, random, table

HEADS, SHARED, SIZE = 4, 2, 8


def strided_layouts(blocks, local=2, stride=2):
    """As in Phi-3-small: the last few blocks, and one in every few, at another offset in each layout."""
    row, column = np.indices((blocks, blocks))
    return np.array(
        [(column <= row) & ((row - column < local) | (column % stride == i)) for i in range(stride)]
    )


def inputs_for(counts, queries, masks):
    batch, total = len(counts), max(counts)
    starts = np.int32([[0, *mask.sum(1).cumsum()] for mask in masks])
    columns = np.full((len(masks), starts.max()), -1, np.int32)
    for target, mask in zip(columns, masks, strict=True):
        target[: mask.sum()] = mask.nonzero()[1]
    fresh = [random(batch, queries, count * SIZE, seed=i) for i, count in enumerate((HEADS, SHARED, SHARED))]
    caches = [random(batch, SHARED, total + 2, SIZE, seed=i) for i in range(2)]
    return [*fresh, *caches, starts, columns, np.int32(total), np.int32(counts)]


def in_float64(inputs, masks, block):
    q, k, v = (x.reshape(*x.shape[:2], -1, SIZE).swapaxes(1, 2) for x in inputs[:3])
    queries, y, caches = q.shape[2], np.zeros_like(q), [np.zeros_like(x) for x in inputs[3:5]]
    for b, count in enumerate(inputs[8]):
        past = max(count - queries, 0)
        for cache, old, new in zip(caches, inputs[3:5], (k, v), strict=True):
            cache[b, :, : past + queries] = np.concatenate([old[b, :, :past], new[b]], 1)
        rows, columns = np.ogrid[past : past + queries, :count]
        for head in range(HEADS):
            keys, values = (x[b, head * SHARED // HEADS, :count].astype(float) for x in caches)
            seen = masks[head % len(masks)][rows // block, columns // block] & (columns <= rows)
            weights = np.exp(q[b, head] @ keys.T / SIZE**0.5) * seen
            y[b, head] = weights / np.maximum(weights.sum(1, keepdims=True), 1e-300) @ values
    return [y.swapaxes(1, 2).reshape(inputs[0].shape), *caches]


def sparse(inputs, block, **settings):
    attributes = {"num_heads": HEADS, "kv_num_heads": SHARED, "sparse_block_size": block}
    return Case("SparseAttention", inputs, attributes, domain="com.microsoft", outputs=3, **settings)


def valid(counts, queries, block):
    masks = strided_layouts(-(-max(counts) // block))
    inputs = inputs_for(counts, queries, masks)
    return sparse(inputs, block, expected=in_float64(inputs, masks, block))


def spoilt(position, value, error):
    inputs = inputs_for([12], 8, strided_layouts(3)[:1])
    inputs[position] = np.int32(value)
    return sparse(inputs, 4, error=error)


test_sparse_attention = table(
    valid([100], 100, 16),
    valid([30, 1, 13], 30, 4),
    valid([90, 33, 1], 1, 16),
    valid([61, 19], 19, 8),
    valid([1500, 700], 3, 64),
    valid([5], 2, 128),
    spoilt(5, [[0, 1, 3, 7]], "go from 3 to 7 among 6 columns"),
    spoilt(5, [[0, -1, 3, 6]], "go from -1 to 3"),
    spoilt(5, [[0, 1, 3]], "layouts that hold 8"),
    spoilt(6, [[0, 0, 1, 0, 1, 3]], "block_col_indices has 3"),
    spoilt(6, [[0, -1, 1, 0, 1, 2]], "block_col_indices has -1"),
    spoilt(7, 7, "is 7, for 8 queries"),
    spoilt(8, [7], "from 8 to 12, not 7"),
    spoilt(8, [13], "from 8 to 12, not 13"),
)


@pytest.mark.parametrize("queries", [1, 700, 2000])
def test_the_same_bits_on_any_number_of_threads(queries):
    graph, feeds = sparse(inputs_for([2000, 1100], queries, strided_layouts(32)), 64).build()
    one, *others = (load(graph, threads=threads).run(None, feeds) for threads in (1, 3, 128))
    assert_same(others, [one, one], 0, 0)


def test_a_long_prompt_needs_less_memory_than_a_bit_for_each_score():
    length = 8192
    graph, feeds = sparse(inputs_for([length], length, strided_layouts(length // 64, 2, 4)), 64).build()
    options = lissom.SessionOptions(memory_limit=length**2 // 8, intra_op_num_threads=1)
    y, *_ = lissom.InferenceSession(graph.SerializeToString(), options).run(None, feeds)
    assert np.isfinite(y).all()
