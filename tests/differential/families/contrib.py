"""The older operators of com.microsoft that are each a family of their own."""

import math

import numpy as np

from differential.generators import generates


@generates("com.microsoft::CDist")
def cdist(d):
    rows, others, depth = d.shape(3)
    inputs = [d.tensor("T", [rows, depth]), d.tensor("T", [others, depth])]
    root = d.chance()
    # Both engines subtract sums of squares, and a root magnifies what rounding leaves of equal rows.
    error = 16 * max(depth, 1) * np.finfo(np.result_type(d.dtype("T"), np.float32)).eps

    def alike(ours, theirs):
        return abs(ours.astype(float) ** (1 + root) - theirs.astype(float) ** (1 + root)) <= error

    return d.case(inputs, settings={"alike": alike}, metric="euclidean" if root else "sqeuclidean")


@generates("com.microsoft::MurmurHash3")
def murmur_hash(d):
    x = d.tensor("X", d.shape(), -1e9, 1e9, edge=True)
    if x.dtype.kind == "O":
        x.flat = ["".join(d.choices([*x.flat], k=d.randint(1, 6))) for _ in x.flat]
    return d.case([x], seed=d.pick(0, 42, -1, 2**32 + 7), positive=d.pick(0, 1, 1, 2))


@generates("com.microsoft::Inverse")
def inverse(d):
    """The matrices must be invertible. Their rows are shuffled, so that pivots matter."""
    size = d.size()
    x = d.tensor("T", [*(min(n, 3) for n in d.shape(high=2)), size, size], -1, 1)
    x = (x + (size + 1) * np.eye(size, dtype=x.dtype))[..., d.sample(range(size), size), :]
    return d.case([x])


@generates("com.microsoft::Unique")
def unique(d):
    return d.case([d.tensor("T", [d.size() * d.pick(1, 9)], edge=True)])


@generates("com.microsoft::UnfoldTensor")
def unfold_tensor(d):
    x = d.tensor("T", d.shape(low=1), edge=True)
    axis = d.axis(x.ndim)
    size = d.randint(1, max(x.shape[axis], 1)) if d.chance(0.9) else d.pick(0, x.shape[axis] + 1)
    return d.case([x], dim=axis, size=size, step=d.pick(1, 1, 2, 3, 50))


@generates("com.microsoft::DynamicTimeWarping")
def time_warping(d):
    return d.case([d.tensor("F", [1] * d.flag() + d.shape(2), edge=True)])


@generates("com.microsoft::BifurcationDetector")
def bifurcation(d):
    source = d.tensor("T", [d.size() * 2], 0, d.pick(1, 3, 9))
    start = d.randint(0, source.size)
    predicted = np.append(source[start:], d.randint(0, 3))
    predicted[d.randrange(predicted.size)] = d.randint(0, 3)
    current = source[:start] if d.chance() else d.tensor("T", [d.size()], 0, 3)
    shortest = d.pick(1, 1, 2, 3)
    inputs = [source, current, d.array("T", start), predicted if d.chance(0.7) else None]
    return d.case(inputs, min_ngram_size=shortest, max_ngram_size=shortest + d.pick(0, 1, 2, 40))


@generates("com.microsoft::CropAndResize")
def crop_and_resize(d):
    x, regions = d.tensor("X", [d.pick(1, 3), *d.shape(3)]), d.size()
    inputs = [
        x,
        d.tensor("rois", [regions, 4], *d.pick((0, 1), (-0.5, 1.5)), edge=True),
        d.tensor("batch_indices", [regions], 0, len(x) - 1),
        d.array("crop_size", [min(d.size(), 9), min(d.size(), 9)]),
    ]
    mode = d.pick("bilinear", "bilinear", "nearest", "nearest", "Nearest")
    return d.case(inputs, mode=mode, extrapolation_value=d.pick(0.0, -7.5))


@generates("com.microsoft::MaxpoolWithMask")
def masked_pool(d):
    rank = d.randint(1, 3)
    x = d.tensor("T", d.shape(2 + rank), edge=True)
    planes = [d.pick(1, size, 2) for size in x.shape[:2]]
    kernel = [d.randint(1, 3) for _ in range(rank)]
    padding = d.pick("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    return d.case(
        [x, d.tensor(np.int32, [*planes, *x.shape[2:]], 0, d.pick(1, 5))],
        kernel_shape=kernel,
        strides=[d.randint(1, 3) for _ in range(rank)],
        auto_pad=padding,
        pads=[d.randrange(size) for size in kernel * 2] if padding == "NOTSET" else None,
        storage_order=d.flag(),
    )


@generates("com.microsoft::WordConvEmbedding")
def word_embedding(d):
    (words, filters, depth), window = d.shape(3), d.randint(1, 3)
    room = window + d.randint(-1, 5)
    characters = d.tensor("Sequence", [words, room], d.pick(-1, 0, 1, 1, 1), 7)
    characters[np.arange(room) >= d.tensor(np.int32, [words, 1], d.pick(0, 1, 1), room)] = 0
    weights = [d.tensor("T1", shape, -1, 1) for shape in ([filters, 1, window, depth], [filters], [7, depth])]
    sizes = {"embedding_size": filters, "conv_window_size": window, "char_embedding_size": depth}
    return d.case([characters, *weights], **sizes)


@generates("com.microsoft::MatMulFpQ4")
def matmul_fpq4(d):
    depth, columns, kind = d.pick(1, 5, 17, 32, 33, 64, 100), d.size(), d.pick(0, 0, 1, 1, 2)
    blocks = columns * math.ceil(depth / 32)
    parts = [
        d.tensor("A", [blocks, 1], -0.1, 0.1).astype("<f4").view(np.uint8),
        d.tensor("B", [blocks, int(kind != 0)], 0, 15),
        d.tensor("B", [blocks, 16], 0, 255),
    ]
    a = d.tensor("A", [*d.shape(high=2), depth], -1, 1)
    return d.case([a, np.hstack(parts).ravel(), d.array("B_shape", [depth, columns])], blk_quant_type=kind)
