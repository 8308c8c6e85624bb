"""Quantising, and the operators on codes."""

import math

import numpy as np

from differential.draw import is_float
from differential.families.windows import convolution_shapes, pool_shape, spatial_rank, window
from differential.generators import generates


def microsoft(names):
    return [f"com.microsoft::{name}" for name in names.split()]


def codes(d, what, shape=()):
    return d.tensor(what, shape, -6, 6) if is_float(d.dtype(what)) else d.tensor(what, shape, -300, 300)


def weights(d, what, shape):
    """Of 7 bits, since ORT's sums of pairs saturate on processors without a dot product of bytes."""
    return d.tensor(what, shape, -64, 63)


def makes_ties(d):
    return vars(d).setdefault("makes_ties", d.chance(0.3))


def scales(d, what=np.float32, shape=(), size=0.05):
    """In some cases all are powers of two, which make exact ties."""
    generator = np.random.default_rng(d.getrandbits(32))
    values = size * generator.uniform(0.5, 2, shape)
    return np.asarray(2 ** np.round(np.log2(values)) if makes_ties(d) else values).astype(d.dtype(what))


def coded(d, what, shape, size=0.05):
    """Codes, their scale and their zero point."""
    return [codes(d, what, shape), scales(d, size=size), codes(d, what)]


def result_coding(d, what, size=0.05):
    return [scales(d, size=size), codes(d, what)]


def requantizing(d, inputs, zero=0, divides=False, **attributes):
    """The last bit of a product of scales may tip a code that is all but a tie.

    Some of ORT's kernels add the `zero` point before they round to even, so an odd one tips every tie.
    If it `divides` by a count, the last bit of the reciprocal may tip an exact tie.
    """
    ties = (1 if zero % 2 else 0.001 * divides) if makes_ties(d) else 0.001
    return d.case(inputs, settings={"ties": ties}, **attributes)


@generates("QuantizeLinear", "DequantizeLinear", *microsoft("QuantizeLinear DequantizeLinear"))
def linear(d):
    x, scale, zero = (parameter.name for parameter in d.schema.inputs)
    shape = d.shape()
    axis, block, spread = d.axis(len(shape)), 0, []
    if shape and d.has("axis") and d.chance(0.6):
        spread = [shape[axis]]
        if d.has("block_size") and d.chance():
            block, spread = d.pick(1, 2, 3, 16), list(shape)
            spread[axis] = -(-shape[axis] // block)
    quantizes = d.op.endswith("QuantizeLinear")
    inputs = [
        d.tensor(x, shape, -8, 8, edge=True) if quantizes else codes(d, x, shape),
        scales(d, x if quantizes and is_float(d.dtype(x)) else scale, spread),
        d.tensor(zero, spread, 0, 0) if d.dtype(zero).kind in "fV" and is_float(d.dtype(zero)) else None,
    ]
    if inputs[2] is None:
        inputs[2] = d.tensor(zero, spread, *((0, 0) if d.dtype(zero) == np.int32 else (-9, 9)))
    named = d.element_type(zero) if quantizes and d.chance(0.3) else None
    return d.case(inputs, axis=axis, block_size=block, saturate=d.flag(), output_dtype=named)


@generates("DynamicQuantizeLinear")
def dynamic_quantize(d):
    return d.case([d.tensor("x", d.shape(), *d.pick((-4, 4), (1, 4), (-4, -1), (0, 0)))])


@generates("ConvInteger")
def conv_integer(d):
    x, w, attributes = convolution_shapes(d)
    return d.case([codes(d, "x", x), weights(d, "w", w), codes(d, "x"), weights(d, "w", ())], **attributes)


@generates("QLinearConv", "com.microsoft::QLinearConv")
def qlinear_conv(d):
    x, w, attributes = convolution_shapes(d)
    channels_last = d.has("channels_last") and d.chance()
    spread = w[:1] if d.chance() else []
    inputs = [
        *coded(d, "x", [x[0], *x[2:], x[1]] if channels_last else x),
        weights(d, "w", w),
        scales(d, shape=spread),
        np.full(spread, weights(d, "w", ()) * d.flag()),
        *result_coding(d, "y", 0.5),
        d.tensor("B", w[:1], -2000, 2000),
    ]
    return requantizing(d, inputs, channels_last=int(channels_last), **attributes)


def factor_shapes(d):
    """With the shape of B's scales."""
    rows, depth, columns = d.shape(3)
    batch = d.shape(high=2) if d.chance() else []
    a = [*d.broadcastable(batch), rows, depth] if d.chance(0.9) else [depth]
    b = [*d.broadcastable(batch), depth, columns] if d.chance(0.9) else [depth]
    by_column = [*b[:-2], 1, columns] if len(b) > 2 else b[1:]
    return a, b, by_column if d.chance() else []


@generates("MatMulInteger")
def matmul_integer(d):
    a, b, spread = factor_shapes(d)
    return d.case([codes(d, "A", a), weights(d, "B", b), codes(d, "A"), weights(d, "B", spread)])


@generates("QLinearMatMul")
def qlinear_matmul(d):
    a, b, spread = factor_shapes(d)
    second = [weights(d, "b", b), scales(d, shape=spread), weights(d, "b", spread)]
    return requantizing(d, [*coded(d, "a", a), *second, *result_coding(d, "y", 0.5)])


@generates(*microsoft("MatMulIntegerToFloat DynamicQuantizeMatMul"))
def matmul_to_float(d):
    a, b, spread = factor_shapes(d)
    matrix, scale, zero = weights(d, "B", b), scales(d, "b_scale", spread, 0.01), weights(d, "B", spread)
    bias = d.tensor("bias", b[-1:]) if len(b) > 1 else None
    result = np.matmul(np.zeros(a), np.zeros(b)).shape
    is_general = min(len(a), len(b)) > 1 and d.chance(0.3)
    if is_general:
        scale, zero = scales(d, "b_scale", d.broadcastable(result), 0.01), weights(d, "B", ())
    if not d.has("a_scale"):
        return d.case([d.tensor("A", a), matrix, scale, zero, bias])
    # ORT's optimiser leaves the scales in the order in which the model multiplies them.
    both = d.sample([scales(d, "a_scale", d.broadcastable(result) if is_general else ()), scale], 2)
    return d.case([codes(d, "A", a), matrix, *both, codes(d, "A"), zero, bias])


@generates("com.microsoft::QGemm")
def qgemm(d):
    rows, depth, columns = d.shape(3)
    flip_a, flip_b, spread = d.flag(), d.flag(), [columns] if d.chance() else []
    inputs = [
        *coded(d, "A", [rows, depth][:: 1 - 2 * flip_a]),
        weights(d, "B", [depth, columns][:: 1 - 2 * flip_b]),
        scales(d, shape=spread),
        weights(d, "B", spread),
        d.tensor("C", d.broadcastable([rows, columns]), -2000, 2000),
        *(result_coding(d, "A", 0.5) if d.chance() else []),
    ]
    return requantizing(d, inputs, transA=flip_a, transB=flip_b, alpha=d.pick(1.0, 0.5))


@generates(*microsoft("QLinearAdd QLinearMul"))
def qlinear_binary(d):
    shape = d.shape()
    a, b = (coded(d, "A", d.broadcastable(shape)) for _ in range(2))
    scale, zero = result_coding(d, "A", 0.2)
    return requantizing(d, [*a, *b, scale, zero], zero)


@generates(*microsoft("QLinearSigmoid QLinearLeakyRelu"))
def qlinear_unary(d):
    size = 0.005 if d.op.endswith("Sigmoid") else 0.05
    return requantizing(
        d, [*coded(d, "X", d.shape()), *result_coding(d, "X", size)], alpha=d.pick(0.01, 0.25)
    )


@generates("com.microsoft::QLinearSoftmax")
def qlinear_softmax(d):
    shape = d.shape(low=1)
    steps, zero = d.pick(256, 256, 64, 255, 99.5), np.iinfo(d.dtype("X")).min + d.pick(0, 0, 2)
    result = [np.array(1 / steps, np.float32), d.array("X", zero)]
    return d.case(
        [*coded(d, "X", shape), *result],
        settings={"ties": 0.001},
        axis=d.axis(len(shape)),
        opset=d.pick(11, 13),
    )


@generates("com.microsoft::QLinearWhere")
def qlinear_where(d):
    shape = d.shape()
    x, y = (coded(d, "X", d.broadcastable(shape)) for _ in range(2))
    result = x[1:] if d.chance(0.3) else result_coding(d, "X")
    return d.case([d.tensor(bool, d.broadcastable(shape)), *x, *y, *result])


@generates("com.microsoft::QLinearConcat")
def qlinear_concat(d):
    shape = d.shape(low=1)
    axis, inputs = d.axis(len(shape)), result_coding(d, "Y")
    for _ in range(d.randint(1, 3)):
        shape[axis] = d.size()
        inputs += [codes(d, "Y", shape), *(inputs[:2] if d.chance(0.3) else result_coding(d, "Y"))]
    return d.case(inputs, axis=axis)


@generates(*microsoft("QLinearAveragePool QLinearGlobalAveragePool NhwcMaxPool"))
def qlinear_pool(d):
    attributes = window(d, spatial_rank(d), pools=True)
    shape, channels_last = pool_shape(d, attributes), d.flag()
    if channels_last or not d.has("channels_last"):
        shape.append(shape.pop(1))
    name = d.schema.inputs[0].name
    if d.op.endswith("MaxPool"):
        return d.case([codes(d, name, shape)], **attributes)
    inputs = [*coded(d, name, shape), *result_coding(d, name)]
    return requantizing(d, inputs, inputs[-1], divides=True, channels_last=channels_last, **attributes)


@generates("com.microsoft::MatMulNBits")
def matmul_nbits(d):
    bits, block = d.pick(2, 4, 4, 8), d.pick(16, 32, 64, 128, 256)
    depth, columns = d.pick(1, 15, 16, 32, 33, 100, 256), d.size(empty=False)
    blocks, kind = -(-depth // block), d.dtype("A")
    packed = d.tensor(np.uint8, [columns, -(-blocks * bits // 8)], 0, 255)
    zeros = d.pick(None, packed, packed.ravel(), d.tensor(kind, [columns, blocks], 0, 2**bits - 1))
    groups = np.array(d.sample(range(depth), depth), np.int32) // block
    inputs = [
        d.tensor(kind, [*d.shape(high=2), depth], -1, 1),
        d.tensor(np.uint8, [columns, blocks, block * bits // 8], 0, 255),
        scales(d, kind, d.pick([columns * blocks], [columns, blocks]), 0.1 / 2**bits),
        zeros,
        groups if d.chance(0.15) else None,
        d.tensor(kind, [columns]),
    ]
    return d.case(inputs, K=depth, N=columns, bits=bits, block_size=block, accuracy_level=d.randint(0, 1))


@generates("com.microsoft::MatMulBnb4")
def matmul_bnb4(d):
    depth, columns, block = d.pick(1, 15, 16, 64, 100), d.size(empty=False), d.pick(16, 64, 256)
    flip, spare = int(d.chance(0.8)), d.pick(0, 0, 0, 2)
    inputs = [
        d.tensor("A", [*d.shape(high=2), depth if flip else columns], -1, 1),
        d.tensor("B", [-(-depth * columns // 2) + spare], 0, 255),
        scales(d, "A", [-(-depth * columns // block) + spare], 0.2),
    ]
    return d.case(
        inputs, K=depth, N=columns, block_size=block, quant_type=d.flag(), transB=flip, training_mode=d.flag()
    )


@generates("com.microsoft::GatherBlockQuantized")
def gather_block_quantized(d):
    is_packed = d.dtype("data") == np.uint8
    shape, block = d.shape(low=2, high=3, empty=False), d.pick(16, 32)
    bits = d.pick(2, 4, 8) if is_packed else 4
    per_byte = 8 // bits if is_packed else 1
    axis, blocked = (0, -1) if is_packed else (d.axis(len(shape)), d.axis(len(shape)))
    shape[blocked] = d.pick(4, 16, 20, 48)
    blocks = list(shape)
    if is_float(d.dtype("data")) and d.chance():
        blocks, block = [d.pick(1, size) for size in shape], d.pick(0, block)
    blocks[blocked] = -(-shape[blocked] // block) if block else 1

    def stored(sizes):
        return codes(d, "data", [*sizes[:-1], math.ceil(sizes[-1] / per_byte)])

    inputs = [
        stored(shape),
        d.indices("indices", d.shape(high=2), shape[axis] + d.pick(0, 0, 2)),
        scales(d, "scales", blocks),
        None if is_float(d.dtype("data")) else stored(blocks),
    ]
    return d.case(inputs, bits=bits, block_size=block, gather_axis=axis, quantize_axis=blocked)


# The elements and bytes of a block, by ggml's number for its type.
PACKED_TYPES = {0: (1, 4), 1: (1, 2), 2: (32, 18), 6: (32, 22), 8: (32, 34), 13: (256, 176), 14: (256, 210)}
PACKED_TYPES |= {16: (256, 66), 17: (256, 74), 18: (256, 98), 20: (32, 18), 22: (256, 82), 23: (256, 136)}
PACKED_TYPES |= {30: (1, 2), 42: (64, 18)}


@generates("com.microsoft::GatherPacked")
def gather_packed(d):
    kind, (elements, size) = d.choice(list(PACKED_TYPES.items()))
    rows, blocks = d.size(), d.pick(1, 2, 3)
    inputs = [
        d.tensor("data", [rows, blocks * size], 0, 255),
        d.tensor("indices", d.shape(high=2), -1, rows, edge=True),
    ]
    return d.case(inputs, packed_type=kind, K=blocks * elements, output_dtype=d.element_type("output"))
