"""Products."""

import numpy as np

from graphs.builder import ONE, RUNS, always, fixed, require
from graphs.motifs.elementwise import activation, arithmetic, bound, epilogue, to_real


def matmul(g):
    x = g.some(1, 2, 2, 3, 3, 4)
    if g.chance(0.15):
        x = g.op(g.pick("Mul", "Div"), x, g.pick(0.5, 2))
    dims = [x.dims[-1], g.dim(changes=False)]
    how = g.pick("weights", "weights", "weights", "transposed", "vector", "tensor", "batched", "left")
    if how == "left":
        y = g.op("MatMul", g.weights([g.dim(), x.dims[-min(2, x.rank)]]), x)
    elif how == "transposed":
        y = g.op("MatMul", x, g.op("Transpose", g.pick(g.weights, g.tensor)(dims[::-1])))
    elif how == "batched":
        batch = [
            g.dim() if dim == ONE else g.pick(dim, ONE) for dim in [ONE, *x.dims[:-2]][g.pick(0, 1, 1) :]
        ]
        y = g.op("MatMul", x, g.pick(g.weights, g.tensor)(batch + dims))
    else:
        y = g.op(
            "MatMul", x, g.tensor(dims) if how == "tensor" else g.weights(dims[: 1 if how == "vector" else 2])
        )
    return epilogue(g, y)


def gemm(g):
    x, trans_a, trans_b = g.some(2), g.pick(0, 0, 1), g.pick(0, 1)
    rows, depth = x.dims[:: -1 if trans_a else 1]
    columns = g.dim(changes=False)
    w = g.pick(g.weights, g.weights, g.tensor)([depth, columns][:: -1 if trans_b else 1])
    bias = [g.partner([rows, columns], widens=False)] if g.chance(0.8) else []
    scales = {"alpha": g.pick(None, None, 0.5), "beta": g.pick(None, None, 2.0, 0.0)}
    return epilogue(g, g.op("Gemm", x, w, *bias, transA=trans_a, transB=trans_b, **scales))


def one_hot_product(g):
    depth = g.pick(2, 3, 5)
    dims = [g.dim() for _ in range(g.pick(1, 2))]
    indices = g.feed([g.numbers.integers(-1, depth + 1, [dim[run] for dim in dims]) for run in RUNS])
    classes = g.integers(
        g.pick(np.arange(depth), np.arange(depth), np.arange(depth)[::-1], np.arange(depth) // 2)
    )
    hot = to_real(g, g.op("Equal", g.op("Unsqueeze", indices, axes=[-1]), classes))
    return epilogue(g, g.op("MatMul", hot, g.weights([always(depth), g.dim(changes=False)])))


def image(g):
    x = g.some(3, 4, 4)
    if fixed(x.dims[1]) and all(min(dim) > 0 for dim in x.dims[1:]):
        return x
    sides = [tuple(max(size, 1) + 1 for size in g.dim()) for _ in range(x.rank - 2)]
    return g.tensor([g.pick(ONE, ONE, g.dim()), always(g.pick(1, 2, 3, 4, 8, 18)), *sides])


def padded(g, x, axes):
    before, after = ([g.pick(0, 1, 1, 2) * (axis in axes) for axis in range(x.rank)] for _ in range(2))
    mode = g.pick("constant", "constant", "constant", "edge", "reflect")
    require(mode == "constant" or all(min(x.dims[axis]) > 2 for axis in axes))
    value = [bound(g, g.pick(0, 0.5))] if g.chance(0.3) else []
    return g.op("Pad", x, g.integers(before + after), *value, mode=mode)


def before_window(g, x):
    if g.chance(0.15):
        x = arithmetic(g, x)
        require(x.rank in (3, 4) and fixed(x.dims[1]) and x.dims[1][0])
    return padded(g, x, range(g.pick(2, 2, 2, 2, 0), x.rank)) if g.chance(0.25) else x


def window(g, x, dilates=True):
    """A kernel's shape that fits the padded image, and its attributes."""
    count = x.rank - 2
    kernel = [g.pick(1, 2, 3, 3) for _ in range(count)] if g.chance(0.6) else [g.pick(1, 3)] * count
    dilations = [g.pick(1, 1, 1, 2) if dilates else 1 for _ in kernel]
    pads = [g.pick(0, size // 2, size - 1) for size in kernel * 2]
    for axis, size in enumerate(kernel):
        if min(x.dims[2 + axis]) + pads[axis] + pads[count + axis] <= (size - 1) * dilations[axis]:
            kernel[axis], pads[axis], pads[count + axis] = 1, 0, 0
    require(all(min(dim) for dim in x.dims[1:]))
    attributes = {"strides": [g.pick(1, 1, 2) for _ in kernel], "pads": pads}
    return kernel, attributes | ({"dilations": dilations} if dilates else {})


def conv(g):
    x = before_window(g, image(g))
    channels = x.dims[1][0]
    kernel, attributes = window(g, x)
    group = g.pick(1, 1, 1, channels, 2 if channels % 2 == 0 else 1)
    maps = group * (g.pick(1, 2, 3, 4, 17) if group == 1 else g.pick(1, 1, 2))
    w = g.weights([always(size) for size in (maps, channels // group, *kernel)], -2, 2)
    bias = [g.weights([always(maps)])] if g.chance(0.6) else []
    return epilogue(g, g.op("Conv", x, w, *bias, group=group, **attributes))


def deep_conv(g):
    """Sizes at which Winograd's method pays, in two dimensions or along a line."""
    require(g.large and g.dtype == np.float32)
    kernel = g.pick([3, 3], [3, 3], [g.pick(3, 5, 7, 11)], [1, g.pick(3, 5)], [g.pick(3, 5), 1])
    long = [g.random.randint(14, 30) if kernel == [3, 3] else g.random.randint(100, 300) for _ in RUNS]
    sides = [
        g.pick(always(long[0]), always(long[1]), tuple(long)) if size > 1 else always(g.pick(1, 2))
        for size in kernel
    ]
    channels, maps = (always(g.pick(32, 48, 64, 70)) for _ in range(2))
    x = g.tensor([g.pick(ONE, ONE, tuple(g.pick(1, 2) for _ in RUNS)), channels, *sides])
    w = g.constant(g.draw([maps[0], channels[0], *kernel], -2, 2) / 8)
    pads = [g.pick(size // 2, size // 2, 0, size - 1) for size in kernel * 2]
    dilations = [g.pick(1, 1, 3) if len(kernel) == 1 else 1 for _ in kernel]
    return epilogue(g, g.op("Conv", x, w, g.pick(None, g.weights([maps])), pads=pads, dilations=dilations))


def joined_convs(g):
    """Convolutions that write into the result of a Concat, which others read meanwhile, or nobody does."""
    x = image(g)
    pieces, others = [], []
    for _ in range(g.pick(2, 2, 3)):
        dims = [g.pick(1, 2, 4, 16), x.dims[1][0], *[size := g.pick(1, 3)] * (x.rank - 2)]
        y = g.op("Conv", x, g.weights(list(map(always, dims)), -2, 2), pads=[size // 2] * 2 * (x.rank - 2))
        if g.chance(0.3):
            others.append(g.op("CumSum", g.pick(x, y), g.integers(-1)))
        if dims[0] > 1 and g.chance(0.3):
            pieces += g.op("Split", y, axis=1, outputs=2, num_outputs=2 if g.opset >= 18 else None)
        else:
            pieces.append(g.pick(y, y, y, x))
    joined = g.op("Concat", *pieces, axis=1)
    if others and g.chance(0.5):
        return g.op("Mul", g.op("Neg", g.pick(*others)), g.op("Sign", to_real(g, g.op("Size", joined))))
    return joined


def conv_transpose(g):
    x = image(g)
    require(max(array.size for array in x.arrays) <= 64)  # onnx.reference takes long
    kernel, maps = [g.pick(1, 2, 3) for _ in x.dims[2:]], always(g.pick(1, 2, 3))
    w = g.weights([x.dims[1], maps, *(always(size) for size in kernel)], -2, 2)
    bias = [g.weights([maps])] if g.chance(0.6) else []
    pads = [g.pick(0, (size - 1) // 2) for size in kernel * 2]
    return epilogue(g, g.op("ConvTranspose", x, w, *bias, strides=[g.pick(1, 2) for _ in kernel], pads=pads))


def pool(g):
    x = before_window(g, image(g))
    if g.chance(0.4):  # squeeze and excite
        return g.op("Mul", x, activation(g, g.op("GlobalAveragePool", x)))
    require(max(array.size for array in x.arrays) <= 150)
    kernel, attributes = window(g, x, dilates=False)
    if g.chance(0.5):
        return g.op("AveragePool", x, kernel_shape=kernel, count_include_pad=g.pick(0, 1), **attributes)
    attributes["strides"][0] = 2  # with all strides 1, onnx.reference misplaces uneven pads
    return g.op("MaxPool", x, kernel_shape=kernel, **attributes)


def attention(g):
    batch = [g.dim() for _ in range(g.pick(0, 1, 2, 2, 2))]
    rows, columns, depth = g.dim(), g.dim(), g.dim(changes=False)
    require(min(columns))

    def operand(*dims):
        return g.tensor([dim if g.chance(0.9) else ONE for dim in batch] + list(dims))

    def scaled(x, chance):
        return g.op(g.pick("Mul", "Div"), x, g.pick(0.5, 0.35, 2, -1)) if g.chance(chance) else x

    swap = [*range(len(batch)), len(batch) + 1, len(batch)]
    keys = g.op("Transpose", scaled(operand(columns, depth), 0.1), perm=swap)
    scores = scaled(g.op("MatMul", scaled(operand(rows, depth), 0.3), scaled(keys, 0.3)), 0.5)
    if g.chance(0.7):
        mask = g.partner(scores.dims)
        if mask.exact and g.chance(0.5):
            hidden, lowest = g.op("Less", mask, bound(g, 0)), bound(g, g.pick(-np.inf, np.finfo(g.dtype).min))
            if g.chance(0.3):
                scores, mask = g.op("Where", hidden, lowest, scores), None
            else:
                mask = g.op("Where", hidden, lowest, bound(g, 0))
        scores = g.op("Add", scores, mask) if mask else scores
    weights = g.op("Softmax", scores, axis=-1 if g.opset < 13 else g.pick(-1, -1, None, scores.rank - 1, -2))
    if g.chance(0.4):
        weights = g.op("Where", g.op("IsNaN", weights), g.number(0), weights)
    y = g.op("MatMul", weights, operand(columns, g.dim()))
    return g.op("Transpose", y, perm=[0, 2, 1, 3]) if y.rank == 4 and g.chance(0.5) else y
