"""Movement and shapes."""

import numpy as np

from graphs.builder import ONE, fixed, require
from graphs.motifs.elementwise import activation, bound, to_real
from graphs.motifs.products import padded
from graphs.motifs.reductions import some_axes


def transpose(g):
    x = g.some(2, 3, 4, 5)
    for _ in range(g.pick(1, 1, 2)):
        x = g.op(
            "Transpose",
            x,
            perm=g.pick(None, list(range(x.rank)), g.permutation(x.rank), g.permutation(x.rank)),
        )
    return x


def sliced(g):
    x = g.some()
    axes = some_axes(g, x)
    steps = [g.pick(1, 1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [g.pick(0, 0, 1, -1, -2, 2) if step > 0 else g.pick(-1, 2, 99) for step in steps]
    ends = [
        g.pick(2**63 - 1, 2**31 - 1, 99, -1, 3, 4) if step > 0 else g.pick(-(2**63), -99, 0) for step in steps
    ]
    return g.op("Slice", x, *map(g.integers, (starts, ends, axes, steps)))


def excerpt(g):
    """The first rows or the last one of a result, which are all of it at some sizes only."""
    x = g.some(1, 2, 3, 4)
    x = x if x.computed else activation(g, x)
    require(x.rank)
    axis = g.pick(*[axis for axis, dim in enumerate(x.dims) if not fixed(dim)] or [g.axis(x.rank)])
    if g.chance(0.6):
        return g.op("Slice", x, *(g.integers([n]) for n in (0, g.pick(*x.dims[axis]), axis)))
    require(min(x.dims[axis]) and all(array.size for array in x.arrays))
    return g.op("Gather", x, g.integers(g.pick(0, -1)), axis=axis)


def concat(g):
    x = g.some()
    axis = g.axis(x.rank) % x.rank
    parts = [
        g.pick(
            lambda: x,
            lambda: activation(g, x),
            lambda: g.tensor([*x.dims[:axis], g.dim(), *x.dims[axis + 1 :]]),
        )()
        for _ in range(g.pick(1, 2, 2, 3))
    ]
    require(all(part.rank == x.rank for part in parts))
    return g.op("Concat", *parts, axis=axis - g.pick(0, x.rank))


def gated(g):
    x = g.some()
    axis = g.axis(x.rank)
    if any(size % 2 for size in x.dims[axis]):
        x = g.op("Concat", x, g.tensor(x.dims), axis=axis)
    first, second = g.op("Split", x, axis=axis, outputs=2, num_outputs=2 if g.opset >= 18 else None)
    return g.op("Mul", first, activation(g, second))


def size_of(g, x, axis):
    """As a list of one, spelt in one of the exporters' ways."""
    axis %= x.rank
    if g.opset >= 15 and g.chance(0.3):
        return g.op("Shape", x, start=axis, end=axis + 1)
    shape = g.op("Shape", x)
    if g.chance(0.3):
        return g.op("Slice", shape, g.integers([axis]), g.integers([axis + 1]))
    return g.op("Unsqueeze", g.op("Gather", shape, g.integers(axis - g.pick(0, x.rank))), axes=[0])


def reshape(g):
    x = g.some()
    how = g.pick("flatten", "unsqueeze", "squeeze", "sizes", "sizes", "sizes", "same")
    if how == "flatten":
        return g.op("Flatten", x, axis=g.random.randint(0, x.rank))
    if how == "unsqueeze":
        return g.op("Unsqueeze", x, axes=[g.axis(x.rank + 1)])
    if how == "squeeze":
        axes = [axis for axis, dim in enumerate(x.dims) if dim == ONE]
        require(axes)
        return g.op("Squeeze", x, axes=g.pick(axes, axes[-1:], None))
    if how == "same":
        return g.op(g.pick("Reshape", "Expand"), x, g.op("Shape", g.pick(x, g.partner(x.dims))))
    require(x.rank)
    order = g.pick(list(range(x.rank)), g.permutation(x.rank))
    sizes = [
        g.integers([x.dims[axis][0]]) if fixed(x.dims[axis]) and g.chance(0.5) else size_of(g, x, axis)
        for axis in order
    ]
    position = g.random.randrange(x.rank)
    how = g.pick("merge", "open", "copy", "halve")
    if how == "merge" and position:
        sizes[position - 1 : position + 1] = [g.op("Mul", sizes[position - 1], sizes[position])]
    elif how == "halve":
        sizes[position : position + 1] = [g.op("Div", sizes[position], two := g.integers([2])), two]
    else:
        sizes[position] = g.integers([0 if how == "copy" else -1])
    zero = g.pick(None, 1) if g.opset >= 14 and how != "open" else None
    return g.op("Reshape", x, g.op("Concat", *sizes, axis=0), allowzero=zero)


def size_arithmetic(g):
    x = g.some(1, 2, 3, 4)
    n = size_of(g, x, g.axis(x.rank))
    for _ in range(g.pick(1, 2, 3)):
        name = g.pick("Add", "Sub", "Mul", "Div", "Mod", *(("Min", "Max") if g.opset >= 13 else ()))
        other = g.integers(g.pick(1, 2, [2], -1, -2, 3)) if g.chance(0.6) else size_of(g, x, g.axis(x.rank))
        n, other = (other, n) if g.chance(0.3) else (n, other)
        require(name not in ("Div", "Mod") or all(array.all() for array in other.arrays))
        n = g.op(name, n, other)
    require(all(abs(array.item()) < 40 for array in n.arrays))
    how = g.pick("value", "slice", "range", "fill")
    if how == "slice":
        bounds = g.pick((n, g.integers([2**63 - 1])), (g.integers([0]), n))
        return g.op("Slice", x, *bounds, g.integers([g.axis(x.rank)]))
    if how == "range":
        return to_real(
            g, g.op("Range", g.integers(0), g.op("Squeeze", n, axes=[0]), g.integers(g.pick(1, 2, -1)))
        )
    if how == "fill":
        filled = g.op("ConstantOfShape", g.op("Concat", n, g.integers([1] * x.rank), axis=0))
        return g.op("Add", x, to_real(g, filled))
    return g.op("Mul", x, to_real(g, n))


def spread(g):
    x = g.some()
    if g.chance(0.5):
        return g.op("Expand", x, g.op("Shape", g.partner(x.dims)))
    require(x.rank)
    if g.chance(0.5):
        return padded(g, x, [axis % x.rank for axis in some_axes(g, x)])
    return g.op("Tile", x, g.integers([g.pick(1, 1, 2, 3, g.size() % 3) for _ in x.dims]))


def gather(g):
    x = g.some()
    size = min(x.dims[axis := g.axis(x.rank)])
    require(size and all(array.size for array in x.arrays))
    indices = g.pick(g.numbers.integers(-size, size, g.pick((), (1,), (3,), (2, 2))), np.arange(size))
    return g.op("Gather", x, g.integers(indices), axis=axis)


def non_zero(g):
    """Shapes that depend on the data."""
    x = g.some(1, 2, 3)
    positions = g.op("Transpose", g.op("NonZero", g.op("Greater", x, bound(g, g.pick(0, 1, 99)))))
    return g.op("GatherND", x, positions) if g.chance(0.6) else to_real(g, positions)


def with_own_view(g):
    """A step that worked in place would overwrite what its other operand has yet to read."""
    x = g.op("CumSum", g.some(1, 2, 3), g.integers(0))
    start, end, step = g.pick((-1, -(2**63), -1), (0, 1, 1))
    view = g.op("Slice", x, *(g.integers([n]) for n in (start, end, g.axis(x.rank), step)))
    return g.op("CumSum", g.op(g.pick("Add", "Sub", "Max"), *g.random.sample([x, view], 2)), g.integers(0))


def through_sequence(g):
    """After this, nothing is known at load: not even the type."""
    items = [g.some(), g.some()]
    return g.item_of(items, g.pick(0, 1, -1))


def twice(g):
    """Nodes that are equal, or differ in one attribute."""
    x = g.some()
    return g.op("Sub", *(g.op("LeakyRelu", x, alpha=g.pick(None, 0.5)) for _ in range(2)))
