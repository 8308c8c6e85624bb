"""Operators that gather, scatter, select and sort."""

import math

import numpy as np

from differential.generators import generates


def data(d, shape, edge=False):
    return d.tensor(d.schema.inputs[0].name, shape, edge=edge)


def reduction(d):
    return d.pick("none", "add", "mul", "max", "min")


@generates("Gather")
def gather(d):
    x = data(d, d.shape(low=1))
    axis = d.axis(x.ndim)
    return d.case([x, d.indices("indices", d.shape(high=2), x.shape[axis])], axis=axis)


@generates("GatherElements Scatter ScatterElements")
def elements(d):
    x = data(d, d.shape(low=1), edge=True)
    axis = d.axis(x.ndim)
    shape = [size if d.chance(0.7) else d.randint(0, size) for size in x.shape]
    shape[axis] = d.size()
    inputs = [x, d.indices("indices", shape, x.shape[axis]), data(d, shape, edge=True)]
    return d.case(inputs, axis=axis, reduction=reduction(d))


def coordinates(d, shape, extents):
    columns = [d.indices("indices", [*shape, 1], extent) for extent in extents]
    return np.concatenate([d.tensor("indices", [*shape, 0]), *columns], -1)


@generates("GatherND com.microsoft::GatherND")
def gather_nd(d):
    x = data(d, d.shape(low=1))
    batch = d.randrange(x.ndim) if d.has("batch_dims") and d.chance() else 0
    depth = d.randint(int(d.chance(0.9)), x.ndim - batch)
    indices = coordinates(d, [*x.shape[:batch], *d.shape(high=2)], x.shape[batch : batch + depth])
    return d.case([x, indices], batch_dims=batch)


@generates("ScatterND")
def scatter_nd(d):
    x = data(d, d.shape(low=1, high=3), edge=True)
    depth, shape = d.randint(int(d.chance(0.9)), x.ndim), d.shape(high=2)
    updates = data(d, [*shape, *x.shape[depth:]], edge=True)
    return d.case([x, coordinates(d, shape, x.shape[:depth]), updates], reduction=reduction(d))


@generates("TensorScatter")
def tensor_scatter(d):
    shape = d.shape(low=2)
    axis = d.randrange(1, len(shape)) - len(shape) * d.flag()
    update, mode = list(shape), d.pick("linear", "circular")
    update[axis] = d.randint(0, shape[axis])
    starts = d.tensor(np.int64, shape[:1], 0, 12 if mode == "circular" else shape[axis] - update[axis])
    return d.case([data(d, shape), data(d, update), starts], axis=axis, mode=mode)


@generates("Compress")
def compress(d):
    x = data(d, d.shape())
    axis = d.axis(x.ndim) if x.ndim and d.chance(0.7) else None
    length = x.size if axis is None else x.shape[axis]
    return d.case([x, d.tensor(bool, [max(length + d.pick(0, 0, 0, -1, 2), 0)])], axis=axis)


@generates("ReverseSequence")
def reverse_sequence(d):
    x, time = data(d, d.shape(low=2)), d.flag()
    lengths = d.tensor(np.int64, [x.shape[1 - time]], 0, x.shape[time])
    return d.case([x, lengths], time_axis=time, batch_axis=1 - time)


@generates("OneHot")
def one_hot(d):
    indices, depth = d.tensor("indices", d.shape(high=3), -7, 7), d.tensor("depth", [], 1, 6)
    return d.case([indices, depth, d.tensor("values", [2])], axis=d.axis(indices.ndim + 1))


@generates("NonZero")
def non_zero(d):
    return d.case([d.tensor("X", d.shape(), -1, 1, edge=True)])


@generates("TopK")
def top_k(d):
    x = data(d, d.shape(low=1), edge=True)
    axis = d.axis(x.ndim)
    k = d.randint(0, x.shape[axis])
    # Unsorted results may come in any order, so there is at most one of them.
    return d.case([x, np.array([k])], axis=axis, k=k, largest=d.flag(), sorted=int(k > 1) or d.flag())


@generates("Unique")
def unique(d):
    shape = d.shape(high=3)
    x = data(d, shape, edge=True)
    if math.prod(shape) and d.chance():
        x = d.tensor("X", [2]).take(d.tensor(np.int64, shape, 0, 1).ravel()).reshape(shape)
    return d.case([x], axis=d.axis(x.ndim) if d.chance() else None, sorted=d.flag())
