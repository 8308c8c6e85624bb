"""Resizing, sampling between pixels, and regions of interest."""

import numpy as np

from differential.generators import generates

TRANSFORMS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]


def resized_axes(d, mode):
    """A rank, and axes that ORT can resize at it."""
    if mode == "nearest":
        rank = d.randint(1, 5)
        return rank, sorted(d.sample(range(rank), d.randint(1, min(rank, 3))))
    planar = [(2, [0, 1]), (4, [2, 3]), (4, [2, 3]), (4, [1, 2]), (4, [3])]
    return d.choice(planar + [(3, [0, 1, 2]), (3, [2]), (5, [2, 3, 4])] * (mode == "linear"))


@generates("Resize", "Upsample")
def resize(d):
    is_old = not d.has("sizes")
    mode = d.pick("nearest", "linear", "linear" if is_old else "cubic")
    rank, axes = resized_axes(d, mode)
    shape = [d.pick(1, 2, 3, 4, 5, 7, 10) if axis in axes else min(d.size(), 3) for axis in range(rank)]
    x = d.tensor("X", shape, -4, 4) if d.dtype("X").kind == "f" else d.tensor("X", shape, -300, 300)
    listed = d.sample(axes, len(axes)) if d.has("axes") and d.chance(0.4) else range(rank)
    factors = [1, 1.1, 1.5, 2, 2, 2.5, 3, 7 / 3] + [0.3, 0.5, 0.6, 0.7, 1 / 3] * (d.op == "Resize")
    scales = np.array([d.choice(factors) if axis in axes else 1 for axis in listed], np.float32)
    if is_old:
        return d.case([x, scales], mode=mode, scales=scales.tolist())

    extra = "half_pixel_symmetric" if d.version >= 19 else "tf_half_pixel_for_nn"
    transform = d.pick(*TRANSFORMS, extra)
    ends = [(d.pick(0, 0.2, 0.5, -0.25), d.pick(1, 0.75, 0.4, 1.5)) if a in axes else (0, 1) for a in listed]
    omitted = np.zeros(0, np.float32) if d.version < 13 or d.chance(0.1) else None
    roi = np.array(ends, np.float32).T.ravel() if transform == "tf_crop_and_resize" else omitted
    sizes = np.array([d.randint(1, 12) if axis in axes else shape[axis] for axis in listed], np.int64)
    antialias = int(d.has("antialias") and mode != "nearest" and d.chance(0.4))
    policies = ["stretch"] + ["not_larger", "not_smaller"] * isinstance(listed, list)
    by_scales = d.chance()
    # ORT rounds these weights to float. Beyond the last pixel, those left inside sum to almost nothing.
    settings = {"atol": 1e-5} if mode == "cubic" or antialias else {}
    if mode == "cubic" and transform == "tf_half_pixel_for_nn":
        settings = {"atol": 1e-4}
    return d.case(
        [x, roi, scales] if by_scales else [x, roi, omitted, sizes],
        settings=settings,
        mode=mode,
        coordinate_transformation_mode=transform,
        nearest_mode=d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        cubic_coeff_a=d.pick(-0.75, -0.5),
        exclude_outside=d.flag() if mode == "cubic" or antialias else 0,
        extrapolation_value=d.pick(0.0, 10.0, 2.75),
        antialias=antialias,
        axes=[axis - rank * d.chance(0.2) for axis in listed] if isinstance(listed, list) else None,
        keep_aspect_ratio_policy="stretch" if by_scales else d.choice(policies),
    )


@generates("GridSample com.microsoft::GridSample")
def grid_sample(d):
    rank = 3 if d.version >= 20 and d.chance(0.3) else 2
    modes = ["linear", "nearest", "cubic"] if d.version >= 20 else ["bilinear", "nearest", "bicubic"]
    x = d.tensor("X", [min(d.size(), 2), d.size(), *(min(d.size(), 9) for _ in range(rank))])
    reach = d.pick(1, 1.5, 5)
    grid = d.tensor(
        d.schema.inputs[1].name, [len(x), *(min(d.size(), 4) for _ in range(rank)), rank], -reach, reach
    )
    return d.case(
        [x, grid.astype(x.dtype)],
        settings={"atol": 1e-4},  # ORT rounds coordinates and cubic weights to float
        mode=d.choice(modes[: 5 - rank]),
        padding_mode=d.pick("zeros", "border", "reflection"),
        align_corners=d.flag(),
    )


@generates("AffineGrid")
def affine_grid(d):
    rank = d.pick(2, 3)
    size = d.shape(rank + 2)
    theta = d.tensor("theta", [size[0], rank, rank + 1])
    settings = {"atol": 0.03} if theta.dtype == np.float16 else {}  # ORT computes the places in float16
    return d.case([theta, np.array(size, np.int64)], settings=settings, align_corners=d.flag())


def regions(d, count):
    """Corners, which may lie outside the image or in the wrong order."""
    start = d.tensor("rois", [count, 2], -2, 6)
    return np.hstack([start, start + d.tensor("rois", [count, 2], -1 if d.chance(0.2) else 0, 8)])


def feature_maps(d):
    return d.tensor("X", [d.pick(1, 2), d.size(), d.randint(1, 8), d.randint(1, 8)])


@generates("RoiAlign")
def roi_align(d):
    x, rois = feature_maps(d), regions(d, min(d.size(), 4))
    return d.case(
        [x, rois, d.tensor("batch_indices", [len(rois)], 0, len(x) - 1)],
        mode=d.pick("avg", "avg", "max"),
        output_height=d.randint(1, 3),
        output_width=d.randint(1, 3),
        sampling_ratio=d.randint(0, 3),
        spatial_scale=d.pick(1.0, 0.5, 0.3),
        coordinate_transformation_mode=d.pick("half_pixel", "output_half_pixel"),
    )


@generates("MaxRoiPool")
def max_roi_pool(d):
    x, corners = feature_maps(d), regions(d, min(d.size(), 4))
    rois = np.hstack([d.tensor(np.int8, [len(corners), 1], 0, len(x) - 1), corners]).astype(x.dtype)
    shape = [d.pick(1, 2, 3, 7) for _ in range(2)]
    return d.case([x, rois], pooled_shape=shape, spatial_scale=d.pick(1.0, 0.5, 0.3))


@generates("NonMaxSuppression")
def non_max_suppression(d):
    batch, classes, count = min(d.size(), 2), min(d.size(), 3), d.pick(0, 1, 3, 6, 20)
    inputs = [
        d.tensor(np.float32, [batch, count, 4], d.pick(0, -1), 3),
        d.tensor(np.float32, [batch, classes, count], d.pick(0, -1), 1),
        np.array([d.pick(0, 1, 3, 100, 2**40, -1)], np.int64),
        np.array([d.pick(0, 0.25, 0.5, 1)], np.float32),
        np.array([d.pick(0, 0.5, -1)], np.float32),
    ]
    return d.case(inputs, center_point_box=d.flag())
