"""Conv and ConvTranspose."""

import numpy as np
from ml_dtypes import bfloat16

from support.cases import Case, table
from support.oracles import OrtCase
from support.values import random


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return random(*shape, dtype=np.int8, low=-2, high=3).astype(dtype)


def conv(x, w, dtype=np.float32, opset=None, **attributes):
    return Case(
        "Conv", [whole(*x, dtype=dtype), whole(*w, dtype=dtype), whole(w[0], dtype=dtype)], attributes, opset
    )


def scatter(x, w, bias, begin, size, strides, dilations, group):
    """ConvTranspose by its definition, since onnx.reference mishandles groups and output_shape."""
    x, w = (array.astype(float) for array in (x, w))
    y = np.zeros((len(x), group, w.shape[1], *size))
    for position in np.ndindex(*x.shape[2:]):
        for tap in np.ndindex(*w.shape[2:]):
            at = np.multiply(position, strides) + np.multiply(tap, dilations) - begin
            if np.all((at >= 0) & (at < size)):
                pixel = x[(..., *position)].reshape(len(x), group, -1)
                y[(..., *at)] += np.einsum(
                    "ngc,gco->ngo", pixel, w[(..., *tap)].reshape(group, -1, w.shape[1])
                )
    return y.reshape(len(x), -1, *size) + bias.astype(float).reshape(-1, *[1] * len(size))


def transposed(x, w, dtype=np.float32, opset=None, begin=None, size=None, **attributes):
    """`begin` and `size` give the padding and the output's size where the attributes only imply them."""
    rank = len(x) - 2
    strides, dilations = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads, group = attributes.get("pads", [0] * 2 * rank), attributes.get("group", 1)
    if size is None:
        size = (np.array(x[2:]) - 1) * strides + (np.array(w[2:]) - 1) * dilations + 1
        size += np.array(attributes.get("output_padding", 0)) - pads[:rank] - pads[rank:]
    inputs = [whole(*x, dtype=dtype), whole(*w, dtype=dtype), whole(w[1] * group, dtype=dtype)]
    expected = scatter(*inputs, begin or pads[:rank], size, strides, dilations, group).astype(dtype)
    return Case("ConvTranspose", inputs, attributes, opset, expected=expected)


def random_geometries(make, count):
    generator = np.random.default_rng(5)

    def pick(choices, size=None):
        return generator.choice(choices, size).tolist()

    for _ in range(count):
        rank, group, inputs, outputs = (
            pick([1, 2, 2, 3]),
            pick([1, 1, 2, 17]),
            pick([1, 1, 3, 9]),
            pick([1, 2, 9, 20]),
        )
        kernel, dilations = pick([1, 2, 3, 4], rank), pick([1, 1, 1, 2, 3], rank)
        x = [
            pick([1, 2]),
            group * inputs,
            *((k - 1) * d + pick([1, 2, 5]) for k, d in zip(kernel, dilations, strict=True)),
        ]
        w = [group * outputs, inputs] if make is conv else [group * inputs, outputs]
        pads = [min(pick([0, 0, 1, 2]), (size - 1) // 2 if make is transposed else 2) for size in x[2:] * 2]
        yield make(
            x, w + kernel, group=group, strides=pick([1, 1, 2, 3, 4], rank), dilations=dilations, pads=pads
        )


test_conv = table(
    random_geometries(conv, 60),
    conv([1, 3, 20, 21], [24, 3, 7, 7], strides=[2, 2], pads=[3, 3, 3, 3]),
    conv([1, 70, 9, 9], [80, 70, 3, 3], strides=[1, 2], pads=[1, 1, 1, 1], kernel_shape=[3, 3]),
    conv([1, 20, 30, 1], [8, 20, 5, 1]),
    conv([2, 20, 1, 1], [8, 20, 1, 1]),
    conv([1, 2, 1, 1], [3, 2, 1, 1], pads=[1, 0, 0, 2], strides=[2, 1]),
    conv([1, 1, 300], [20, 1, 256], strides=[16]),
    conv([1, 2, 3], [2, 2, 2], pads=[7, 9]),
    (
        conv([1, 24, 9, 19], [24, 1, k, k], group=24, strides=[s, s], pads=[k // 2] * 4)
        for k in (3, 5, 7)
        for s in (1, 2)
    ),
    (
        conv([1, 2, 7, 6], [3, 2, 3, 2], auto_pad=padding, strides=[2, 1], dilations=[1, 3])
        for padding in ("SAME_UPPER", "SAME_LOWER", "VALID")
    ),
    (
        conv([2, 4, 5, 4], [6, 2, 2, 3], dtype, group=2, pads=[1, 0, 0, 2])
        for dtype in (np.float16, bfloat16, np.float64)
    ),
    conv([1, 2, 3, 3, 2, 4], [2, 2, 2, 1, 2, 3], pads=[0, 1, 0, 1] * 2),
    conv([1, 2, 5], [3, 2, 2], opset=7),
    Case("Conv", [random(1, 3, 6, 6), random(5, 3, 2, 2)]),
    Case("Conv", [whole(0, 2, 5), whole(3, 2, 2)], expected=whole(0, 3, 4)),
    Case("Conv", [whole(1, 0, 3), whole(2, 0, 2), [1.0, 2.0]], expected=[[[[1.0, 1.0], [2.0, 2.0]]]]),
    Case("Conv", [whole(1, 1, 0), whole(1, 1, 2), [3.0]], {"pads": [1, 1]}, expected=[[[[3.0]]]]),
    Case("Conv", [whole(1, 3, 5), whole(2, 2, 2)], error="3 channels, but the weights need 2"),
    Case("Conv", [whole(1, 4, 5), whole(3, 2, 2)], {"group": 2}, error="do not divide into 2 groups"),
    Case("Conv", [whole(1, 2, 5), whole(2, 2, 2)], {"group": 0}, error="group must be positive"),
    Case("Conv", [whole(1, 2, 2), whole(2, 2, 3)], error="window of size 3 does not fit"),
    Case("Conv", [whole(1, 2, 5), whole(2, 2, 2), whole(3)], error="bias must have shape"),
    Case("Conv", [whole(1, 2, 5), whole(2, 2, 2, 2)], error="the input's rank"),
    Case("Conv", [whole(1, 2, 5), whole(2, 2, 2)], {"kernel_shape": [3]}, error="kernel_shape is"),
    Case("Conv", [whole(1, 2, 5), whole(2, 2, 2)], {"strides": [0]}, error="strides must be at least 1"),
    (
        OrtCase("Conv", [whole(1, 2, 6, 12), whole(2, 2 // group, 2, 2)], {"group": group, **cropping})
        for group in (1, 2)
        for cropping in (
            {"strides": [6, 6], "auto_pad": "SAME_UPPER"},
            {"strides": [1, 6], "auto_pad": "SAME_LOWER"},
        )
    ),
    Case(
        "Conv", [[[[1.0, 2, 3, 4]]], [[[1.0, 10]]]], {"pads": [-1, 1]}, expected=np.float32([[[32, 43, 4]]])
    ),
    Case("Conv", [whole(1, 2, 5), whole(2, 2, 2)], {"pads": [-(2**40), 0]}, error="pads must be at least"),
    Case("Conv", [whole(1, 2, 5), whole(2, 2, 2)], {"pads": [1]}, error="pads must have 2 values"),
    Case("Conv", [whole(1, 2, 5), whole(2, 2, 2)], {"auto_pad": "SAME"}, error="auto_pad"),
)

test_conv_transpose = table(
    random_geometries(transposed, 60),
    transposed([1, 70, 30], [70, 80, 16], strides=[8], pads=[4, 4]),
    (transposed([2, 5, 4, 9], [5, outputs, 2, 2], strides=[2, 2]) for outputs in (1, 3, 24)),
    transposed([1, 5, 4, 3], [5, 2, 3, 4], strides=[2, 4], pads=[1, 1, 0, 0]),
    transposed([1, 5, 3], [5, 2, 2], strides=[2], output_padding=[1]),
    transposed([1, 2, 3, 3], [2, 3, 3, 3], strides=[3, 2], output_padding=[1, 1], pads=[1, 0, 0, 1]),
    transposed([1, 2, 1, 1], [2, 3, 4, 4]),
    transposed([1, 2, 3], [2, 3, 3], strides=[2], auto_pad="SAME_UPPER", begin=[0], size=[6]),
    transposed([1, 2, 3], [2, 3, 3], strides=[2], auto_pad="SAME_LOWER", begin=[1], size=[6]),
    transposed([1, 2, 3], [2, 3, 2], strides=[5], auto_pad="SAME_UPPER", begin=[0], size=[12]),
    transposed(
        [1, 2, 3], [2, 3, 1], strides=[3], auto_pad="SAME_LOWER", output_padding=[1], begin=[0], size=[8]
    ),
    transposed([1, 2, 3], [2, 3, 3], strides=[2], output_shape=[4], begin=[2], size=[4]),
    transposed([1, 2, 3], [2, 3, 3], strides=[2], output_shape=[8], begin=[0], size=[8]),
    (
        transposed([2, 4, 3, 2], [4, 3, 2, 3], dtype, group=2, strides=[2, 1], pads=[1, 0, 0, 1])
        for dtype in (np.float16, bfloat16, np.float64)
    ),
    transposed([1, 2, 2, 2, 1, 2], [2, 2, 2, 1, 2, 3], strides=[1, 2, 1, 2]),
    transposed([1, 2, 3], [2, 3, 2], opset=7),
    Case("ConvTranspose", [random(1, 3, 4, 4), random(3, 2, 3, 3)], {"strides": [2, 2]}),
    Case("ConvTranspose", [whole(1, 3, 5), whole(2, 2, 2)], error="3 channels, but the weights need 2"),
    Case("ConvTranspose", [whole(1, 2, 2), whole(2, 2, 2)], {"pads": [3, 3]}, error="would have size -3"),
    Case(
        "ConvTranspose",
        [whole(1, 2, 2), whole(2, 2, 2)],
        {"output_padding": [1]},
        error="output_padding must be less",
    ),
)


# Constant filters of these sizes take Winograd's method, which rounds even whole numbers.
test_winograd = table(
    Case("Conv", [random(*x), random(*w) / 8, random(w[0])], attributes, atol=1e-5)
    for x, w, attributes in [
        ([2, 24, 13, 18], [40, 24, 3, 3], {"pads": [1, 1, 1, 1]}),
        ([1, 17, 20, 21], [65, 17, 3, 3], {"pads": [0, 2, 1, 0]}),
        ([2, 40, 300], [33, 40, 7], {"pads": [9, 2], "dilations": [3]}),
        ([1, 32, 150, 2], [32, 32, 5, 1], {"pads": [2, 0, 2, 0]}),
        ([1, 32, 2, 150], [32, 32, 1, 5], {"auto_pad": "SAME_UPPER"}),
        ([1, 32, 2, 150], [32, 32, 1, 5], {"pads": [1, 0, 0, 0]}),
    ]
)


def dilated(rate, inputs, outputs, dtype=np.float32, group=1, size=(11, 13)):
    attributes = {"dilations": [rate] * 2, "pads": [rate] * 4, "group": group}
    return conv([2, inputs * group, *size], [outputs * group, inputs, 3, 3], dtype, **attributes)


def with_infinite_corner(dtype):
    """The last tap meets only padding, where zero times infinity is NaN."""
    w = np.ones((1, 65, 3, 3), dtype)
    w[-1, -1, -1, -1] = np.inf
    attributes = {"dilations": [4, 4], "pads": [4] * 4}
    return Case(
        "Conv", [np.ones((1, 65, 2, 2), dtype), w], attributes, expected=np.full((1, 1, 2, 2), np.nan, dtype)
    )


test_taps_that_lie_mostly_in_the_padding = table(
    (dilated(rate, 40, outputs) for rate in (6, 12, 20) for outputs in (1, 17, 70)),
    dilated(7, 48, 9, group=2),
    dilated(7, 40, 70, np.float16),
    dilated(2, 2100, 16, size=(3, 3)),
    conv([1, 64, 5], [8, 64, 2], dilations=[9], pads=[8, 8]),  # some pixels meet no tap
    (with_infinite_corner(dtype) for dtype in (np.float32, np.float16, bfloat16)),
)
