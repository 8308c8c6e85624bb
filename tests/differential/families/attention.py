"""Attention in its standard and Microsoft's spellings, and rotary embeddings."""

import numpy as np
from onnx import helper

from differential.families.quantized import codes, scales, weights
from differential.generators import generates


def lengths(d):
    """Of the batch, the queries, the new keys and the past."""
    queries = d.pick(1, 1, 2, 3, 5)
    return d.pick(1, 1, 2, 3), queries, queries if d.chance(0.6) else d.pick(1, 2, 4), d.pick(0, 1, 3)


def values(d, *shape):
    return d.tensor(d.schema.inputs[0].name, shape, -1, 1)


def precision(d, mask=None):
    """Either engine may round stages to float16. A row that is all masked is rounded at about -10000."""
    is_half = d.dtype(d.schema.outputs[0].name) == np.float16
    hides_first_key = mask is not None and (mask.ndim == 1 or np.any(mask[..., 0] <= 0))
    return {"atol": 4e-3} if is_half or hides_first_key else {}


def score_bias(d, batch, heads, queries, keys):
    return values(d, d.pick(1, batch), d.pick(1, heads), queries, keys) if d.chance(0.4) else None


def key_mask(d, batch, queries, keys):
    """Lengths, ends and starts, or flags."""
    ends = d.tensor(np.int32, [batch], 0, keys)
    return d.pick(
        None,
        None,
        ends,
        np.concatenate([ends, d.tensor(np.int32, [batch], 0, 1)]),
        d.tensor(np.int32, [batch, keys], 0, 1),
        d.tensor(np.int32, [batch, queries, keys], 0, 1),
        d.tensor(np.int32, [batch, d.pick(1, keys)], -1, 2),
    )


def masking(d):
    return {"unidirectional": d.flag(), "scale": d.pick(None, 0.3), "mask_filter_value": d.pick(-20.0, -2.0)}


@generates("Attention")
def attention(d):
    batch, queries, fresh, past = lengths(d)
    shared, size, value_size = d.pick(1, 2), d.pick(1, 4, 8), d.pick(2, 4)
    heads, is_flat, has_past = shared * d.pick(1, 2), d.chance(), d.chance(0.4)
    keys = fresh + past * has_past

    def projected(count, length, width):
        return values(d, batch, length, count * width) if is_flat else values(d, batch, count, length, width)

    shape = [d.pick(1, batch), d.pick(1, heads), queries, keys][d.pick(0, 0, 1, 2) :]
    inputs = [
        projected(heads, queries, size),
        projected(shared, fresh, size),
        projected(shared, fresh, value_size),
        d.pick(None, values(d, *shape), d.tensor(bool, shape)),
        values(d, batch, shared, past, size) if has_past else None,
        values(d, batch, shared, past, value_size) if has_past else None,
        d.tensor(np.int64, [batch], 0, keys) if not has_past and d.chance(0.3) else None,
    ]
    return d.case(
        inputs,
        d.pick(3, 4) if has_past else d.pick(1, 1, 4),
        precision(d),
        q_num_heads=heads if is_flat else None,
        kv_num_heads=shared if is_flat else None,
        is_causal=d.flag(),
        scale=d.pick(None, 0.3),
        softcap=d.pick(0.0, 0.0, 0.5),
        qk_matmul_output_mode=d.randint(0, 3),
    )


@generates("com.microsoft::MultiHeadAttention")
def multi_head_attention(d):
    batch, queries, fresh, past = lengths(d)
    heads, size = d.pick(1, 2, 3), d.pick(1, 4, 8)
    value_size, as_heads = d.pick(size, size, 2), d.chance(0.2)
    has_past = not as_heads and d.chance(0.4)
    keys = fresh + past * has_past

    def projected(width):
        return values(d, batch, heads, fresh, width) if as_heads else values(d, batch, fresh, heads * width)

    inputs = [
        values(d, batch, queries, heads * size),
        projected(size),
        projected(value_size),
        values(d, heads * (2 * size + value_size)) if d.chance() else None,
        key_mask(d, batch, queries, keys),
        score_bias(d, batch, heads, queries, keys),
        values(d, batch, heads, past, size) if has_past else None,
        values(d, batch, heads, past, value_size) if has_past else None,
    ]
    if has_past and queries == fresh == 1 and d.chance():
        used = d.randint(0, max(past - 1, 0))
        beams = d.tensor(np.int32, [1, batch, past], 0, batch - 1)
        inputs[4:6] = None, score_bias(d, batch, heads, 1, used + 1)
        inputs += [np.array([used], np.int32), beams]
    declared = helper.make_tensor_type_proto(d.element_type("query"), None)
    settings = {"output_types": dict.fromkeys(range(4), declared), **precision(d, inputs[4])}
    return d.case(inputs, d.pick(1, 3, 3, 4), settings, num_heads=heads, **masking(d))


@generates("com.microsoft::DecoderMaskedMultiHeadAttention")
def decoder_masked_attention(d):
    entries, beams, heads, size = d.pick(1, 2), d.pick(1, 1, 2, 3), d.pick(1, 2, 3), d.pick(1, 4, 8)
    batch, rows, is_cross = entries * beams, d.pick(1, 3, 6), d.chance(0.3)
    keys = rows if is_cross else d.randint(1, rows)
    token, cache = [batch, 1, heads * size], [batch, heads, rows, size]
    inputs = [values(d, *token), *(values(d, *(cache if is_cross else token)) for _ in range(2))]
    inputs += [d.tensor(np.int32, [batch, keys], 0, 1) if d.chance(0.4) else None, *[None] * 6]
    inputs.append(values(d, 3 * heads * size) if d.chance() else None)
    if not is_cross:
        inputs[4:7] = score_bias(d, batch, heads, 1, keys), values(d, *cache), values(d, *cache)
        inputs[7] = np.int32([keys - 1])
    if not is_cross and d.chance(0.6):
        inputs[8:10] = np.int32([beams]), d.tensor(np.int32, [entries, beams, rows], 0, beams - 1)
    scores = d.chance(0.4)
    declared = helper.make_tensor_type_proto(d.element_type("query"), None)
    return d.case(
        inputs,
        [True, not is_cross, not is_cross, True] if scores else 1 if is_cross else 3,
        {"output_types": dict.fromkeys(range(4), declared), **precision(d, inputs[3])},
        num_heads=heads,
        past_present_share_buffer=int(not is_cross),
        output_qk=int(scores),
        scale=d.pick(None, 0.3),
        mask_filter_value=d.pick(-20.0, -2.0),
    )


@generates("com.microsoft::Attention", "com.microsoft::QAttention")
def projecting_attention(d):
    batch, queries, _, past = lengths(d)
    heads, size, depth, has_past = d.pick(1, 2, 3), d.pick(1, 4), d.size(empty=False), d.chance(0.4)
    widths = [heads * size] * 3
    if d.has("qkv_hidden_sizes") and not has_past and d.chance(0.3):
        widths[2] = heads * 2
    keys, x, w = queries + past * has_past, [batch, queries, depth], [depth, sum(widths)]
    mask, bias = key_mask(d, batch, queries, keys), d.tensor("bias", w[1:], -1, 1)
    cache = d.tensor("past", [2, batch, heads, past, size], -1, 1) if has_past else None
    if d.has("weight_scale"):
        spread = w[1:] if d.chance() else []
        inputs = [codes(d, "input", x), weights(d, "weight", w), bias]
        inputs += [scales(d, "bias", size=0.004), scales(d, "bias", spread, 0.01), mask]
        inputs += [codes(d, "input"), weights(d, "weight", spread), cache]
    else:
        inputs = [values(d, *x), values(d, *w), bias, mask, cache]
        inputs.append(None if has_past else score_bias(d, batch, heads, queries, keys))
    given = widths if widths[2] != widths[0] or d.chance(0.2) else None
    outputs = 2 if has_past or (not given and d.chance()) else 1
    attributes = {"do_rotary": int(d.chance(0.05)), "past_present_share_buffer": int(d.chance(0.05))}
    attributes |= masking(d)
    return d.case(inputs, outputs, precision(d, mask), num_heads=heads, qkv_hidden_sizes=given, **attributes)


@generates("com.microsoft::GroupQueryAttention")
def group_query_attention(d):
    batch, queries, _, past = lengths(d)
    batch = 1 if past and queries > 1 else batch
    shared, size, rotates = d.pick(1, 2), d.pick(16, 32), d.flag()
    heads, total = shared * d.pick(1, 2), past + queries
    counts = [total, *(d.randint(1, total) for _ in range(batch - 1))]
    rows, window = d.pick(past, total, total + 2), d.pick(-1, -1, 1, 2)
    slides = window > 0 and d.chance(0.3)
    rows = window + d.pick(0, 0, 1, 2) if slides else rows
    if d.chance(0.3):
        inputs = [values(d, batch, queries, (heads + 2 * shared) * size), None, None]
    else:
        inputs = [values(d, batch, queries, count * size) for count in (heads, shared, shared)]
    inputs += [values(d, batch, shared, rows, size) if rows else None for _ in range(2)]
    inputs += [np.array(counts, np.int32) - 1, np.array(total, np.int32)]
    pairs = d.pick(8, size // 2)
    inputs += [values(d, 16, pairs) if rotates else None for _ in range(2)]
    inputs += [
        d.tensor(np.int64, [batch, queries], 0, 9) if d.chance(0.4) else None,
        score_bias(d, batch, heads, queries, total),
        values(d, heads) if d.chance(0.2) else None,
    ]
    bits, kind = d.pick(0, 0, 0, 4, 8) if rows else 0, d.pick("PER_TENSOR", "PER_CHANNEL")
    if bits:
        # Eighths make the rotation exact, so that its rounding tips no code.
        inputs[:9] = [x if x is None or x.dtype.kind != "f" else np.round(x * 8) / 8 for x in inputs[:9]]
        stored = [batch, shared, rows, size * bits // 8]
        inputs[3:5] = [codes(d, np.int8 if bits == 8 else np.uint8, stored) for _ in range(2)]
        spread = [1] if kind == "PER_TENSOR" else [1, shared, 1, size]
        inputs += [scales(d, shape=spread, size=2 / 2**bits) for _ in range(2)]
    if d.chance(0.15):
        valid = [d.randint(0, min(queries, count)) for count in counts]
        inputs += [None] * (16 - len(inputs)) + [np.array(valid, np.int32)]
    scores = 0 if slides else d.pick(0, 0, 1, 2)
    return d.case(
        inputs,
        4 if scores else 3,
        precision(d),
        num_heads=heads,
        kv_num_heads=shared,
        do_rotary=rotates,
        rotary_interleaved=d.flag(),
        local_window_size=window,
        sliding_window_cache=int(slides),
        k_quant_type=kind if bits else None,
        v_quant_type=kind if bits else None,
        kv_cache_bit_width=bits or None,
        causal=int(window > 0 or d.chance(0.8)),
        scale=d.pick(None, 0.3),
        softcap=d.pick(0.0, 0.0, 0.5),
        smooth_softmax=d.pick(None, 0, 1),
        qk_output=scores,
    )


@generates("com.microsoft::MRotaryEmbedding")
def multimodal_rotary_embedding(d):
    batch, length, heads = min(d.size(), 3), d.size(), d.pick(1, 2, 3)
    size, rows = d.pick(2, 4, 8, 36), d.pick(5, 40)
    turned = d.pick(0, 0, 2, size)
    pairs = (turned or size) // 2
    x = values(d, batch, length, heads * size) if d.chance() else values(d, batch, heads, length, size)
    first, second = sorted(d.randint(0, pairs) for _ in range(2))
    positions = d.tensor(np.int64, [3, batch, length], 0, rows - 1)
    return d.case(
        [x, positions, values(d, rows, pairs), values(d, rows, pairs)],
        interleaved=d.flag(),
        num_heads=heads,
        rotary_embedding_dim=turned,
        is_packed_batching=d.flag(),
        mrope_layout=d.flag(),
        mrope_section=[first, second - first, pairs - second],
        scale=d.pick(None, 0.7),
    )


def block_layouts(d, count, blocks):
    """In compressed rows. Some have blocks above the diagonal, in any order, or lack those on it."""
    is_odd, density = d.chance(0.2), d.pick(0.1, 0.5, 1)

    def seen(row):
        if is_odd:
            return d.sample(range(blocks), d.randint(0, blocks))
        return [column for column in range(row) if d.chance(density)] + [row]

    layouts = [[seen(row) for row in range(blocks)] for _ in range(count)]
    starts = np.array([np.cumsum([0, *map(len, layout)]) for layout in layouts], np.int32)
    columns = np.full([count, starts.max()], -1, np.int32)
    for target, layout, end in zip(columns, layouts, starts[:, -1], strict=True):
        target[:end] = [column for row in layout for column in row]
    return [starts, columns]


@generates("com.microsoft::SparseAttention")
def sparse_attention(d):
    batch, shared, size, rotates = d.pick(1, 1, 2, 3), d.pick(1, 2), d.pick(16, 32), d.flag()
    heads, block, blocks = shared * d.pick(1, 2, 3), d.pick(1, 4, 16, 16, 64), d.randint(1, 5)
    total = d.randint(1, block * blocks)
    queries = d.pick(1, total, d.randint(1, total))
    least = total if d.chance(0.8) else 1 if queries == total else queries
    counts = d.sample([total, *(d.randint(least, total) for _ in range(batch - 1))], batch)
    if d.chance(0.3):
        inputs = [values(d, batch, queries, (heads + 2 * shared) * size), None, None]
    else:
        inputs = [values(d, batch, queries, count * size) for count in (heads, shared, shared)]
    rows, pairs = total + d.pick(0, 3), d.pick(8, size // 2)
    inputs += [values(d, batch, shared, rows, size) for _ in range(2)]
    inputs += block_layouts(d, d.pick(1, shared, heads), blocks)
    inputs += [np.array(total, np.int32), np.array(counts, np.int32)]
    inputs += [values(d, total, pairs) if rotates else None for _ in range(2)]
    return d.case(
        inputs,
        settings={"in_place": {1: 3, 2: 4}, **precision(d)},
        num_heads=heads,
        kv_num_heads=shared,
        sparse_block_size=block,
        do_rotary=rotates,
        rotary_interleaved=d.flag(),
        scale=d.pick(None, 0.3),
    )


@generates("RotaryEmbedding", "com.microsoft::RotaryEmbedding")
def rotary_embedding(d):
    batch, length, heads = min(d.size(), 3), d.size(), d.pick(1, 2, 3)
    size, rows = d.pick(2, 4, 8, 36), d.pick(3, 40)
    turned = d.pick(0, 0, 2, size)
    x = values(d, batch, length, heads * size) if d.chance() else values(d, batch, heads, length, size)
    positions, is_standard = d.tensor(np.int64, [batch, length], 0, rows - 1), d.op == "RotaryEmbedding"
    table = [rows, (turned if turned and d.chance(0.8) else size) // 2]
    if d.chance(0.3):
        positions = None if is_standard else np.array([d.randint(0, 2)], np.int64)
        table[:1] = [batch, length] if is_standard else [40]
    caches = [values(d, *table), values(d, *table)]
    return d.case(
        [x, *caches, positions] if is_standard else [x, positions, *caches],
        interleaved=d.flag(),
        num_heads=heads,
        rotary_embedding_dim=turned,
        is_packed_batching=d.flag(),
        scale=d.pick(None, 2.0),
    )
