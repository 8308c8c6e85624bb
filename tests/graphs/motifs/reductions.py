"""Reductions."""

from graphs.builder import require
from graphs.motifs.elementwise import arithmetic, epilogue, to_real


def some_axes(g, x):
    require(x.rank)
    axes = g.random.sample(range(x.rank), g.random.randint(1, x.rank))
    return [axis - g.pick(0, x.rank) for axis in axes]


def spelt_norm(g):
    x = g.some(1, 2, 3, 3, 4)
    require(all(array.size for array in x.arrays))
    axes = g.pick([-1], [-1], [-1], [x.rank - 1], list(range(-min(2, x.rank), 0)), some_axes(g, x))

    def mean(value):
        slips = g.chance(g.slips)
        return g.op(
            "ReduceMean", value, axes=some_axes(g, x) if slips else axes, keepdims=int(not g.chance(g.slips))
        )

    centred = g.op("Sub", x, mean(x)) if g.chance(0.7) else x
    squares = g.op("Pow", centred, 2) if g.chance(0.7) else g.op("Mul", centred, centred)
    root = g.op("Sqrt", g.op("Add", mean(squares), g.pick(0.0625, 0.5)))
    y = g.pick(
        lambda: g.op("Div", centred, root),
        lambda: g.op("Div", centred, root),
        lambda: g.op("Mul", centred, g.op("Reciprocal", root)),
        lambda: g.op("Mul", centred, g.op("Div", 1, root)),
    )()
    for name in ("Mul", "Add"):
        if g.chance(0.8):
            y = g.op(name, y, g.weights(y.dims[-1:]) if g.chance(0.7) else g.partner(y.dims))
    return y


def norm(g):
    x = g.some(2, 3, 4)
    x = arithmetic(g, x) if g.chance(0.5) else x
    require(all(array.size for array in x.arrays))
    if g.opset < 17:
        require(x.rank > 2)
        return g.op(
            "InstanceNormalization", x, g.weights(x.dims[1:2]), g.weights(x.dims[1:2]), epsilon=0.0625
        )
    axis = g.pick(-1, g.axis(x.rank))
    parameters = [g.weights(x.dims[axis:]) for _ in range(g.pick(1, 2))]
    return epilogue(g, g.op("LayerNormalization", x, *parameters, axis=axis, epsilon=0.0625))


def reduction(g):
    x = g.some(1, 2, 3, 4, 5)
    name = g.pick(
        "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "Softmax", "CumSum", "TopK", "ArgMax"
    )
    require(name in ("ReduceSum", "ReduceL2") or all(array.size for array in x.arrays))
    if name == "Softmax":
        return g.op(name, x, axis=g.axis(x.rank) if g.opset >= 13 else -1)
    if name == "CumSum":
        return g.op(name, x, g.integers(g.axis(x.rank)), reverse=g.pick(0, 1), exclusive=g.pick(0, 1))
    if name == "TopK":
        return g.op(
            name, x, g.integers([g.pick(1, min(x.dims[axis := g.axis(x.rank)]))]), axis=axis, outputs=2
        )[0]
    if name == "ArgMax":
        return to_real(g, g.op(name, x, axis=g.axis(x.rank), keepdims=g.pick(0, 1)))
    return g.op(name, x, axes=some_axes(g, x) if g.chance(0.9) else None, keepdims=g.pick(0, 1))
