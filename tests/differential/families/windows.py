"""Convolutions, pools and their inverses."""

import math

import numpy as np

from differential.generators import generates


def window(d, rank, pools=False):
    """The attributes of a window, which is often larger than the input or shorter than its stride."""
    kernel = [d.pick(1, 2, 2, 3, 3, 4) for _ in range(rank)]
    attributes = {"kernel_shape": kernel, "strides": [d.pick(1, 1, 2, 2, 3, 5) for _ in kernel]}
    if d.has("dilations") and d.chance(0.25):
        attributes["dilations"] = [d.pick(1, 2, 3) for _ in kernel]
    if d.has("auto_pad") and d.chance(0.35):
        attributes["auto_pad"] = d.pick("VALID", "SAME_UPPER", "SAME_LOWER")
    elif d.chance(0.6):
        least = -1 if d.chance(0.05) else 0
        attributes["pads"] = [d.randint(least, size - 1 if pools else 3) for size in kernel * 2]
    if pools:
        attributes |= {"ceil_mode": int(d.chance(0.35)), "count_include_pad": d.flag()}
    return attributes


def extents(attributes):
    kernel = attributes["kernel_shape"]
    return [(k - 1) * step + 1 for k, step in zip(kernel, attributes.get("dilations", [1] * 9), strict=False)]


def image_size(d, attributes, shortfall):
    """Sizes around those of the window, and up to `shortfall` below them."""
    return [max(1, extent + d.pick(-shortfall, 0, 0, 1, 2, 3, 6)) for extent in extents(attributes)]


def batch_size(d):
    return d.pick(1, 1, 2) if d.chance(0.95) else 0


def spatial_rank(d):
    return d.pick(1, 1, 2, 2, 2, 3)


def pool_shape(d, attributes):
    sizes = image_size(d, attributes, d.pick(1, 1, 2))
    if d.chance():  # each axis is just too short for its window, even with its padding
        pads = np.reshape(attributes.get("pads", [0] * 2 * len(sizes)), (2, -1)).sum(0)
        shortfalls = [d.randint(1, stride) if stride > 1 else 0 for stride in attributes["strides"]]
        sizes = np.maximum(extents(attributes) - pads - shortfalls, 1).tolist()
    return [batch_size(d), d.size(), *sizes]


def convolution_shapes(d):
    """Of the input and the weights, with the attributes."""
    attributes = window(d, spatial_rank(d))
    groups = attributes["group"] = d.pick(1, 1, 1, 2, 3, 17)
    inputs, outputs = (1, d.pick(1, 1, 2)) if groups > 2 else (d.size(), d.size())
    x = [batch_size(d), groups * inputs, *image_size(d, attributes, int(d.chance(0.3)))]
    return x, [groups * outputs, inputs, *attributes["kernel_shape"]], attributes


@generates("MaxPool", "AveragePool", "LpPool")
def pool(d):
    attributes = window(d, spatial_rank(d), pools=True)
    x = d.tensor("X", pool_shape(d, attributes), edge=d.op == "MaxPool" and d.chance(0.3))
    outputs = d.randint(1, len(d.schema.outputs))
    return d.case([x], outputs, p=d.pick(1, 2, 3), storage_order=d.flag(), **attributes)


def long_sums(w):
    """Rounding grows with the number of terms, which cancel. Up to 50, the usual tolerance is wider."""
    return {"atol": 2e-8 * math.prod(w[1:])}


@generates("Conv")
def conv(d):
    x, w, attributes = convolution_shapes(d)
    inputs = [d.tensor("X", x, -1, 1), d.tensor("W", w, -1, 1), d.tensor("B", w[:1])]
    return d.case(inputs, settings=long_sums(w), **attributes)


def activation(d):
    name = d.pick("Relu", "Tanh", "Sigmoid", "HardSwish", "LeakyRelu", "Clip", "HardSigmoid")
    parameters = {"LeakyRelu": [0.25], "Clip": [-0.5, 1.0], "HardSigmoid": [0.25, 0.5]}.get(name)
    return {"activation": name, "activation_params": parameters}


@generates("com.microsoft::FusedConv")
def fused_conv(d):
    x, w, attributes = convolution_shapes(d)
    inputs = [d.tensor("X", x, -1, 1), d.tensor("W", w, -1, 1), d.tensor("B", w[:1])]
    if "auto_pad" not in attributes and d.chance():
        inputs.append(d.tensor("Z", [x[0], w[0], *(max(n, 0) for n in positions(x[2:], attributes))]))
    # Sums of halves are rounded before Z is added.
    settings = {"atol": 8e-3} if d.dtype("X") == np.float16 else long_sums(w)
    return d.case(inputs, settings=settings, **activation(d), **attributes)


def positions(sizes, attributes):
    """How many places a window with explicit pads takes along each axis."""
    pads = np.reshape(attributes.get("pads", [0] * 2 * len(sizes)), (2, -1)).sum(0)
    return ((sizes + pads - extents(attributes)) // attributes["strides"] + 1).tolist()


@generates("ConvTranspose")
def conv_transpose(d):
    x, w, attributes = convolution_shapes(d)
    groups, strides = attributes["group"], attributes["strides"]
    x[2:] = d.shape(len(strides), empty=False)
    x[2:] = [min(size, 6) for size in x[2:]]
    w[:2] = x[1], w[0] // groups
    if d.chance(0.4):
        attributes["output_padding"] = [d.randrange(stride) for stride in strides]
    if d.chance(0.25):
        full = (np.subtract(x[2:], 1) * strides + extents(attributes)).tolist()
        sizes = [max(1, size + d.randint(-3, stride - 1)) for size, stride in zip(full, strides, strict=True)]
        attributes["output_shape"] = [x[0], w[1] * groups, *sizes] if d.chance(0.2) else sizes
    inputs = [d.tensor("X", x, -1, 1), d.tensor("W", w, -1, 1), d.tensor("B", [w[1] * groups])]
    return d.case(inputs, settings=long_sums([w[1], w[0] // groups, *w[2:]]), **attributes)


@generates("DeformConv")
def deform_conv(d):
    attributes = window(d, 2)
    groups, offset_groups = d.pick(1, 1, 2), d.pick(1, 1, 2)
    x = [batch_size(d), groups * offset_groups * d.pick(1, 2), *image_size(d, attributes, 0)]
    w = [groups * d.size(), x[1] // groups, *attributes["kernel_shape"]]
    sizes, taps = [max(n, 0) for n in positions(x[2:], attributes)], offset_groups * math.prod(w[2:])
    inputs = [
        d.tensor("X", x, -1, 1),
        d.tensor("W", w, -1, 1),
        d.tensor("offset", [x[0], 2 * taps, *sizes], -3, 3),
        d.tensor("B", w[:1]),
        d.tensor("mask", [x[0], taps, *sizes], 0, 1),
    ]
    return d.case(inputs, group=groups, offset_group=offset_groups, **attributes)


@generates("MaxUnpool")
def max_unpool(d):
    attributes = window(d, spatial_rank(d), pools=True)
    x = [batch_size(d), d.size(), *(d.randint(1, 4) for _ in attributes["strides"])]
    pads = np.reshape(attributes.get("pads", [0] * 2 * len(x[2:])), (2, -1)).sum(0)
    sizes = np.subtract(x[2:], 1) * attributes["strides"] + attributes["kernel_shape"] - pads
    shape = [*x[:2], *np.maximum(sizes, 1).tolist()]
    indices = d.tensor("I", x, 0, max(math.prod(shape) - 1, 0))
    larger = np.array([*shape[:2], *(size + d.flag() for size in shape[2:])], np.int64)
    return d.case([d.tensor("X", x), indices, larger if d.chance() else None], **attributes)


@generates("Col2Im")
def col2im(d):
    attributes = window(d, spatial_rank(d))
    image = image_size(d, attributes, 0)
    blocks = math.prod(max(n, 0) for n in positions(image, attributes))
    block = attributes["kernel_shape"]
    x = d.tensor("input", [batch_size(d), d.pick(1, 2, 3) * math.prod(block), blocks])
    return d.case([x, np.array(image, np.int64), np.array(block, np.int64)], **attributes)


@generates("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(d):
    return d.case([d.tensor("X", d.shape(low=3, high=5))], p=d.pick(1, 2, 3))
