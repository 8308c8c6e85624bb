"""Reductions, normalisations, scans, ordering and losses."""

from collections.abc import Iterator
from itertools import product

from bench.operators.case import FLOATS, IMAGE, MATRIX, TOKENS, Case, f32, fed, fixed, weights

TYPES = ["f32", "f64", "f16", "i64", "i32", "i8", "u8"]
AXES = [(MATRIX, [1]), (MATRIX, [0]), (MATRIX, [0, 1]), ((65536, 4), [1])]
MORE_AXES = [(IMAGE, [1]), (IMAGE, [2, 3]), (IMAGE, [0, 2]), ((65536, 4), [0]), ((3, 65536), [0])]
LINES = [(MATRIX, 1), (MATRIX, 0), ((65536, 4), 1), ((1, 21, 96, 96), 1)]


def _reductions() -> Iterator[Case]:
    for op in "Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp":
        for t in [*TYPES, "bool"] if op in ("Max", "Min") else TYPES:
            near_one = (0.9999, 1.0001) if t in FLOATS else (1, 2)
            bounds = (
                near_one
                if op == "Prod"
                else (0.01, 0.2)
                if t in FLOATS
                else (0, 2)
                if t == "bool"
                else (1, 5)
            )
            for shape, axes in AXES + MORE_AXES * (t == "f32"):
                if "Log" not in op or t in FLOATS:
                    yield Case(f"Reduce{op}", [fed(t, shape, *bounds), axes])
    for op, t, (shape, axis) in product(("ArgMax", "ArgMin"), TYPES, LINES):
        yield Case(op, [fed(t, shape)], {"axis": axis})
    for t, (shape, axis) in product(TYPES, LINES):
        yield Case("CumSum", [fed(t, shape, 0, 2), axis])
        yield Case("CumProd", [fed(t, shape, *((0.99, 1.01) if t in FLOATS else (1, 2))), axis])
    yield Case("CumSum", [f32(*MATRIX), 1], {"reverse": 1, "exclusive": 1})


def _normalisations() -> Iterator[Case]:
    for op, t, (shape, axis) in product(
        ("Softmax", "LogSoftmax", "Hardmax", "LpNormalization"), FLOATS, LINES
    ):
        yield Case(op, [fed(t, shape)], {"axis": axis})
    for t in FLOATS:
        for shape in TOKENS, (16384, 16):
            x, scale = fed(t, shape), weights(shape[-1], kind=t)
            yield Case("LayerNormalization", [x, scale, scale])
            yield Case("RMSNormalization", [x, scale])
            yield Case("SimplifiedLayerNormalization", [x, scale])
        x, scale = fed(t, TOKENS), weights(384, kind=t)
        yield Case("com.microsoft::SkipLayerNormalization", [x, x, scale, scale])
        yield Case("com.microsoft::SkipSimplifiedLayerNormalization", [x, x, scale])
        channels = fixed(fed(t, (64,), 0.5, 2))
        yield from (Case("BatchNormalization", [fed(t, s), *[channels] * 4]) for s in (IMAGE, (4096, 64)))
        yield Case("InstanceNormalization", [fed(t, IMAGE), channels, channels])
        yield Case("GroupNormalization", [fed(t, IMAGE), channels, channels], {"num_groups": 8})
    yield Case("MeanVarianceNormalization", [f32(*IMAGE)])
    yield Case("LRN", [f32(*IMAGE)], {"size": 5})
    for op in "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss":
        yield Case(op, [f32(*MATRIX), fed("i64", (256,), 0, 1024)])
        yield Case(op, [f32(1, 21, 96, 96), fed("i64", (1, 96, 96), 0, 21)])


def _ordering() -> Iterator[Case]:
    tops = [(MATRIX, 1, 1), (MATRIX, 1, 10), (MATRIX, 0, 5), ((1, 100000), 1, 300), ((16, 1024), 1, 1024)]
    for t, (shape, axis, k) in product(("f32", "f64", "i64", "i32"), [*tops, ((8192, 8), 1, 2)]):
        yield Case("TopK", [fed(t, shape, -1e6, 1e6), [k]], {"axis": axis}, outputs=2)
    for t, ordered in product(("f32", "i64", "i8", "string"), (0, 1)):
        yield Case("Unique", [fed(t, (8192,))], {"sorted": ordered}, outputs=4)
    yield Case("Unique", [fed("i64", (2048, 2), 0, 30)], {"axis": 0}, outputs=4)


def cases() -> Iterator[Case]:
    for part in _reductions, _normalisations, _ordering:
        yield from part()
