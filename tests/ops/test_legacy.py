"""Old experimental operators, Microsoft's forerunners of ONNX's, and lone nodes of the blocked layout."""

import numpy as np

from support import Case, ramp, random, table
from support.blocked import NCHWC, native_block_size
from support.oracles import OrtCase, contrib

IMAGE = random(2, 3, 4, 5)
BLOCK = native_block_size()
BLOCKED = random(2, 2 * BLOCK, 4, 5)


def old(op, inputs, attributes=None, **settings):
    return OrtCase(op, inputs, attributes or {}, opset=9, **settings)


def blocked(op, inputs, attributes=None, **settings):
    return OrtCase(op, inputs, attributes or {}, domain=NCHWC, atol=1e-5, **settings)


test_experimental = table(
    old("Affine", [IMAGE], {"alpha": 2.0, "beta": -1.0}),
    old("Scale", [IMAGE], {"scale": 0.5}),
    old("ScaledTanh", [IMAGE], {"alpha": 2.0, "beta": 0.5}),
    old("ScaledTanh", [IMAGE], {"alpha": 2.0}, error="'beta' is missing"),
    old("ParametricSoftplus", [IMAGE], {"alpha": 2.0, "beta": -3.0}),
    old("ImageScaler", [IMAGE], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
    old("ImageScaler", [IMAGE], {"bias": [1.0, 2.0]}, error="2 biases for 3 channels"),
    old("Crop", [IMAGE], {"border": [2, 1, 1, 0]}),
    old("Crop", [IMAGE], {"border": [2, 1, 0, 0], "scale": [2, 3]}),
    old("Crop", [IMAGE], {"border": [2, 1, 0, 0], "scale": [2, 4]}, error="outside the image"),
    old("Crop", [IMAGE], {"border": [3, 0, 3, 0]}, error="negative dimension"),
    old("Crop", [IMAGE], {"border": [1, 1]}, error="four numbers"),
    old("DynamicSlice", [IMAGE, [1, -3], [9, -1], [3, 2]]),
    Case("MemcpyToHost", [IMAGE], expected=[IMAGE]),
)

FILTERS = random(3, 2, 2, 3)
SHORTS = np.int16([[-32768, -32768, 3]])

test_forerunners = table(
    contrib("ExpandDims", [ramp(2, 3), np.int32(-1)]),
    contrib("ExpandDims", [ramp(2, 3), np.int32(3)], error="axis 3 is out of range"),
    contrib("GatherND", [ramp(2, 3), np.int32([[1, 2], [0, 0]])]),
    contrib("GatherND", [ramp(2, 3), [[2]]], error="index 2"),
    contrib("GridSample", [IMAGE, random(2, 3, 3, 2)], atol=1e-5),
    contrib("Pad", [ramp(2, 3), [[0, 1, 2, 0]], [7.0]]),
    contrib("Range", [2, 6]),
    contrib("Range", [2.0, -1.0, -0.5]),
    contrib("Range", [[1, 2], 6], error="must be a scalar"),
    contrib("Trilu", [ramp(3, 4), 1], {"upper": 0}),
    contrib("TransposeMatMul", [random(2, 4, 3), random(5, 4)], {"transA": 1, "transB": 1, "alpha": 0.5}),
    contrib("MatMulInteger16", [SHORTS, SHORTS.T], expected=[np.int32([[9 - 2**31]])]),
    contrib("ConvTransposeWithDynamicPads", [IMAGE, FILTERS, [1, 0, 0, 2], random(2)], {"strides": [2, 1]}),
    contrib("ConvTransposeWithDynamicPads", [IMAGE, FILTERS, [1, 0]], error="pads must have 4 values"),
)

test_blocked = table(
    blocked("ReorderInput", [random(2, 20, 3, 2)]),
    blocked("ReorderInput", [random(2, 3, 2, 20)], {"channels_last": 1}),
    blocked("ReorderInput", [random(2, 4)], error="rank 4"),
    blocked("ReorderOutput", [BLOCKED], {"channels": 2 * BLOCK - 1, "channels_last": 1}),
    blocked("ReorderOutput", [BLOCKED], {"channels": 99}, error="padded to blocks"),
    blocked("Conv", [IMAGE, random(BLOCK, 3, 2, 2), random(BLOCK)], {"activation": "Relu"}),
    blocked("Conv", [BLOCKED, random(2 * BLOCK, 2 * BLOCK, 1, 1), None, BLOCKED]),
    blocked("Conv", [BLOCKED, random(2 * BLOCK, 1, 2, 2)], {"group": 2 * BLOCK}),
    blocked("Conv", [IMAGE, random(5, 3, 2, 2)], error="do not fit blocks"),
    blocked("MaxPool", [BLOCKED], {"kernel_shape": [2, 3]}),
    blocked("MaxPool", [IMAGE], {"kernel_shape": [2, 3]}, error="3 channels do not fill blocks"),
    blocked("AveragePool", [BLOCKED], {"kernel_shape": [2, 3], "pads": [1, 1, 0, 0]}),
    blocked("GlobalAveragePool", [BLOCKED]),
    blocked("Upsample", [BLOCKED], {"scales": [1, 1, 2, 3]}),
    blocked("Upsample", [BLOCKED], {"scales": [1, 2, 2, 2]}, error="two positive factors"),
)
