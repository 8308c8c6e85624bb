"""Old experimental operators, Microsoft's forerunners of ONNX's, and those of ORT's blocked layout."""

import numpy as np

from differential.families import windows
from differential.families.quantized import factor_shapes, microsoft
from differential.families.sequence import content
from differential.generators import generates
from support.blocked import native_block_size


def factor(d):
    return d.pick(1.0, 0.0, 0.5, -1.5, 3.0)


@generates("Affine ParametricSoftplus Scale ScaledTanh")
def formula(d):
    return d.case([d.tensor("T", d.shape(), edge=True)], alpha=factor(d), beta=factor(d), scale=factor(d))


@generates("ImageScaler")
def image_scaler(d):
    x = d.tensor("T", d.shape(4), edge=True)
    return d.case([x], scale=factor(d), bias=[factor(d) for _ in range(x.shape[1] or 1)])


@generates("Crop")
def crop(d):
    border = [d.pick(0, 0, 1, 2) if d.chance(0.97) else -1 for _ in range(4)]
    sizes = [max(border[1] + border[3], 0) + d.size(), max(border[0] + border[2], 0) + d.size()]
    scale = [d.randint(0, max(size - border[1 - i], 0) + d.chance(0.1)) for i, size in enumerate(sizes)]
    return d.case([d.tensor("T", [*d.shape(2), *sizes])], border=border, scale=d.pick(scale, None))


@generates("MemcpyFromHost MemcpyToHost com.microsoft::SampleOp")
def copy(d):
    return d.case([content(d, "X")])


@generates("com.microsoft::ExpandDims")
def expand_dims(d):
    x = d.tensor("X", d.shape())
    return d.case([x, np.array(d.axis(x.ndim + 1), np.int32)])


@generates(*microsoft("MatMulInteger16"))
def matmul_of_int16(d):
    a, b, _ = factor_shapes(d)
    limit = d.pick(4, 2**15)
    return d.case([d.tensor("A", a, -limit, limit, edge=True), d.tensor("B", b, -limit, limit, edge=True)])


@generates("com.microsoft::ConvTransposeWithDynamicPads")
def dynamic_pads(d):
    case = windows.conv_transpose(d)
    x, w, bias = case.inputs
    case.inputs = [x, w, d.tensor(np.int64, [2 * x.ndim - 4], 0, d.pick(0, 1, 2)), bias]
    return case


def nchwc(names):
    return [f"com.microsoft.nchwc::{name}" for name in names.split()]


def blocks(d):
    return native_block_size() * d.pick(1, 1, 2, 3)


def blocked_image(d):
    return d.tensor("T", [windows.batch_size(d), blocks(d), *(min(size, 9) for size in d.shape(2))])


@generates(*nchwc("ReorderInput"))
def reorder_input(d):
    batch, *sizes = d.shape(3)
    channels, last = 4 * d.randint(0, 9), d.flag()
    shape = [batch, *sizes, channels] if last else [batch, channels, *sizes]
    return d.case([d.tensor("T", shape, edge=True)], channels_last=last)


@generates(*nchwc("ReorderOutput"))
def reorder_output(d):
    x = blocked_image(d)
    return d.case([x], channels=x.shape[1] - d.randrange(native_block_size()), channels_last=d.flag())


@generates(*nchwc("GlobalAveragePool GlobalMaxPool"))
def blocked_global_pool(d):
    return d.case([blocked_image(d)])


@generates(*nchwc("AveragePool MaxPool"))
def blocked_pool(d):
    attributes = windows.window(d, 2, pools=True)
    batch, _, *sizes = windows.pool_shape(d, attributes)
    x = d.tensor("T", [batch, blocks(d), *sizes], edge=d.op.endswith("MaxPool") and d.chance(0.3))
    return d.case([x], storage_order=d.flag(), **attributes)


@generates(*nchwc("Upsample"))
def blocked_upsample(d):
    transform = d.pick(None, "asymmetric", "align_corners", "half_pixel")
    return d.case(
        [blocked_image(d)],
        settings={"atol": 1e-5},  # ORT rounds coordinates to float
        scales=[1, 1, d.randint(1, 4), d.randint(1, 4)],
        mode="linear" if transform else "nearest",
        coordinate_transformation_mode=transform,
    )


@generates(*nchwc("Conv"))
def blocked_conv(d):
    attributes, depth = windows.window(d, 2), blocks(d)
    groups, inputs, outputs = d.pick(
        (1, blocks(d), depth),
        (d.pick(2, 3), blocks(d), depth),
        (depth, 1, 1),
        (d.pick(1, 1, 2), d.randrange(1, native_block_size()), depth),  # of an image that is not blocked
    )
    x = [windows.batch_size(d), groups * inputs, *windows.image_size(d, attributes, int(d.chance(0.1)))]
    w = [groups * outputs, inputs, *attributes["kernel_shape"]]
    operands = [d.tensor("T", x, -1, 1), d.tensor("T", w, -1, 1), d.tensor("T", w[:1])]
    if "auto_pad" not in attributes and d.chance():
        operands.append(
            d.tensor("T", [x[0], w[0], *(max(n, 0) for n in windows.positions(x[2:], attributes))])
        )
    return d.case(
        operands, settings=windows.long_sums(w), group=groups, **windows.activation(d), **attributes
    )
