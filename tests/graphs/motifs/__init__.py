"""The pieces of random graphs: what exporters write and rewrites look for. Each returns its result.

The builder's slips turn them into near misses. A new rewrite gets a motif here.
"""

import numpy as np

from graphs.builder import RUNS, require
from graphs.motifs.elementwise import (
    activation,
    arithmetic,
    bound,
    casts,
    chain,
    epilogue,
    selection,
    to_real,
)
from graphs.motifs.movement import (
    concat,
    excerpt,
    gated,
    gather,
    non_zero,
    reshape,
    size_arithmetic,
    size_of,
    sliced,
    spread,
    through_sequence,
    transpose,
    twice,
    with_own_view,
)
from graphs.motifs.products import (
    attention,
    conv,
    conv_transpose,
    deep_conv,
    gemm,
    joined_convs,
    matmul,
    one_hot_product,
    pool,
)
from graphs.motifs.quantised import (
    between_codes,
    dynamic_quantisation,
    quantised_weights,
    static_quantisation,
)
from graphs.motifs.reductions import norm, reduction, spelt_norm


def branch(g):
    x = g.some(1, 2, 3, 4)
    condition = g.pick(
        lambda: g.op(g.pick("Equal", "Greater"), size_of(g, x, g.axis(x.rank)), g.integers(g.pick(1, 2, 3))),
        lambda: g.feed([np.array(g.chance(0.5)) for _ in RUNS]),
        lambda: g.constant(g.chance(0.5)),
        lambda: g.op("Greater", g.op("ReduceSum", x, keepdims=0), bound(g, 0)),
    )()
    return g.branch(condition, g.pick(*MOTIFS), g.pick(lambda g: x, *MOTIFS))


def shared_sizes(g):
    """The sizes of a result beside those of its input, which symbols may or may not prove equal."""
    x = g.some(1, 2, 3, 4)
    y = g.pick(sliced, reshape, concat, spread, arithmetic, matmul, reduction, gather, branch, non_zero)(g)
    sizes = [g.op("Shape", x), g.op("Shape", y), g.op("Unsqueeze", g.op("Size", g.pick(x, y)), axes=[0])]
    return to_real(g, g.op("Concat", *g.random.sample(sizes, 3), axis=0))


def few_rows(g):
    """One token of a layer's result, which the layer may then compute alone."""
    x = g.some(2, 3, 3, 4)
    y = g.pick(attention, matmul, gemm)(g) if g.chance(0.4) else x
    require(y.rank > 1)
    for _ in range(g.pick(1, 1, 2)):
        z = epilogue(g, g.op("MatMul", y, g.weights([y.dims[-1]] * 2, -1, 1)))
        y = g.op("Add", z, y) if g.chance(0.5) else z
        y = g.pick(norm, spelt_norm, reduction, reshape, transpose)(g) if g.chance(0.7) else y
        require(y.rank > 1)
    axis = g.pick(-2, -2, g.axis(y.rank))
    if g.chance(0.4):
        bounds = g.pick((0, 1), (-1, 2**63 - 1), (1, 3), (-3, -1))
        return g.op("Slice", y, *(g.integers([n]) for n in (*bounds, axis)))
    require(all(array.size for array in y.arrays))
    return g.op("Gather", y, g.integers(g.pick(0, -1, [1], [-1, 0])), axis=axis)


def loop(g):
    """Its body reads values from outside, and is too gentle to let errors grow."""
    x = g.some(1, 2, 3)
    outside = g.partner(x.dims, widens=False)

    def step(state):
        if g.chance(0.5):
            state = g.op("MatMul", state, g.weights([x.dims[-1]] * 2, -1, 1))
        if g.chance(0.3):
            state = g.op("Reshape", g.op("Transpose", state), g.op("Shape", g.pick(x, state)))
        return g.op("Tanh", g.op("Add", state, outside))

    trips = g.pick(g.integers(2), g.feed([np.array(g.pick(1, 2, 3)) for _ in RUNS]))
    return g.pick(*g.loop(trips, x, step))


MOTIFS = [
    *[activation, chain, matmul, conv, attention, spelt_norm, reshape, transpose, sliced, excerpt] * 2,
    *[selection, casts, gemm, one_hot_product, conv_transpose, pool, norm, reduction, concat, gated],
    *[
        shared_sizes,
        size_arithmetic,
        spread,
        gather,
        non_zero,
        with_own_view,
        through_sequence,
        twice,
        branch,
        loop,
    ],
    *[few_rows] * 2,
    *[deep_conv, joined_convs, static_quantisation, between_codes, quantised_weights, dynamic_quantisation],
]
# Views that often stand last, where their producer may write straight into the output.
ENDINGS = [excerpt, excerpt, excerpt, reshape, sliced, transpose, concat, spread]
