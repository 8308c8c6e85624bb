"""Convolutions, pools, resizing, sampling and boxes."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from bench.operators.case import IMAGE, PHOTO, Case, Input, f32, fed, literal, weights

MAP = (1, 32, 28, 28)
MASK = (1, 1, 256, 256)
CONVOLUTIONS: list[tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = [
    (MAP, (32, 32, 3, 3), {"pads": [1] * 4}),
    (MAP, (32, 32, 3, 3), {"pads": [12] * 4, "dilations": [12, 12]}),
    (MAP, (32, 4, 3, 3), {"group": 8}),
    (IMAGE, (64, 64, 1, 1), {}),
    (IMAGE, (64, 1, 3, 3), {"group": 64, "pads": [1] * 4}),
    (IMAGE, (1, 64, 3, 3), {}),
    (PHOTO, (16, 3, 3, 3), {"strides": [2, 2]}),
    (PHOTO, (3, 1, 5, 5), {"group": 3}),
    (PHOTO, (64, 3, 16, 16), {"strides": [16, 16]}),
    (MASK, (1, 1, 3, 3), {}),
    ((1, 64, 1000), (64, 64, 3), {}),
    ((1, 1, 16000), (32, 1, 10), {"strides": [5]}),
    ((1, 8, 8, 16, 16), (16, 8, 3, 3, 3), {}),
]
WINDOWS = [
    (IMAGE, 2, 2, 0), (IMAGE, 3, 2, 1), (IMAGE, 3, 1, 1), (MAP, 13, 1, 6), (MASK, 7, 1, 3), (MASK, 2, 2, 0),
    (PHOTO, 2, 2, 0), ((1, 64, 4000), 4, 4, 0), ((1, 1, 65536), 5, 1, 2), ((1, 16, 16, 28, 28), 2, 2, 0),
]  # fmt: skip


def _boxes(*shape: int, extent: float) -> Input:
    def make(rng: np.random.Generator) -> np.ndarray:
        corner, size = rng.uniform(0, 0.7 * extent, (*shape, 2)), rng.uniform(0.05, 0.3, (*shape, 2))
        return np.concatenate([corner, corner + size * extent], -1).astype(np.float32)

    return Input(f"boxes{list(shape)}".replace(" ", ""), make)


def _convolutions() -> Iterator[Case]:
    for shape, filters, attributes in CONVOLUTIONS:
        yield from (Case("Conv", [f32(*shape), w], attributes) for w in (weights(*filters), f32(*filters)))
        x, w, zero = fed("u8", shape, 0, 60), weights(*filters, kind="i8"), literal(3, "u8")
        yield Case("ConvInteger", [x, w, zero], attributes)
        yield Case("QLinearConv", [x, 0.02, zero, w, 0.02, literal(0, "i8"), 0.5, zero], attributes, steps=1)
    yield Case("Conv", [fed("f16", MAP), weights(32, 32, 3, 3, kind="f16")])
    for filters, stride, group in ((32, 32, 2, 2), 2, 1), ((32, 16, 4, 4), 2, 1), ((32, 1, 4, 4), 2, 32):
        yield Case("ConvTranspose", [f32(*MAP), weights(*filters)], {"strides": [stride] * 2, "group": group})
    yield Case("ConvTranspose", [f32(1, 64, 200), weights(64, 32, 16)], {"strides": [8]})
    yield Case("ConvTranspose", [f32(1, 66, 200), weights(66, 1, 64)], {"strides": [16]})
    yield Case("DeformConv", [f32(*MAP), weights(32, 32, 3, 3), f32(1, 18, 26, 26)])
    yield Case("Col2Im", [f32(1, 144, 900), [32, 32], [3, 3]])
    yield Case("Col2Im", [f32(1, 768, 196), [224, 224], [16, 16]], {"strides": [16, 16]})


def _pools() -> Iterator[Case]:
    for shape, size, stride, pad in WINDOWS:
        rank = len(shape) - 2
        window = {"kernel_shape": [size] * rank, "strides": [stride] * rank, "pads": [pad] * 2 * rank}
        yield from (Case(op, [f32(*shape)], window) for op in ("MaxPool", "AveragePool", "LpPool"))
        yield from (Case("MaxPool", [fed(t, shape)], window) for t in ("u8", "f64"))
        yield Case("MaxPool", [f32(*shape)], window, outputs=2, note="with indices")
    for op, shape in product(("Average", "Max", "Lp"), (IMAGE, (1, 2048, 7, 7), PHOTO)):
        yield Case(f"Global{op}Pool", [f32(*shape)])
    places = Input("i64[1,32,28,28]", lambda _: 4 * np.arange(np.prod(MAP)).reshape(MAP))
    yield Case("MaxUnpool", [f32(*MAP), places], {"kernel_shape": [2, 2], "strides": [2, 2]})


def _sampling() -> Iterator[Case]:
    scalings = [(MAP, [1, 1, 2, 2]), (PHOTO, [1, 1, 0.6, 0.6]), (MASK, [1, 1, 1.5, 1.5])]
    for mode, (shape, scales) in product(("nearest", "linear", "cubic"), scalings):
        for t in ("f32",) if mode == "cubic" else ("f32", "u8"):
            yield Case("Resize", [fed(t, shape), None, literal(scales, "f32")], {"mode": mode}, steps=1)
    for mode in "nearest", "linear":
        yield Case("Resize", [f32(1, 128, 128, 3), None, [1.0, 2, 2, 1]], {"mode": mode})
        yield Case("Resize", [f32(1, 8, 8, 16, 16), None, [1.0, 1, 2, 2, 2]], {"mode": mode})
        yield Case("Resize", [f32(1, 64, 500), None, [1.0, 1, 4]], {"mode": mode})
        yield Case("Upsample", [f32(*MAP), [1.0, 1, 2, 2]], {"mode": mode}, opset=9)
    for mode, t in product(("linear", "cubic"), ("f32", "u8")):
        inputs = [fed(t, PHOTO), None, [1, 1, 0.4, 0.4]]
        yield Case("Resize", inputs, {"mode": mode, "antialias": 1}, steps=1)
    grids = [(MAP, (1, 28, 28, 2)), (PHOTO, (1, 128, 128, 2)), ((256, 1, 32, 32), (256, 9, 9, 2))]
    for (shape, grid), mode, padding in product(grids, ("linear", "nearest", "cubic"), ("zeros", "border")):
        inputs = [f32(*shape), fed("f32", grid, -1.1, 1.1)]
        yield Case("GridSample", inputs, {"mode": mode, "padding_mode": padding})
    yield Case("GridSample", [f32(1, 4, 16, 16, 16), fed("f32", (1, 16, 16, 16, 3), -1, 1)])
    yield Case("AffineGrid", [f32(2, 2, 3), [2, 3, 128, 128]])
    yield Case("AffineGrid", [f32(1, 3, 4), [1, 1, 32, 32, 32]])


def _regions() -> Iterator[Case]:
    for mode in "avg", "max":
        attributes = {"mode": mode, "output_height": 7, "output_width": 7, "sampling_ratio": 2}
        yield Case("RoiAlign", [f32(*IMAGE), _boxes(32, extent=56), fed("i64", (32,), 0, 1)], attributes)
    boxes = _boxes(32, extent=56)
    numbered = Input("boxes[32]", lambda rng: np.pad(boxes.make(rng), [(0, 0), (1, 0)]))
    yield Case("MaxRoiPool", [f32(*IMAGE), numbered], {"pooled_shape": [7, 7]})
    for count, classes, least in (2000, 1, 0.0), (2000, 20, 0.95), (8400, 80, 0.999):
        scores = fed("f32", (1, classes, count), 0, 1)
        yield Case("NonMaxSuppression", [_boxes(1, count, extent=640), scores, [100], [0.5], [least]])


def cases() -> Iterator[Case]:
    for part in _convolutions, _pools, _sampling, _regions:
        yield from part()
