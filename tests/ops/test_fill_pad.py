"""Operators that repeat, surround or rearrange elements, or make them from nothing."""

import ml_dtypes
import numpy as np

from support import Case, ramp, table

I64 = np.iinfo(np.int64).max
SIZES = [np.uint8, np.float16, np.float32, np.int64, np.complex128, object]
MODES = ["constant", "reflect", "edge", "wrap"]

test_expand = table(
    (
        Case("Expand", [x, [2, 1, 9]], expected=np.broadcast_to(x, (2, 3, 9)))
        for x in (ramp(3, 1, dtype=dtype) for dtype in SIZES)
    ),
    Case("Expand", [ramp(2, 3), [1]]),
    Case("Expand", [ramp(1, 3), [0, 1]]),
    Case("Expand", [1.5, ramp(0, dtype=np.int64)]),
    Case("Expand", [ramp(3), [4]], error="do not broadcast"),
    Case("Expand", [ramp(1), [-1]], error="negative"),
)

test_constant_of_shape = table(
    Case("ConstantOfShape", [[2, 3]]),
    (
        Case("ConstantOfShape", [shape], {"value": np.array([1], dtype)})
        for dtype in (bool, np.int64, np.float64, ml_dtypes.bfloat16)
        for shape in ([2, 2], [70], [3, 0], ramp(0, dtype=np.int64))
    ),
    Case("ConstantOfShape", [[2, -3]], error="negative"),
    Case("ConstantOfShape", [[2]], {"value": ramp(2)}, error="one element"),
)

test_tile = table(
    (Case("Tile", [ramp(2, 3, dtype=dtype), [2, 3]]) for dtype in SIZES),
    Case("Tile", [ramp(2, 3, 4, 5), [1, 2, 3, 1]]),
    Case("Tile", [ramp(1, 3), [4, 1]]),
    Case("Tile", [ramp(2, 3), [0, 2]]),
    Case("Tile", [ramp(2, 3), [2]], error="must be 2 numbers"),
    Case("Tile", [ramp(0), [-1]], error="negative"),
)

test_pad = table(
    (Case("Pad", [ramp(2, 3, 4, 5), [0, 1, 2, 0, 1, 2, 3, 4]], {"mode": mode}) for mode in MODES),
    (Case("Pad", [ramp(5, 6), [-1, 2, 2, -2]], {"mode": mode}) for mode in MODES),
    (
        Case("Pad", [x, [7, 9, 1, 12]], {"mode": mode}, expected=np.pad(x, [(7, 1), (9, 12)], mode))
        for x in (ramp(1, 3), ramp(2, 4))
        for mode in MODES
    ),
    (Case("Pad", [ramp(2, 3, dtype=t), [1, 0, 0, 2], ramp(8, dtype=t)[7:].reshape(())]) for t in SIZES),
    Case("Pad", [ramp(1, 16, 70, 70), [0, 0, 1, 1, 0, 0, 1, 1]]),
    Case("Pad", [["a"], [1, 1]], expected=[["", "a", ""]]),
    Case("Pad", [ramp(2, 3, 4), [1, 2, 0, 1], [9.0], np.int32([-1, 0])]),
    Case("Pad", [ramp(2, 3)], {"pads": [1, 0, 0, 1], "value": 1.5}, opset=10),
    Case("Pad", [ramp(4, 4), [-1, 0, -1, -2]]),
    Case("Pad", [ramp(0, 2), [1, 0, 1, 0], 3.0]),
    (Case("Pad", [ramp(3), pads, 7.0], expected=[[7.0, 7]]) for pads in ([-5, 4], [4, -5])),
    Case("Pad", [ramp(3), [-2, -2]], error="negative"),
    Case("Pad", [ramp(0, 1), [0, -1, 0, 1]], {"mode": "edge"}, expected=[ramp(0, 1)]),
    Case("Pad", [ramp(0), [1, 0]], {"mode": "edge"}, error="keeps no elements"),
    Case("Pad", [ramp(3), [1]], error="two for each"),
    Case("Pad", [ramp(3), [I64, 1]], error="overflow|too|fit"),
    Case("Pad", [ramp(3), [1, 1]], {"mode": "mirror"}, error="constant reflect edge wrap"),
)

test_center_crop_pad = table(
    Case("CenterCropPad", [ramp(7, 4, 3), [4, 7, 3]]),
    Case("CenterCropPad", [ramp(2, 6, 5), np.int32([8, 3])], {"axes": [-1, 1]}),
    Case("CenterCropPad", [ramp(2, 6), [2]], expected=ramp(2, 6)[:, 2:4]),
    Case("CenterCropPad", [ramp(2, 6), [2, 2, 2]], error="a size for each of 2 axes"),
)

test_range = table(
    (
        Case("Range", [dtype(number) for number in numbers])
        for dtype in (np.int16, np.int32, np.int64, np.float16, np.float32, np.float64)
        for numbers in ((0, 5, 1), (10, -3, -4), (3, 3, 2), (3, 0, 1))
    ),
    Case("Range", [0.0, 1.0, 0.1]),
    Case("Range", [0, 100_000, 1]),
    Case("Range", [-I64, I64, I64], expected=[[-I64, 0]]),
    Case("Range", [0, 5, 0], error="must not be 0"),
    Case("Range", [0.0, np.float32("inf"), 1.0], error="too many"),
    Case("Range", [[0, 1], 5, 1], error="scalar"),
)

test_depth_and_space = table(
    (
        Case(op, [ramp(*shape)], {"blocksize": block, "mode": mode})
        for op, shape in (("DepthToSpace", (2, 36, 3, 5)), ("SpaceToDepth", (2, 3, 6, 12)))
        for block in (1, 2, 3)
        for mode in ("DCR", "CRD")
    ),
    Case("SpaceToDepth", [ramp(1, 1, 2, 4, dtype=np.uint8)], {"blocksize": 2}, opset=13),
    Case("DepthToSpace", [ramp(1, 6, 2, 2)], {"blocksize": 2}, error="multiple of 4"),
    Case("SpaceToDepth", [ramp(1, 1, 2, 2)], {"blocksize": 0}, error="positive"),
)

test_diagonals = table(
    (Case("Trilu", [ramp(2, 3, 4) + 1, k], {"upper": upper}) for k in (-5, -1, 0, 2, 5) for upper in (0, 1)),
    Case("Trilu", [ramp(2, 2), I64], {"upper": 0}, expected=ramp(2, 2)),
    Case("Trilu", [[["a", "b"], ["c", "d"]]], expected=[[["a", "b"], ["", "d"]]]),
    Case("Trilu", [ramp(3)], error="rank 2"),
    (Case("EyeLike", [ramp(3, 4)], {"k": k}) for k in (-4, -2, 0, 1, 4)),
    Case("EyeLike", [ramp(3, 2, dtype=np.int32)], {"dtype": 9}),
)
