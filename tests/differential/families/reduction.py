"""Reductions, normalisation, losses and products of matrices."""

import ml_dtypes
import numpy as np

from differential.generators import generates

# Sums round in another order, and cancel.
SUMS = {"rtol": 1e-4, "atol": 1e-4}


def data(d, shape, edge=True):
    """Without the largest numbers, whose sum depends on its order."""
    x = d.tensor(d.schema.inputs[0].name, shape, edge=edge)
    if "float" in x.dtype.name:
        with np.errstate(invalid="ignore"):
            x[np.isfinite(x) & (abs(x) > 1000)] = 1
    return x


@generates(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum",
    "ReduceSumSquare",
)
def reduce(d):
    x = data(d, d.shape())
    if d.op == "ReduceLogSum" and x.dtype == np.int64:
        # Both engines sum doubles, and what is left when huge terms cancel depends on their order.
        x = np.asarray(np.maximum(x, -(2**40)))
    x = abs(x) if d.op == "ReduceLogSum" and d.chance(0.9) else x
    axes = d.axes(x.ndim) if x.ndim or d.chance(0.8) else [d.axis(0)]
    inputs = [x, np.array(axes, np.int64)]
    return d.case(inputs, settings=SUMS, axes=axes, keepdims=d.flag(), noop_with_empty_axes=d.flag())


@generates("ArgMax ArgMin Hardmax")
def position_of_extreme(d):
    x = d.tensor("T", d.shape(low=int(d.chance(0.95))), edge=True)
    return d.case([x], axis=d.axis(x.ndim), keepdims=d.flag(), select_last_index=d.flag())


@generates("Softmax LogSoftmax LpNormalization")
def along_an_axis(d):
    x = data(d, d.shape(low=int(d.chance(0.95))))
    return d.case([x], axis=d.axis(x.ndim), p=d.pick(1, 2))


@generates("CumSum CumProd")
def cumulative(d):
    x = data(d, d.shape(low=1))
    return d.case([x, d.array("axis", d.axis(x.ndim))], exclusive=d.flag(), reverse=d.flag())


def epsilon(d):
    return d.pick(1e-5, 1e-2, 1.0)


def spread(d, shape):
    """Values whose variance is not so small that dividing by it magnifies rounding."""
    x = d.tensor(d.schema.inputs[0].name, shape)
    return (np.round(x.astype(float) * 2) / 2).astype(x.dtype)


NORMS = {"rtol": 1e-3, "atol": 1e-3}


@generates("LayerNormalization RMSNormalization")
def layer_normalization(d):
    x = spread(d, d.shape(low=1))
    axis = d.axis(x.ndim)

    def parameter(position):
        shape = d.pick(
            x.shape[axis:], x.shape[axis:], d.broadcastable(x.shape), [int(np.prod(x.shape[axis:]))]
        )
        return d.tensor(d.schema.inputs[position].name, shape)

    inputs = [x, *map(parameter, range(1, len(d.schema.inputs)))]
    return d.case(inputs, settings=NORMS, axis=axis, epsilon=epsilon(d), stash_type=1)


@generates("BatchNormalization")
def batch_normalization(d):
    x = spread(d, d.shape(low=1))
    spatial = int(not d.has("spatial") or d.chance())
    shape = x.shape[1 : 2 if spatial else None] or [1]
    names = [parameter.name for parameter in d.schema.inputs]
    inputs = [x, *(d.tensor(name, shape) for name in names[1:4]), d.tensor(names[4], shape, 0.5)]
    training = d.chance(0.3)
    attributes = {"spatial": spatial, "training_mode": int(training), "momentum": d.pick(0.9, 0.5)}
    return d.case(inputs, None if training else 1, NORMS, epsilon=epsilon(d), **attributes)


@generates("InstanceNormalization GroupNormalization")
def normalization_by_channels(d):
    shape, groups = d.shape(low=2), d.randint(1, 3)
    shape[1] *= groups
    inputs = [spread(d, shape), d.tensor("T", shape[1:2]), d.tensor("T", shape[1:2])]
    return d.case(inputs, settings=NORMS, epsilon=epsilon(d), num_groups=groups)


@generates("MeanVarianceNormalization")
def mean_variance_normalization(d):
    x = spread(d, d.shape(d.pick(4, 4, 4, 1, 2, 3, 5)))
    flags = {"across_channels": d.flag(), "normalize_variance": d.flag()}
    return d.case([x], settings=NORMS, axes=d.axes(x.ndim, low=int(d.chance(0.9))), **flags)


@generates("LRN")
def lrn(d):
    numbers = {"alpha": d.pick(1e-4, 0.5), "beta": d.pick(0.75, 0.5, 1.0), "bias": d.pick(1.0, 2.0)}
    return d.case([data(d, d.shape(4), edge=False)], settings=SUMS, size=d.pick(1, 2, 3, 3, 5, 9), **numbers)


@generates("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    x = data(d, d.shape(low=2), edge=False)
    classes = x.shape[1]
    targets = d.indices("Tind", [x.shape[0], *x.shape[2:]], classes)
    ignored = d.pick(None, 0, -100, -1)
    if ignored is not None:
        targets[d.tensor(bool, targets.shape)] = ignored
    inputs = [x, targets, d.tensor("T", [classes], 0.5)]
    return d.case(inputs, settings=SUMS, ignore_index=ignored, reduction=d.pick("none", "sum", "mean"))


@generates("MatMul")
def matmul(d):
    batch, (rows, depth, columns) = d.shape(high=2), d.shape(3)
    a = [depth] if d.chance(0.2) else [*d.broadcastable(batch), rows, depth]
    b = [depth] if d.chance(0.2) else [*d.broadcastable(batch), depth, columns]
    return d.case([data(d, a), data(d, b)], settings=SUMS)


@generates("Gemm")
def gemm(d):
    (rows, depth, columns), turn_a, turn_b = d.shape(3), d.flag(), d.flag()
    a = [depth] if d.chance(0.05) else [rows, depth][:: 1 - 2 * turn_a]
    inputs = [data(d, a), data(d, [depth, columns][:: 1 - 2 * turn_b])]
    inputs.append(data(d, d.broadcastable([rows, columns])))
    scales = {name: d.pick(1.0, 1.0, 0.5, -2.0, 0.0) for name in ("alpha", "beta")}
    return d.case(inputs, settings=SUMS, transA=turn_a, transB=turn_b, **scales)


@generates("Einsum")
def einsum(d):
    sizes = dict(zip("abcB", d.shape(4), strict=True))
    batch = d.shape(high=2) if d.chance(0.3) else None
    terms, inputs = [], []
    for _ in range(d.pick(1, 2, 2, 2, 3)):
        letters = (d.choices if d.chance(0.2) else d.sample)(list(sizes), k=d.randint(0, 3))
        stretched = {letter: 1 if d.chance(0.1) else size for letter, size in sizes.items()}
        shape = [stretched[letter] for letter in letters]
        if batch is not None and d.chance(0.8):
            at = d.randint(0, len(letters))
            letters.insert(at, "...")
            shape[at:at] = [1 if d.chance(0.2) else size for size in batch]
        terms.append(letters)
        inputs.append(data(d, shape, edge=False))
    equation = d.pick(",", ", ").join(map("".join, terms))
    if d.chance(0.7):
        used = sorted({letter for term in terms for letter in term})
        kept = [letter for letter in used if d.chance(0.9 if letter == "..." else 0.5)]
        equation += d.pick("->", " -> ") + "".join(d.sample(kept, len(kept)))
    # ORT rounds the partial sums and products of halves, whose factors reach 4, and the terms then cancel.
    rounds = len(inputs) > 1 and inputs[0].itemsize == 2
    atol = 4 ** len(inputs) * float(ml_dtypes.finfo(inputs[0].dtype).eps) if rounds else 1e-3
    return d.case(inputs, settings={"rtol": 1e-4, "atol": atol}, equation=equation)


@generates("Det")
def det(d):
    size = d.randint(0, 5)
    x = d.tensor("X", [*d.shape(high=2), size, size], -1, 1)
    return d.case([x], settings=SUMS)
