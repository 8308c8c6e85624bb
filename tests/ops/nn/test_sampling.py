"""Operators that sample, pool or reassemble regions of an image."""

import numpy as np

from support import Case, ramp, random, table
from support.oracles import OrtCase

IMAGE = random(2, 3, 6, 7)
BOXES = [[0.5, 1, 5.2, 4.9], [-3, -2, 2, 2], [4, 3, 11, 9], [2, 2, 2, 2]]

test_grid_sample = table(
    (
        Case(
            "GridSample",
            [IMAGE, random(2, 3, 4, 2, low=-3, high=3)],
            {"mode": mode, "padding_mode": padding, "align_corners": align},
            atol=1e-5,
        )
        for mode in ("nearest", "linear", "cubic")
        for padding in ("zeros", "border", "reflection")
        for align in (0, 1)
        if (mode, padding) != ("cubic", "border")
    ),
    (
        OrtCase(
            "GridSample",
            [random(2, channels, 5, 9), random(2, 5, 7, 2, low=-4, high=4)],
            {"mode": mode, "padding_mode": padding},
            atol=2e-5,
        )
        for channels in (1, 21)
        for mode in ("nearest", "linear", "cubic")
        for padding in ("zeros", "border", "reflection")
    ),
    # 2**23 + 2 pixels from the first, which is a whole number of periods and a half.
    Case(
        "GridSample",
        [[[[1.0, 2, 3]]], [[[2.0**23 + 1], [-1.0]]]],
        {"padding_mode": "reflection", "align_corners": 1},
        expected=[[[[3.0, 1]]]],
    ),
    Case("GridSample", [[[[np.inf, 2]]], [[[1.0], [-7.0]]]], {"align_corners": 1}, expected=[[[[2.0, 0]]]]),
    # The reference moves a point onto the border first. Here it lies at -0.5 and reads [0, 0, 0, 32].
    Case(
        "GridSample",
        [[[[0.0, 32, 0]]], [[[-1.5]]]],
        {"mode": "cubic", "padding_mode": "border", "align_corners": 1},
        expected=[[[[-3.0]]]],
    ),
    Case("GridSample", [random(1, 19, 3, 4, 2), random(1, 2, 2, 2, 3)]),
    Case("GridSample", [IMAGE, random(2, 2, 2, 2)], {"mode": "bicubic"}, opset=16, atol=1e-5),
    Case("GridSample", [[[[1.0, 2]]], [[[np.nan], [np.inf], [-1e30]]]], expected=[[[[0.0, 0, 0]]]]),
    Case("GridSample", [[[["a", "b"]]], [[[0.5], [3.0]]]], {"mode": "nearest"}, expected=[[[["b", ""]]]]),
    Case("GridSample", [IMAGE, random(2, 2, 2, 3)], error="cannot sample"),
)

test_affine_grid = table(
    (
        Case("AffineGrid", [random(2, len(size), len(size) + 1), [2, 3, *size]], {"align_corners": align})
        for size in ([4, 5], [2, 3, 4])
        for align in (0, 1)
    ),
    OrtCase("AffineGrid", [random(2, 2, 3), [2, 1, 1, 3]], {"align_corners": 1}),
    Case("AffineGrid", [random(1, 2, 3), [2, 1, 2, 2]], error=r"theta must have the shape \[2,2,3\]"),
)

test_roi_pooling = table(
    (
        Case(
            "RoiAlign",
            [IMAGE, BOXES, [0, 1, 1, 0]],
            {
                "mode": mode,
                "sampling_ratio": ratio,
                "coordinate_transformation_mode": transform,
                "output_height": 2,
                "output_width": 3,
                "spatial_scale": 0.875,
            },
            atol=1e-5,
        )
        for mode in ("avg", "max")
        for ratio in (0, 2)
        for transform in ("half_pixel", "output_half_pixel")
    ),
    Case("RoiAlign", [ramp(1, 1, 1, 4), [[0.0, 0, 2, 1]], [0]], opset=10, expected=[[[[[1.0]]]]]),
    Case(
        "RoiAlign", [IMAGE, [[-1e30, -1e30, 1e30, np.nan]], [0]], expected=np.zeros((1, 3, 1, 1), np.float32)
    ),
    OrtCase(  # a sample on the image's edge
        "RoiAlign",
        [random(1, 3, 4, 3), [[5, -1.5, 6.5, -2.5]], [0]],
        {"output_height": 3, "sampling_ratio": 3, "spatial_scale": 0.3},
        opset=18,
    ),
    Case("RoiAlign", [IMAGE, BOXES[:1], [2]], error=r"batch index 2 .*\[0, 1\]"),
    Case(
        "MaxRoiPool",
        [ramp(2, 1, 4, 4), [[1.0, 0, 0, 4, 6], [0, 6, 6, 12, 12]]],
        {"pooled_shape": [2, 2], "spatial_scale": 0.5},
        expected=[[[[[21.0, 22], [29, 30]]], [[[15, 0], [0, 0]]]]],
    ),
    Case("MaxRoiPool", [IMAGE, [[-1.0, 0, 0, 1, 1]]], {"pooled_shape": [1, 1]}, error="batch index -1"),
)

CANDIDATES = [random(2, 40, 4, low=0, high=9), random(2, 3, 40).round(1)]

test_non_max_suppression = table(
    (
        Case("NonMaxSuppression", CANDIDATES + limits, {"center_point_box": centred})
        for limits in ([], [[5], [0.3]], [99, 0.1, 0.25], [[3], None, [2.0]])
        for centred in (0, 1)
    ),
    Case("NonMaxSuppression", [ramp(1, 2, 4), [[[np.nan, 0]]], 2], expected=[[[0, 0, 1], [0, 0, 0]]]),
    Case("NonMaxSuppression", [*CANDIDATES, 1, 1.5], error="iou_threshold is 1.5"),
    Case("NonMaxSuppression", [ramp(1, 2, 4), ramp(1, 1, 3)], error="must be shaped"),
)

test_unfolding = table(
    Case("Col2Im", [random(2, 12, 12), [4, 6], [2, 3]]),
    Case(
        "Col2Im",
        [random(1, 8, 12), [5, 6], [2, 2]],
        {"strides": [2, 1], "dilations": [1, 3], "pads": [1, 0, 0, 1]},
    ),
    (
        OrtCase(
            "Col2Im", [random(2, 18, blocks), [9, 23], [3, 3]], {"strides": strides, "pads": [1, 0, 0, 1]}
        )
        for strides, blocks in [([1, 1], 176), ([1, 2], 88), ([3, 3], 24), ([4, 5], 10)]
    ),
    (Case("Col2Im", [random(1, 4, 15, dtype=t), [4, 6], [2, 2]]) for t in (np.float64, np.int16, np.int32)),
    Case("Col2Im", [random(1, 4, 12), [3, 3, 3], [1, 2, 2]]),
    OrtCase("Col2Im", [random(1, 4, 9), [4, 5], [2, 2]], {"pads": [-1, 1, 1, -2]}),
    Case("Col2Im", [random(1, 4, 5), [3, 3], [2, 2]], error="has 4 blocks"),
    Case("MaxUnpool", [[[[1.0, 2], [3, 4]]], [[[1, 2], [4, 7]]]], {"kernel_shape": [2], "strides": [2]}),
    Case("MaxUnpool", [[[[1.0, 2]]], [[[0, 4]]], [1, 1, 5]], {"kernel_shape": [2], "strides": [2]}),
    Case("MaxUnpool", [[[[1.0]]], [[[2]]]], {"kernel_shape": [2]}, error="index 2"),
)

test_deform_conv = table(
    Case(
        "DeformConv", [random(1, 2, 4, 4), random(3, 2, 2, 2), random(1, 8, 3, 3, low=-2, high=2)], atol=1e-5
    ),
    Case(
        "DeformConv",
        [random(2, 4, 4, 5), random(2, 2, 2, 2), random(2, 16, 2, 4), random(2), random(2, 8, 2, 4)],
        {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]},
        atol=1e-5,
    ),
    Case("DeformConv", [[[[2.0, 4]]], [[[3.0]]], [[[0.5, 0.75]]]], expected=[[[[9.0, 3]]]]),
    Case(
        "DeformConv", [random(1, 1, 3, 3), random(1, 1, 2, 2), random(1, 4, 2, 2)], error="offsets must have"
    ),
)
