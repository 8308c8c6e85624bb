"""Residual streams in several branches, and the Engram memory that feeds them."""

import numpy as np

from differential.families.quantized import microsoft
from differential.generators import generates


def streams(d):
    """The tensor, its attributes, the shape of its tokens, and the number and width of its branches."""
    *tokens, branches, width = d.shape(low=2)
    is_flat = d.chance()
    x = d.tensor("T", [*tokens, branches * width] if is_flat else [*tokens, branches, width], -1, 1)
    return x, {"num_branches": branches * is_flat}, tokens, branches, width


def gate(d, tokens, branches, width):
    last = d.pick([branches], [branches, 1], [branches, width]) if d.chance(0.85) else [branches * width]
    return d.tensor("M", tokens + last, -1, 1)


@generates("com.microsoft::BranchwiseRMSNorm")
def branchwise_norm(d):
    x, attributes, _, branches, width = streams(d)
    scale = d.tensor("scale", d.pick([width], [branches * width], [branches, width]))
    return d.case([x, scale], epsilon=d.pick(0.0, 1e-5, 0.1), **attributes)


@generates("com.microsoft::HyperConnectionPreMix")
def pre_mix(d):
    x, attributes, *sizes = streams(d)
    return d.case([x, gate(d, *sizes)], reduction_scale=d.pick(1.0, 0.25, -0.3), **attributes)


@generates("com.microsoft::HyperConnectionPostMix")
def post_mix(d):
    x, attributes, tokens, branches, width = streams(d)
    matrices = d.tensor("M", [*tokens, branches, branches], -1, 1) if d.chance(0.7) else None
    return d.case(
        [x, d.tensor("T", [*tokens, width]), gate(d, tokens, branches, width), matrices], **attributes
    )


@generates("com.microsoft::EngramGate")
def engram_gate(d):
    key = d.shape(4)
    shapes = key, key, [*key[:2], key[3]], key[2:], key[2:], key[2:]
    return d.case([d.tensor("T", shape, -2, 2) for shape in shapes], epsilon=d.pick(1e-5, 0.1))


@generates(*microsoft("NGramHashMapping VarlenNGramHashMapping"))
def ngram_hashes(d):
    batch, order, per_order = d.size(), d.randint(2, 5), d.randint(1, 3)
    heads, state, largest = [(order - 1) * per_order], [batch, order - 1], np.iinfo(d.dtype("M")).max
    is_packed = d.has("cumulative_sequence_length")
    starts = np.cumsum([0, *(d.size(empty=d.chance(0.2)) for _ in range(batch))]).astype(np.int32)
    tokens = [int(starts[-1])] if is_packed else [batch, d.size()]

    def perhaps(*arguments, **settings):
        return d.tensor(*arguments, **settings) if d.chance(0.6) else None

    segments, capacity = perhaps(np.int32, tokens, 0, d.pick(1, 2)), d.pick(0, 0, 1, 3, 8)
    inputs = [
        d.tensor("M", tokens, -1, 5, edge=True),
        d.tensor("M", [order + d.flag()], *d.pick((-largest, largest), (1, 1000))),
        d.tensor("M", heads, d.pick(0, 1, 1), d.pick(100, largest // 2)),
        *[starts] * is_packed,
        perhaps("M", state, -1, 5),
        perhaps("M", heads, d.pick(-9, 0, 0, 0), 1000, edge=d.chance()),
        perhaps("M", [], 0, 3),
        segments,
        None if segments is None else perhaps(np.int32, state, 0, 1),
        d.tensor(np.int32, [batch], -1, 4, edge=True) if capacity else None,
    ]
    return d.case(
        inputs,
        [True, True, segments is not None, True] if is_packed else 2,
        max_ngram_size=order,
        n_head_per_ngram=per_order,
        pad_id=d.pick(0, 2, -7, largest),
        reset_on_eos=d.pick(0, 1, 1, 2),
        state_update_capacity=capacity,
    )
