from dataclasses import replace

import numpy as np
import pytest

from support import assert_model, assert_same, random, run, table
from support.oracles import contrib

ANGLES = random(400, 8, high=6)
ROTARY = [np.cos(ANGLES), np.sin(ANGLES)]


def group_query(totals, queries, past_rows, *more, packed=False, size=16, outputs=3, **attributes):
    """Six heads share two. `totals` counts the keys of each sequence, the new ones included."""
    batch, dtype = len(totals), attributes.pop("dtype", np.float32)
    fresh = [random(batch, queries, n * size, dtype=dtype, seed=i) for i, n in enumerate([6, 2, 2])]
    past = [
        None if past_rows is None else random(batch, 2, past_rows, size, dtype=dtype, seed=i) for i in (1, 2)
    ]
    inputs = [np.concatenate(fresh, 2), None, None] if packed else fresh
    inputs += [*past, np.int32(totals) - 1, np.array(max(totals), np.int32), *more]
    return contrib(
        "GroupQueryAttention", inputs, {"num_heads": 6, "kv_num_heads": 2, **attributes}, outputs=outputs
    )


test_group_query_attention = table(
    [
        group_query(*sizes, *ROTARY, packed=packed, do_rotary=1, rotary_interleaved=int(not packed))
        for sizes in [
            ([5, 5], 5, None),
            ([70], 70, 0),
            ([300], 1, 299),
            ([9, 4], 1, 8),
            ([12], 5, 7),
            ([9, 4], 1, 20),
        ]
        for packed in (False, True)
    ],
    [group_query(*sizes, local_window_size=4) for sizes in [([40], 40, 0), ([300, 3], 1, 299)]],
    group_query([7], 3, 4, softcap=0.7, scale=0.5),
    group_query([7], 3, 4, causal=0),
    group_query([7], 3, 4, smooth_softmax=1),
    group_query([7], 1, 6, dtype=np.float16),
    group_query([7], 3, 4, *ROTARY, size=32, do_rotary=1),
    group_query([3, 3], 3, 0, *ROTARY, [[5, 6, 7], [5, 6, 7]], do_rotary=1),
    group_query([3, 3], 3, 0, *ROTARY, [[5, 0, 9], [1, 2, 3]], do_rotary=1),
    group_query([7], 3, 4, *ROTARY, [[9, 2, 7]], do_rotary=1),
    group_query([7], 3, 4, qk_output=1, outputs=4, local_window_size=2),
    group_query([7, 5], 1, 6, *ROTARY, [[20], [3]], do_rotary=1),
    [group_query([7], n, 7 - n, None, None, None, random(1, 6, n, 7), random(6)) for n in (1, 3)],
    group_query([7], 3, 4, None, None, None, None, random(6), qk_output=2, outputs=4),
    group_query([7], 1, 6, None, None, None, random(1, 1, 1, 7), qk_output=1, outputs=4),
    replace(group_query([9], 1, 4), error="needs a past of 8 tokens"),
    replace(group_query([500], 1, 499, *ROTARY, do_rotary=1), error="position 499"),
    replace(group_query([7], 3, 4, do_rotary=1), error="missing"),
    replace(group_query([7], 3, 4, sliding_window_cache=1), error="needs a local_window_size"),
    replace(group_query([7], 3, 4, kv_cache_bit_width=8), error="kv_cache_bit_width must be"),
)


def quantized_cache(bits, kind, *sizes, **attributes):
    scales = [random(*([1] if kind == "PER_TENSOR" else [1, 2, 1, 16]), low=1, high=2) / 2**bits] * 2
    attributes |= {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    case = group_query(*sizes, *[None] * 5, *scales, **attributes)
    dtype = np.int8 if bits == 8 else np.uint8
    case.inputs[3:5] = [(x[..., : 2 * bits] * 50 + 60).astype(dtype) for x in case.inputs[3:5]]
    return case


test_quantized_cache = table(
    quantized_cache(bits, kind, *sizes)
    for bits in (4, 8)
    for kind, sizes in [("PER_TENSOR", ([7], 3, 4)), ("PER_CHANNEL", ([9, 9], 1, 8))]
)


@pytest.mark.parametrize("capacity", [3, 5])
def test_a_sliding_cache_gives_what_a_full_one_does(capacity):
    options = {"local_window_size": 3, "do_rotary": 1}
    whole = group_query([14], 14, None, *ROTARY, None, random(1, 6, 14, 14), **options)
    expected, *full = run(*whole.build())
    cache, start = [np.zeros((1, 2, capacity, 16), np.float32)] * 2, 0
    for end in (2, 3, 10, 11, 12, 14):
        bias = whole.inputs[-1][:, :, start:end, :end]
        step = group_query([end], end - start, None, *ROTARY, None, bias, sliding_window_cache=1, **options)
        step.inputs[:5] = [*(x[:, start:end] for x in whole.inputs[:3]), *cache]
        output, *cache = run(*step.build())
        assert_same(output, expected[:, start:end])
        start = end
    resident = 3 if capacity == 3 else 5
    assert_same([x[:, :, :resident] for x in cache], [x[:, :, -resident:] for x in full])


def test_unused_rows_of_a_cache_are_never_read():
    case = group_query([9, 4], 1, 20)
    expected = run(*case.build())
    for past in case.inputs[3:5]:
        past[0, :, 8:] = past[1, :, 3:] = np.nan
    assert_model(*case.build(), expected, 0, 0)


@pytest.mark.parametrize(("totals", "counts"), [([5, 3], None), ([9, 6], [5, 2])])
def test_padded_queries(totals, counts):
    more = [*ROTARY, *[None] * 7, np.int32(counts)] if counts else ROTARY
    case = group_query(totals, 5, 12, *more, do_rotary=1)
    ours, theirs = run(*case.build()), case.judge(*case.build())
    for b, (total, count) in enumerate(zip(totals, counts or totals, strict=True)):
        assert_same(ours[0][b, :count], theirs[0][b, :count])
        assert_same([x[b, :, :total] for x in ours[1:]], [x[b, :, :total] for x in theirs[1:]])


def test_normalised_heads():
    weights = [random(16, seed=1), random(16, seed=2)]
    plain = group_query([7], 3, 4, *ROTARY, do_rotary=1)
    for i, weight in enumerate(weights):
        x = plain.inputs[i].reshape(1, 3, -1, 16)
        plain.inputs[i] = (x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight).reshape(1, 3, -1)
    case = group_query([7], 3, 4, *ROTARY, *[None] * 5, *weights, do_rotary=1)
    assert_model(*case.build(), plain.judge(*plain.build()))


test_rotary_embedding = table(
    contrib(
        "RotaryEmbedding",
        [random(1, 5, 32), [[0, 1, 2, 0, 1]], *(angles[:3] for angles in ROTARY)],
        {"is_packed_batching": 1},
    ),
    contrib("RotaryEmbedding", [random(2, 3, 32), [[1, 5, 9], [0, 1, 2]], *ROTARY]),
    contrib("RotaryEmbedding", [random(2, 2, 3, 16), [7], *ROTARY], {"interleaved": 1}),
    contrib(
        "RotaryEmbedding", [random(2, 3, 48), [7], *ROTARY], {"num_heads": 2, "rotary_embedding_dim": 16}
    ),
    contrib("RotaryEmbedding", [random(2, 3, 32), [398], *ROTARY], error="position 398"),
    contrib("RotaryEmbedding", [random(2, 3, 20), [0], *ROTARY], error="does not divide"),
)

QKV = [random(2, 5, 24), random(2, 7, 24), random(2, 7, 18)]
SELF = [random(2, 5, 24, seed=i) for i in range(3)]
PAST = [random(2, 3, 4, 8, seed=i) for i in range(2)]


def flags(*shape):
    mask = random(*shape, dtype=np.int32, low=0, high=2)
    mask[..., 0] = 1
    return mask


def multi_head(inputs, outputs=1, error=None, **attributes):
    return contrib("MultiHeadAttention", inputs, {"num_heads": 3, **attributes}, outputs=outputs, error=error)


test_multi_head_attention = table(
    multi_head([*QKV, random(66)], scale=0.2),
    multi_head([x.astype(np.float16) for x in QKV]),
    [multi_head([*QKV, None, mask]) for mask in (np.int32([7, 3]), flags(2, 7), flags(2, 5, 7))],
    multi_head([*QKV, None, flags(2, 7), random(1, 3, 5, 7)], mask_filter_value=-2.0),
    multi_head([QKV[0], *PAST, np.concatenate([random(24), np.zeros(48, np.float32)])]),
    multi_head([*SELF, random(72), flags(2, 9), None, *PAST], 3, unidirectional=1),
    multi_head([*SELF, None, None, random(2, 1, 5, 9), *PAST], 4),
    [multi_head([QKV[0][:, :queries], *QKV[1:]], unidirectional=1) for queries in (1, 5)],
    multi_head([*SELF, None, None, None, *PAST], 4, unidirectional=1),
    multi_head(
        [
            *(x[:, :1] for x in SELF),
            None,
            None,
            None,
            *PAST,
            np.int32([3]),
            np.int32([[[1, 0, 1, 0], [0, 0, 1, 0]]]),
        ],
        3,
    ),
    multi_head([*QKV, None, flags(2, 6)], error="mask of shape"),
    multi_head([*QKV, random(72)], error="'bias' must have the shape"),
    multi_head([*SELF, None, None, None, *PAST, np.int32([0])], error="do not fit a buffer of 4"),
)


@pytest.mark.parametrize("first", [0, 1])
def test_packed_heads(first):
    packed = np.stack([x.reshape(2, 5, 3, 8) for x in SELF[first:]], 3)
    assert_model(*multi_head([*SELF[:first], packed]).build(), run(*multi_head(SELF).build()))


def test_a_buffer_of_full_size():
    y, *grown = run(*multi_head([*SELF, None, None, None, *PAST], 3, unidirectional=1).build())
    past, present = (
        [np.pad(x, [(0, 0), (0, 0), (0, 12 - x.shape[2]), (0, 0)]) for x in pair] for pair in (PAST, grown)
    )
    case = multi_head([*SELF, None, None, None, *past, np.int32([4])], 3, unidirectional=1)
    assert_model(*case.build(), [y, *present])


def projecting(*more, width=72, outputs=1, error=None, **attributes):
    inputs = [random(2, 5, 10), random(10, width), random(width), *more]
    settings = {"outputs": outputs, "error": error, "atol": 1e-5}
    return contrib("Attention", inputs, {"num_heads": 3, **attributes}, **settings)


test_attention = table(
    [
        projecting(mask)
        for mask in (None, np.int32([5, 2]), np.int32([5, 4, 1, 2]), flags(2, 5), flags(2, 5, 5))
    ],
    projecting(None, None, random(2, 3, 5, 5), width=60, qkv_hidden_sizes=[24, 24, 12]),
    projecting(flags(2, 9), np.stack(PAST), outputs=2, unidirectional=1),
    projecting(outputs=2, unidirectional=1),
    # The projections are not rounded to float16, also where the node is folded.
    contrib(
        "Attention",
        [random(*shape, dtype=np.float16) for shape in [(3, 5, 70), (70, 24), (24,)]],
        {"num_heads": 2},
    ),
    projecting(width=70, error="does not divide"),
    projecting(qkv_hidden_sizes=[24, 24, 12], error="'weights' must have the shape"),
)


def quantized(dtype, columns, past=None):
    inputs = [random(2, 5, 10, dtype=np.uint8, high=256), random(10, 72, dtype=dtype, high=60), random(72)]
    inputs += [0.01, random(*columns, low=0.005, high=0.01), np.int32([5, 3]), np.array(120, np.uint8)]
    inputs += [np.full(columns, 30 if dtype is np.uint8 else 0, dtype), past]
    return contrib("QAttention", inputs, {"num_heads": 3}, outputs=1 if past is None else 2, atol=1e-5)


test_quantized_attention = table(
    quantized(np.uint8, ()), quantized(np.int8, (72,)), quantized(np.int8, (), np.stack(PAST))
)
