"""Quantised products. Scales are powers of two, so that every step is exact."""

import ml_dtypes
import numpy as np

from graphs.builder import ONE, RUNS, always, fixed, require
from graphs.motifs.elementwise import bound, epilogue, to_real
from graphs.motifs.products import image, window


def byte_tensor(g, dims, dtype, fed=False):
    arrays = [
        (g.draw([dim[run] for dim in dims], 0, 9) * 4 - 4 * (dtype in (np.int8, ml_dtypes.int4))).astype(
            dtype
        )
        for run in RUNS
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
    maps, attributes = always(g.pick(1, 2, 3, 17)), {}
    if name == "Conv":
        kernel, attributes = window(g, x)
        maps, attributes["group"] = g.pick((maps, 1), (maps, 1), (x.dims[1], x.dims[1][0]))
        depth = x.dims[1][0] // attributes["group"]
        w, scale = dequantised(g, [maps, *(always(size) for size in (depth, *kernel))], 0)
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
    x = g.some(1, 2, 3) if g.chance(0.5) else g.tensor([g.dim(), always(g.pick(16, 40, 64, 128))])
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
    shape = g.pick((), (), (1,), (1, 1, 1, 1))
    a_scale = g.feed([g.draw(shape, 1, 2) / 4 for _ in RUNS])
    b_scale = scales(g, g.pick([], [columns], [columns], [ONE, columns], [always(2), ONE], [always(3)]))
    return epilogue(g, g.op("Mul", real, g.op("Mul", a_scale, b_scale) if g.chance(0.7) else b_scale))
