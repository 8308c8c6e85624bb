import numpy as np

from support import Case, ramp, random, table
from support.oracles import OrtCase

IMAGE = random(2, 3, 5, 7)
TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
CROP = "tf_crop_and_resize"


def resize(
    x=IMAGE, *, roi=None, scales=None, sizes=None, transform="half_pixel", expected=None, error=None, **more
):
    inputs = [x, roi, None if scales is None else np.float32(scales), sizes]
    while inputs[-1] is None:
        inputs.pop()
    return Case(
        "Resize",
        inputs,
        {"coordinate_transformation_mode": transform, **more},
        expected=expected,
        error=error,
    )


test_nearest = table(
    (
        resize(scales=scales, transform=transform, nearest_mode=rounding)
        for scales in ([1, 1, 2, 4], [1, 1, 0.5, 1.25])
        for transform in TRANSFORMS
        for rounding in ROUNDINGS
    ),
    (resize(random(1, channels, 20, 37), scales=[1, 1, 2, 2]) for channels in (1, 24, 64)),
    resize(random(1, 2, 3, 37), scales=[1, 1, 3, 3]),
    resize(ramp(2, 3, dtype=np.uint8), sizes=[3, 1]),
    resize(["a", "b"], scales=[1.5], expected=[["a", "a", "b"]]),
    resize(ramp(4), scales=[0.5], transform="tf_half_pixel_for_nn", expected=[[1.0, 3]]),
    # The nearest floats are below 0.7 and above 0.6.
    resize(
        ramp(10),
        scales=[0.7],
        transform="asymmetric",
        nearest_mode="floor",
        expected=[[0.0, 1, 2, 4, 5, 7, 8]],
    ),
    resize(ramp(7), scales=[0.6], transform="asymmetric", nearest_mode="floor", expected=[[0.0, 1, 3, 5]]),
)

test_interpolated = table(
    (
        resize(mode=mode, transform=transform, **target)
        for mode in ("linear", "cubic")
        for transform in TRANSFORMS
        for target in ({"scales": [1, 1, 1.75, 0.625]}, {"sizes": [2, 3, 1, 16]})
    ),
    (
        resize(
            random(1, 2, 17, 9), sizes=[1, 2, 4, 12], mode=mode, antialias=antialias, exclude_outside=exclude
        )
        for mode in ("linear", "cubic")
        for antialias, exclude in ((1, 0), (0, 1), (1, 1))
    ),
    resize(random(1, 35, 30, 33), scales=[1, 1, 2, 2], mode="linear"),
    resize(scales=[1.5, 2, 1, 1.125], mode="cubic", cubic_coeff_a=-0.5),
    (resize(IMAGE.astype(dtype), scales=[1, 1, 2, 2], mode="linear") for dtype in (np.float16, np.float64)),
    (
        resize(np.array([0, 127, 127, 0, 0], t), sizes=[11], mode="cubic")
        for t in (np.uint8, np.int8, np.int32)
    ),
    resize(np.complex64([0, 2 + 4j]), sizes=[3], mode="linear", expected=np.complex64([0, 1 + 2j, 2 + 4j])),
)

test_geometry = table(
    (
        resize(sizes=[4, 9], axes=[-1, 2], mode="linear", keep_aspect_ratio_policy=policy)
        for policy in ("stretch", "not_larger", "not_smaller")
    ),
    (
        resize(roi=roi, sizes=sizes, axes=[2, 3], mode=mode, transform=CROP, extrapolation_value=9.0)
        for mode in ("nearest", "linear")
        for roi, sizes in (([-0.4, 0.9, 1.2, 0.1], [6, 4]), ([0.25, 0.0, 0.875, 2.0], [1, 7]))
    ),
    resize(scales=[1, 1, 1, 1], mode="linear"),
    resize(scales=[1, 1, 0.1, 1], expected=ramp(2, 3, 0, 7)),
    Case("Resize", [IMAGE, ramp(0), ramp(0), [2, 3, 10, 7]], opset=11, expected=IMAGE.repeat(2, 2)),
    resize(scales=[1, 2], error="each of 4 axes"),
    resize(scales=[1, 1, 0, 1], error="positive"),
    resize(scales=[1, 1, 2, 2], sizes=[2, 3, 4, 4], error="not both"),
    resize(ramp(0), sizes=[2], error="cannot grow"),
    resize(scales=[1, 1, 2, 2], mode="area", error="nearest linear cubic"),
)

test_early_versions = table(
    Case("Resize", [ramp(3), [2.0]], {"mode": "linear"}, opset=10, expected=[[0, 0.5, 1, 1.5, 2, 2]]),
    Case("Resize", [ramp(4), [0.6]], opset=10, expected=[[0.0, 2]]),
    Case("Upsample", [IMAGE, [1.0, 1, 2, 3]], opset=9),
    Case("Upsample", [ramp(2)], {"scales": [2.5]}, opset=7, expected=[[0.0, 0, 0, 1, 1]]),
)


def resize_integers(shape, sizes, dtype, **attributes):
    """Few distinct values make flat patches, where truncation shows the last bit of the arithmetic."""
    x = (random(*shape, dtype=np.uint8, low=0, high=3) * 41 + 20).astype(dtype)
    return OrtCase("Resize", [x, None, None, sizes], attributes)


test_integers_are_onnxruntime_s = table(
    OrtCase("Resize", [random(1, 5, 3, 2, dtype=np.uint8), None, [1, 2, 1.1, 1]], {"mode": "cubic"}),
    (
        resize_integers(shape, sizes, dtype, mode="linear")
        for shape, sizes in [
            ([2, 3, 7, 9], [2, 3, 23, 19]),
            ([2, 7, 9, 3], [2, 23, 5, 3]),
            ([1, 2, 3, 7, 5], [1, 2, 7, 3, 11]),
        ]
        for dtype in (np.uint8, np.int8, np.int32)
    ),
    (
        resize_integers([1, 3, 20, 9], [1, 3, 6, 15], dtype, mode=mode, antialias=1)
        for mode in ("linear", "cubic")
        for dtype in (np.uint8, np.int32)
    ),
    resize(np.int64([0, 3]), sizes=[3], mode="linear", expected=[[0, 1, 3]]),
)

test_ties_fall_as_in_onnxruntime = table(
    (
        OrtCase(
            "Resize",
            [ramp(14, 26, 22), None, None, [46, 64, 26]],
            {"coordinate_transformation_mode": transform, "nearest_mode": rounding},
        )
        for transform in ("half_pixel", "asymmetric")
        for rounding in ROUNDINGS
    ),
    resize(ramp(3, 4), scales=[1.2, 1.2], mode="linear", expected=ramp(3, 4)),
)
