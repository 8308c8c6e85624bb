"""The pieces of random graphs: what exporters write and rewrites look for. Each returns its result.

The builder's slips turn them into near misses. A new rewrite gets a motif here.
"""

import math

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from graphs.builder import ONE, fixed, require

# Element-wise.


def activation(g, x=None):
    x = x or g.some()
    op = g.op

    def gelu():
        inner = op("Div", x, math.sqrt(2)) if g.chance(0.7) else op("Mul", x, math.sqrt(0.5))
        return product(g, x, op("Add", op("Erf", inner), 1), 0.5)

    def tanh_gelu():
        cube = op("Pow", x, 3) if g.chance(0.6) else op("Mul", x, op("Mul", x, x))
        inner = op("Mul", op("Add", x, op("Mul", cube, 0.044715)), math.sqrt(2 / math.pi))
        return product(g, x, op("Add", op("Tanh", inner), 1), 0.5)

    def hard_swish():
        clipped = op("Clip", op("Add", x, 3), bound(g, 0), bound(g, 6))
        return op("Div", op("Mul", x, clipped), 6) if g.chance(0.5) else product(g, x, clipped, 1 / 6)

    def swoosh():
        shifted = op("Sub", x, g.pick(1, 4))
        spelt = op(
            "Add",
            op("Max", g.number(0), shifted),
            op("Log", op("Add", op("Exp", op("Neg", op("Abs", shifted))), 1)),
        )
        return op("Sub", op("Sub", spelt, op("Mul", x, 0.08)), 0.035)

    return g.pick(
        gelu,
        tanh_gelu,
        hard_swish,
        swoosh,
        lambda: op("Relu", x),
        lambda: op(
            "Clip", x, *(g.pick(None, bound(g, limit)) for limit in g.pick((0, 6), (-1, 0.5), (1, -1)))
        ),
        lambda: op("Mul", x, op("Sigmoid", x if g.chance(0.7) else op("Mul", x, 1.702))),
        lambda: op(
            "Mul", x, op("HardSigmoid", x, alpha=g.pick(1 / 6, 1 / 6, None), beta=g.pick(None, 0.5, 0.25))
        ),
        lambda: op("Mul", x, op("Tanh", op("Softplus", x))),
        lambda: op("Log", op("Add", op("Exp", x), 1)),
        lambda: op("LeakyRelu", x, alpha=g.pick(None, 0.1, 2.0, -0.5)),
        lambda: op("PRelu", x, g.partner(x.dims, widens=False)),
        lambda: op("Gelu", x, approximate=g.pick("none", "tanh")) if g.opset >= 20 else op("Elu", x),
        lambda: op(
            g.pick("Abs", "Neg", "Sigmoid", "Tanh", "Erf", "Exp", "Sin", "Softplus", "Floor", "Sign"), x
        ),
        lambda: op(g.pick("Sqrt", "Log", "Reciprocal"), op("Add", op("Abs", x), 0.5)),
        lambda: op("Pow", op("Add", op("Abs", x), 0.5), g.pick(2, 3, 0.5, -0.5, -1, 1, 0)),
    )()


def bound(g, limit):
    return g.constant(limit, g.dtype)


def product(g, *factors):
    first, second, third = g.random.sample(factors, 3)
    return g.op("Mul", g.op("Mul", first, second), third)


def arithmetic(g, x=None):
    x = x or g.some()
    name = g.pick("Add", "Add", "Add", "Mul", "Mul", "Sub", "Div", "Max", "Min", "Sum")
    if g.chance(0.2):
        other = g.number(g.pick(0, 1, 1, -1, 2))
    elif name == "Div":
        other = g.weights(x.dims[g.random.randint(0, x.rank) :], 1, 8)
    else:
        other = g.partner(x.dims)
    return g.op(name, *((other, x) if g.chance(0.25) else (x, other)))


def batch_norm(g, x=None):
    x = x or g.some(2, 3, 4)
    require(x.rank >= 2 and g.opset >= 14)  # onnx.reference trains in earlier opsets
    channels = x.dims[1:2]
    statistics = [g.weights(channels) for _ in range(3)] + [g.weights(channels, 1, 8)]
    return g.op("BatchNormalization", x, *statistics, epsilon=g.pick(None, 0.25))


def epilogue(g, x):
    for _ in range(g.pick(0, 1, 1, 2, 3, 4)):
        x = g.pick(
            arithmetic,
            arithmetic,
            arithmetic,
            activation,
            activation,
            batch_norm if g.opset >= 14 and x.rank > 1 else activation,
        )(g, x)
    return x


def chain(g):
    return epilogue(g, arithmetic(g))


def selection(g):
    x = g.some()
    condition = g.op(g.pick("Less", "Greater", "Equal"), x, g.partner(x.dims))
    if g.chance(0.3):
        condition = g.op("Not", condition)
    if g.chance(0.3):
        return g.op("Mul", x, to_real(g, condition))
    return g.op("Where", condition, *g.random.sample([x, g.partner(condition.dims)], 2))


def to_real(g, x):
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(g.dtype))


def casts(g):
    types = (
        TensorProto.FLOAT16,
        TensorProto.INT32,
        TensorProto.INT64,
        TensorProto.BOOL,
        TensorProto.DOUBLE,
        TensorProto.FLOAT,
    )
    return to_real(g, g.op("Cast", g.some(), to=g.pick(*types)))


# Products.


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
    indices = g.feed([g.numbers.integers(-1, depth + 1, [dim[run] for dim in dims]) for run in (0, 1)])
    classes = g.integers(
        g.pick(np.arange(depth), np.arange(depth), np.arange(depth)[::-1], np.arange(depth) // 2)
    )
    hot = to_real(g, g.op("Equal", g.op("Unsqueeze", indices, axes=[-1]), classes))
    return epilogue(g, g.op("MatMul", hot, g.weights([(depth, depth), g.dim(changes=False)])))


def image(g):
    x = g.some(3, 4, 4)
    if fixed(x.dims[1]) and all(min(dim) > 0 for dim in x.dims[1:]):
        return x
    sides = [tuple(max(size, 1) + 1 for size in g.dim()) for _ in range(x.rank - 2)]
    return g.tensor([g.pick(ONE, ONE, g.dim()), (g.pick(1, 2, 3, 4, 8, 18),) * 2, *sides])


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
    w = g.weights([(size, size) for size in (maps, channels // group, *kernel)], -2, 2)
    bias = [g.weights([(maps, maps)])] if g.chance(0.6) else []
    return epilogue(g, g.op("Conv", x, w, *bias, group=group, **attributes))


def deep_conv(g):
    """Sizes at which Winograd's method pays, in two dimensions or along a line."""
    require(g.large)
    kernel = g.pick([3, 3], [3, 3], [g.pick(3, 5, 7, 11)], [1, g.pick(3, 5)], [g.pick(3, 5), 1])
    long = [g.random.randint(14, 30) if kernel == [3, 3] else g.random.randint(100, 300) for _ in range(2)]
    sides = [
        g.pick((long[0],) * 2, (long[1],) * 2, tuple(long)) if size > 1 else (g.pick(1, 2),) * 2
        for size in kernel
    ]
    channels, maps = ((g.pick(32, 48, 64, 70),) * 2 for _ in range(2))
    x = g.tensor([g.pick(ONE, ONE, (2, 1)), channels, *sides])
    w = g.constant(g.draw([maps[0], channels[0], *kernel], -2, 2) / 8)
    pads = [g.pick(size // 2, size // 2, 0, size - 1) for size in kernel * 2]
    dilations = [g.pick(1, 1, 3) if len(kernel) == 1 else 1 for _ in kernel]
    return epilogue(g, g.op("Conv", x, w, g.pick(None, g.weights([maps])), pads=pads, dilations=dilations))


def conv_transpose(g):
    x = image(g)
    require(max(array.size for array in x.arrays) <= 64)  # onnx.reference takes long
    kernel, maps = [g.pick(1, 2, 3) for _ in x.dims[2:]], (g.pick(1, 2, 3),) * 2
    w = g.weights([x.dims[1], maps, *((size, size) for size in kernel)], -2, 2)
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


# Quantised products. Scales are powers of two, so that every step is exact.


def byte_tensor(g, dims, dtype, fed=False):
    arrays = [
        (g.draw([dim[run] for dim in dims], 0, 9) * 4 - 4 * (dtype in (np.int8, ml_dtypes.int4))).astype(
            dtype
        )
        for run in (0, 1)
    ]
    return g.feed(arrays) if fed or not all(map(fixed, dims)) else g.constant(arrays[0])


def scales(g, dims):
    require(all(map(fixed, dims)))
    return g.constant(g.numbers.choice([0.125, 0.25, 0.5], [dim[0] for dim in dims]), np.float32)


def requantised(g, x):
    require(g.dtype == np.float32 and g.opset >= 19)  # onnx.reference has no earlier DequantizeLinear
    parameters = (
        scales(g, []),
        g.pick(*[byte_tensor(g, [], dtype) for dtype in (np.uint8, np.int8)] * 3, None),
    )
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, *parameters), *parameters)


def dequantised(g, dims, channel_axis):
    """The real weights, and their scales."""
    dtype, axis = g.pick(np.int8, np.int8, np.uint8), g.pick(channel_axis, channel_axis, g.axis(len(dims)))
    along = g.pick([], [dims[axis]])
    scale, zero = scales(g, along), g.pick(None, byte_tensor(g, along, dtype))
    return g.op("DequantizeLinear", byte_tensor(g, dims, dtype), scale, zero, axis=axis), scale


def static_quantisation(g):
    name = g.pick("Conv", "Conv", "Gemm", "MatMul")
    x = requantised(g, image(g) if name == "Conv" else g.some(2) if name == "Gemm" else g.some(1, 2, 3))
    unit = g.named[g.nodes[-1].input[1]].arrays[0]
    maps, attributes = (g.pick(1, 2, 3, 17),) * 2, {}
    if name == "Conv":
        kernel, attributes = window(g, x)
        maps, attributes["group"] = g.pick((maps, 1), (maps, 1), (x.dims[1], x.dims[1][0]))
        depth = x.dims[1][0] // attributes["group"]
        w, scale = dequantised(g, [maps, *((size, size) for size in (depth, *kernel))], 0)
    elif name == "Gemm" and g.chance(0.5):
        attributes = {"transB": 1}
        w, scale = dequantised(g, [maps, x.dims[-1]], 0)
    else:
        w, scale = dequantised(g, [x.dims[-1], maps], 1)
    bias = None
    if name != "MatMul" and g.chance(0.7):
        units = g.constant(scale.arrays[0] * unit * g.pick(1, 1, 1, 2), np.float32)
        bias = g.op("DequantizeLinear", byte_tensor(g, [maps], np.int32), units, axis=0)
    y = g.op(name, x, w, *filter(None, [bias]), **attributes)
    return requantised(g, y) if g.chance(0.8) else epilogue(g, y)


def between_codes(g):
    """What a statically quantised network does after a product."""
    x = static_quantisation(g) if g.chance(0.7) else requantised(g, g.some())
    for _ in range(g.pick(1, 2, 3)):
        require(x.rank)
        y = g.pick(
            lambda x: g.op(g.pick("Add", "Add", "Mul", "Sub"), x, requantised(g, g.partner(x.dims))),
            lambda x: g.op("Relu", g.op("Add", x, requantised(g, g.tensor(x.dims)))),
            lambda x: g.op("Mul", x, requantised(g, g.op(g.pick("Abs", "Relu", "Neg"), x))),
            lambda x: g.op("Clip", x, bound(g, -1), bound(g, 2)),
            lambda x: g.op("Concat", x, requantised(g, g.tensor(x.dims)), axis=g.axis(x.rank)),
            lambda x: g.op("Transpose", x, perm=g.permutation(x.rank)),
            lambda x: g.op("MaxPool", x, kernel_shape=[g.pick(1, 2) for _ in x.dims[2:]] or None),
            lambda x: g.op("MatMul", x, requantised(g, g.tensor([*x.dims[-1:], g.dim()]))),
        )(x)
        x = requantised(g, y)
    return x


def quantised_weights(g):
    require(g.dtype == np.float32 and g.opset >= 21)
    x = g.some(1, 2, 3) if g.chance(0.5) else g.tensor([g.dim(), (g.pick(16, 40, 64, 128),) * 2])
    dims, dtype = (
        [x.dims[-1], g.dim(changes=False)],
        g.pick(np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4),
    )
    axis, block = g.pick(0, 0, 1, -1, -2), g.pick(None, None, 2, 16, 32)
    blocks = [
        tuple(-(-size // (block or 1)) for size in dim) if i == axis % 2 else dim
        for i, dim in enumerate(dims)
    ]
    along = blocks if block else g.pick([], [dims[axis]])
    parameters = scales(g, along), g.pick(None, byte_tensor(g, along, dtype))
    w = g.op("DequantizeLinear", byte_tensor(g, dims, dtype), *parameters, axis=axis, block_size=block)
    return epilogue(g, g.op("MatMul", x, w))


def dynamic_quantisation(g):
    require(g.dtype == np.float32)
    rows = [g.dim() for _ in range(g.pick(0, 1, 1, 2))]
    depth, columns = g.dim(changes=False), g.dim(changes=False)
    a_type, b_type = g.pick(np.uint8, np.uint8, np.int8), g.pick(np.int8, np.uint8)
    a, b = byte_tensor(g, [*rows, depth], a_type, fed=True), byte_tensor(g, [depth, columns], b_type)
    zeros = byte_tensor(g, [], a_type, fed=True), byte_tensor(g, g.pick([], [columns]), b_type)
    real = to_real(g, g.op("MatMulInteger", a, b, *(g.pick(zero, zero, None) for zero in zeros)))
    real.computed = False  # the sums are large, but exact
    a_scale = g.feed([g.draw(shape := g.pick((), (), (1,), (1, 1, 1, 1)), 1, 2) / 4, g.draw(shape, 1, 2) / 4])
    b_scale = scales(g, g.pick([], [columns], [columns], [ONE, columns], [(2, 2), ONE], [(3, 3)]))
    return epilogue(g, g.op("Mul", real, g.op("Mul", a_scale, b_scale) if g.chance(0.7) else b_scale))


# Reductions.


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


# Movement and shapes.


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


def shared_sizes(g):
    """The sizes of a result beside those of its input, which symbols may or may not prove equal."""
    x = g.some(1, 2, 3, 4)
    y = g.pick(sliced, reshape, concat, spread, arithmetic, matmul, reduction, gather, branch, non_zero)(g)
    sizes = [g.op("Shape", x), g.op("Shape", y), g.op("Unsqueeze", g.op("Size", g.pick(x, y)), axes=[0])]
    return to_real(g, g.op("Concat", *g.random.sample(sizes, 3), axis=0))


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


def branch(g):
    x = g.some(1, 2, 3, 4)
    condition = g.pick(
        lambda: g.op(g.pick("Equal", "Greater"), size_of(g, x, g.axis(x.rank)), g.integers(g.pick(1, 2, 3))),
        lambda: g.feed([np.array(g.chance(0.5)) for _ in range(2)]),
        lambda: g.constant(g.chance(0.5)),
        lambda: g.op("Greater", g.op("ReduceSum", x, keepdims=0), bound(g, 0)),
    )()
    return g.branch(condition, g.pick(*MOTIFS), g.pick(lambda g: x, *MOTIFS))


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

    trips = g.pick(g.integers(2), g.feed([np.array(g.pick(1, 2, 3)) for _ in range(2)]))
    return g.pick(*g.loop(trips, x, step))


MOTIFS = [
    *[activation, chain, matmul, conv, attention, spelt_norm, reshape, transpose, sliced] * 2,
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
    *[deep_conv, static_quantisation, between_codes, quantised_weights, dynamic_quantisation],
]
