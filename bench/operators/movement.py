"""Operators that move elements: shapes, slices, gathers and scatters."""

from collections.abc import Iterator
from itertools import product

from bench.operators.case import IMAGE, MATRIX, PHOTO, SIZES, TOKENS, Case, Input, f32, fed, literal

TRANSPOSES = [
    (MATRIX, [1, 0]), (IMAGE, [0, 2, 3, 1]), (IMAGE, [0, 1, 3, 2]), (PHOTO, [0, 2, 3, 1]),
    ((256, 256, 3), [2, 0, 1]), ((4, 128, 6, 64), [0, 2, 1, 3]), ((4, 128, 6, 64), [0, 2, 3, 1]),
    ((8, 7, 8, 7, 96), [0, 2, 1, 3, 4]), ((4096, 4, 4), [0, 2, 1]),
]  # fmt: skip
PAIRS = (65536, 2)


def _indices(shape: tuple[int, ...], count: int) -> Input:
    return fed("i64", shape, 0, count)


def _rows(count: int, of: int) -> Input:
    """Distinct, as a column."""
    return Input(f"i64[{count},1]", lambda rng: rng.permutation(of)[:count, None])


def _shapes(t: str) -> Iterator[Case]:
    matrix, image = fed(t, MATRIX), fed(t, IMAGE)
    yield from (Case("Transpose", [fed(t, shape)], {"perm": perm}) for shape, perm in TRANSPOSES)
    for shape, axis in (MATRIX, 0), (MATRIX, 1), (IMAGE, 1), ((65536, 1), 1), (PAIRS, 1):
        yield Case("Concat", [fed(t, shape)] * 3, {"axis": axis})
    for shape, axis in (MATRIX, 0), (MATRIX, 1), ((65536, 4), 1), (PAIRS, 1):
        yield Case("Split", [fed(t, shape)], {"axis": axis, "num_outputs": 2}, outputs=2)
    for start, end, axis, step in (8, 900, 1, 1), (0, 1024, 1, 2), (-1, -1025, 1, -1), (0, 256, 0, 2):
        yield Case("Slice", [matrix, [start], [end], [axis], [step]])
    yield Case("Slice", [fed(t, (32768, 6)), [0], [4], [1]])
    yield Case("Slice", [fed(t, (256, 256, 3)), [-1], [-4], [2], [-1]])
    yield from (Case("Expand", [fed(t, shape), list(MATRIX)]) for shape in ((256, 1), (1, 1024), ()))
    yield Case("Expand", [fed(t, (65536, 1)), [65536, 3]])
    yield from (Case("Tile", [fed(t, (256, 64)), repeats]) for repeats in ([16, 1], [1, 16], [4, 4]))
    yield Case("Tile", [fed(t, PAIRS), [1, 2]])
    for mode in "constant", "reflect", "edge", "wrap":
        yield Case("Pad", [image, [0, 0, 2, 2] * 2], {"mode": mode})
    yield Case("Pad", [fed(t, (256, 256, 3)), [0, 0, 0, 0, 0, 1]])
    yield from (Case("DepthToSpace", [image], {"blocksize": 2, "mode": mode}) for mode in ("DCR", "CRD"))
    yield Case("SpaceToDepth", [image], {"blocksize": 2})
    yield Case("CenterCropPad", [fed(t, (300, 300, 3)), [224, 224]], {"axes": [0, 1]})
    yield Case("Trilu", [fed(t, (512, 512))])
    yield Case("EyeLike", [fed(t, (512, 512))])
    yield Case("ReverseSequence", [fed(t, (128, 8, 256)), fed("i64", (8,), 64, 129)])


def _indexing(t: str) -> Iterator[Case]:
    matrix = fed(t, MATRIX)
    gathers = [((8192, 128), (2048,), 0), (MATRIX, (512,), 1), ((65536,), (65536,), 0), ((65536, 4), (), 1)]
    for shape, taken, axis in [*gathers, ((65536, 4), (2,), 1), ((65536, 3), (32768,), 0)]:
        yield Case("Gather", [fed(t, shape), _indices(taken, shape[axis])], {"axis": axis})
    for axis in 0, 1:
        picks, updates = _indices((64, 1024) if axis == 0 else (256, 256), MATRIX[axis]), (256, 256)
        yield Case("GatherElements", [matrix, picks], {"axis": axis})
        values = fed(t, (64, 1024) if axis == 0 else updates)
        for reduction in ("none", "add", "max") if t != "f16" else ("none",):
            yield Case("ScatterElements", [matrix, picks, values], {"axis": axis, "reduction": reduction})
        yield Case("Compress", [matrix, fed("bool", (MATRIX[axis],))], {"axis": axis})
    yield Case("Compress", [fed(t, (65536,)), fed("bool", (65536,))])
    yield from (Case("GatherND", [matrix, _indices(shape, 256)]) for shape in ((256, 1), (32768, 2)))
    yield Case("ScatterND", [matrix, _rows(128, 256), fed(t, (128, 1024))])
    yield Case("ScatterND", [fed(t, (65536,)), _rows(16384, 65536), fed(t, (16384,))])
    if t != "f16":
        edges = [fed(t, (2048, 64)), _indices((8192, 1), 2048), fed(t, (8192, 64))]
        yield Case("ScatterND", edges, {"reduction": "add"})
    yield Case("OneHot", [_indices((4096,), 64), 64, literal([0, 1], t)])
    yield Case("OneHot", [_indices((1, 96, 96), 21), 21, literal([0, 1], t)], {"axis": 1})
    yield Case("TensorScatter", [fed(t, (2, 8, 256, 64)), fed(t, (2, 8, 16, 64)), _indices((2,), 200)])


def cases() -> Iterator[Case]:
    for part, t in product((_shapes, _indexing), SIZES):
        yield from part(t)
    for t, shape in product(("bool", "f32", "i64", "u8"), ((65536,), (256, 256))):
        yield Case("NonZero", [fed(t, shape, 0, 2)])
    yield Case("NonZero", [Input("bool[256,1024]", lambda rng: rng.random(MATRIX) < 0.01)], note="sparse")
    yield Case("Scatter", [f32(*MATRIX), _indices((64, 1024), 256), f32(64, 1024)], opset=10)
    yield Case("ConstantOfShape", [fed("i64", (2,), 512, 513)])
    yield from (Case(op, [f32(*TOKENS)]) for op in ("Identity", "Flatten", "Shape", "Size"))
    yield Case("Reshape", [f32(*TOKENS), [-1, 64]])
    yield from (Case(op, [f32(*IMAGE), [0]]) for op in ("Squeeze", "Unsqueeze"))
