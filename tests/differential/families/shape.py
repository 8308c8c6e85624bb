"""Operators that rearrange, cut, join and repeat."""

import itertools
import math

import numpy as np

from differential.draw import is_integer
from differential.generators import generates


def data(d, shape=None, **ranks):
    return d.tensor(d.schema.inputs[0].name, d.shape(**ranks) if shape is None else shape, -50, 50)


def integers(values):
    return np.array(values, np.int64)


def parts(d, total, count):
    cuts = [0, *sorted(d.randint(0, total) for _ in range(count - 1)), total]
    return [end - start for start, end in itertools.pairwise(cuts)]


@generates("Size Shape")
def sizes(d):
    return d.case([data(d)], start=d.randint(-6, 6), end=d.randint(-6, 6))


@generates("Reshape")
def reshape(d):
    x = data(d)
    target = list(x.shape)
    for _ in range(d.randint(0, 3)):
        at = d.randint(0, len(target))
        target[at : at + 2] = [math.prod(target[at : at + 2])] + [1] * d.flag()
    if d.chance(0.3):
        d.shuffle(target)
    for axis, size in enumerate(x.shape[: len(target)]):
        if target[axis] == size and d.chance(0.2):
            target[axis] = 0
    if target and d.chance():
        target[d.randrange(len(target))] = -1
    return d.case([x, integers(target)], allowzero=int(d.chance(0.3)), shape=target)


@generates("Flatten")
def flatten(d):
    x = data(d)
    return d.case([x], axis=d.randint(-x.ndim, x.ndim))


@generates("Squeeze")
def squeeze(d):
    shape = d.shape()
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return d.case([data(d, shape), integers(axes)], axes=axes)


@generates("Unsqueeze")
def unsqueeze(d):
    rank = d.randint(0, 5)
    axes = d.axes(rank, low=int(d.chance(0.9)))
    return d.case([data(d, rank=rank - len(axes)), integers(axes)], axes=axes)


@generates("Transpose")
def transpose(d):
    x = data(d, high=5)
    return d.case([x], perm=d.sample(range(x.ndim), x.ndim))


@generates("Concat")
def concat(d):
    shape = d.shape(low=int(d.chance(0.95)))
    axis = d.axis(len(shape))
    pieces = []
    for _ in range(d.randint(1, 4)):
        piece = [d.size() if i == axis % len(shape) else size for i, size in enumerate(shape)]
        if piece and d.chance(0.15):
            piece = d.shape(d.pick(1, len(shape), len(shape)))
            piece[d.randrange(len(piece))] = 0
        pieces.append(data(d, piece))
    return d.case(pieces, axis=axis)


@generates("Split")
def split(d):
    shape, count = d.shape(low=1), d.randint(1, 4)
    axis = d.axis(len(shape))
    if d.chance():
        sizes = parts(d, shape[axis], count)
        return d.case([data(d, shape), integers(sizes)], count, axis=axis, split=sizes)
    if d.chance():
        shape[axis] = count * d.randint(0, 3)
    return d.case([data(d, shape)], count, axis=axis, num_outputs=count + d.pick(0, 0, 0, 0, 1, -1))


@generates("Slice DynamicSlice")
def slice_(d):
    x = data(d, low=1)
    axes = d.axes(x.ndim, low=int(d.chance(0.9))) if d.chance(0.7) else list(range(d.randint(1, x.ndim)))
    index_type = d.dtype("Tind") if "Tind" in d.types else np.int64
    limits = np.iinfo(index_type)

    def bound():
        return d.pick(limits.min, limits.max, 2**31 - 1, -(2**31)) if d.chance(0.25) else d.randint(-6, 6)

    starts, ends = [bound() for _ in axes], [bound() for _ in axes]
    steps = [d.pick(1, 1, 1, 2, 3, -1, -1, -2, 7, limits.max, limits.min) for _ in axes]
    lists = [np.array(values, index_type) for values in (starts, ends, axes, steps)]
    return d.case([x, *lists], starts=starts, ends=ends, axes=axes)


@generates("Expand")
def expand(d):
    shape = d.shape()
    return d.case([data(d, d.broadcastable(shape)), integers(d.broadcastable(shape))])


@generates("Tile")
def tile(d):
    x = data(d, high=3)
    return d.case([x, integers([d.pick(0, 1, 1, 1, 2, 2, 3) for _ in x.shape])])


@generates("Constant")
def constant(d):
    plain = {"value_float": 1.5, "value_int": -2, "value_string": "é"}
    plain |= {f"{name}s": [value] * d.randint(1, 3) for name, value in plain.items()}
    if d.has("value_int") and d.chance():
        name = d.choice(list(plain))
        return d.case([], **{name: plain[name]})
    return d.case([], value=d.tensor("T", d.shape(), edge=True))


@generates("ConstantOfShape")
def constant_of_shape(d):
    return d.case([integers(d.shape())], value=d.tensor("T2", d.pick([1], [1], [], [1, 1]), edge=True))


@generates("Pad com.microsoft::Pad")
def pad(d):
    x = data(d, low=int(d.chance(0.95)), high=3)
    axes = d.axes(x.ndim) if d.has("axes") and d.chance() else None
    low = d.pick(0, 0, -1, -3)
    pads = [d.randint(low, d.pick(0, 1, 2, 6)) for _ in range(2 * (x.ndim if axes is None else len(axes)))]
    inputs = [x, integers(pads), data(d, []), None if axes is None else d.array("axes", axes)]
    mode = d.pick("constant", "constant", "reflect", "edge", "wrap")
    return d.case(inputs, mode=mode, pads=pads, value=d.pick(0.0, 1.5))


@generates("CenterCropPad")
def center_crop_pad(d):
    x = data(d, low=1)
    axes = d.axes(x.ndim, low=1) if d.chance() else None
    return d.case([x, d.array("shape", d.shape(len(axes or x.shape)))], axes=axes)


@generates("DepthToSpace SpaceToDepth")
def depth_and_space(d):
    block = d.randint(1, 3)
    n, c, h, w = (min(size, 4) for size in d.shape(4))
    shape = [n, c * block**2, h, w] if d.op == "DepthToSpace" else [n, c, h * block, w * block]
    return d.case([data(d, shape)], blocksize=block, mode=d.pick("DCR", "CRD"))


def diagonal(d):
    return d.pick(2**31, -(2**31), 2**62) if d.chance(0.1) else d.randint(-6, 6)


@generates("Trilu com.microsoft::Trilu")
def trilu(d):
    return d.case([data(d, low=2), integers(diagonal(d))], upper=d.flag())


@generates("EyeLike")
def eye_like(d):
    return d.case([data(d, rank=2)], k=diagonal(d), dtype=d.element_type("T2"))


@generates("Range com.microsoft::Range")
def range_(d):
    deltas = (1, 1, 2, 3, -1, -2, 20) if is_integer(d.dtype("T")) else (1, 0.1, 0.3, 0.5, -0.1, -1, 20)
    start, limit = d.tensor("T", [], -9, 9), d.tensor("T", [], -9, 9)
    return d.case([start, limit, d.array("T", d.choice(deltas))], settings={"atol": 1e-4})
