"""Softmax and the normalisations."""

import numpy as np

from support import Case, ramp, random, table

X = random(2, 6, 5, 19, low=-3, high=3)
FLOATS = [np.float32, np.float64]


def standardized(x, axes, epsilon=1e-5):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + np.float32(epsilon))


def flat_softmax(x, axis):
    terms = np.exp(x)
    return terms / terms.sum(tuple(range(axis, x.ndim)), keepdims=True)


test_softmax = table(
    (
        Case(op, [X.astype(dtype)], {"axis": axis})
        for op in ["Softmax", "LogSoftmax", "Hardmax"]
        for dtype in FLOATS
        for axis in (0, 1, -1)
    ),
    (Case("Softmax", [random(*shape)], {"axis": 1}) for shape in [(3, 1), (2, 3000), (2, 16, 700), (0, 3)]),
    Case(
        "Softmax",
        [X.astype(np.float16)],
        expected=flat_softmax(X.astype(np.float16).astype(float), 3).astype(np.float16),
    ),
    Case("Softmax", [X], opset=11, expected=flat_softmax(X, 1)),
    Case("LogSoftmax", [X], {"axis": 2}, opset=7, expected=np.log(flat_softmax(X, 2))),
    Case("Hardmax", [[[[1.0, 3.0], [3.0, 2.0]]]], opset=11, expected=[[[[0.0, 1.0], [0.0, 0.0]]]]),
    Case("Softmax", [[[1e4, 1e4, -np.inf], [-np.inf] * 3]], expected=[[[0.5, 0.5, 0], [np.nan] * 3]]),
    Case("LogSoftmax", [[0.0, -1000.0]], expected=[[0.0, -1000.0]]),
    (
        Case("LogSoftmax", [x], expected=(x - np.log1p((count - 1) * np.exp(-40.0))).astype(x.dtype), atol=0)
        for count in (3, 50)
        for x in [np.array([0] + [-40] * (count - 1), dtype) for dtype in FLOATS]
    ),
    Case("Softmax", [X], {"axis": 4}, error="axis 4"),
)

test_layer_normalization = table(
    (
        Case(
            "LayerNormalization",
            [X, random(*X.shape[axis:]), random(*X.shape[axis:], seed=1)],
            {"axis": axis},
            outputs=3,
        )
        for axis in (0, 2, -1)
    ),
    (
        Case(
            "LayerNormalization",
            [x, scale],
            {"epsilon": 0.5},
            opset=opset,
            expected=(standardized(x, -1, 0.5) * scale).astype(x.dtype),
        )
        for x, shape, opset in [
            (X, (1,), 11),
            (X, (1, 1, 19), 17),
            (X, (6, 1, 19), 17),
            (X.astype(np.float64), (19,), 17),
            (X.astype(np.float16), (19,), 17),
        ]
        for scale in [random(*shape, dtype=x.dtype)]
    ),
    Case("LayerNormalization", [X, random(5, 1), random(19)], outputs=3),
    Case("LayerNormalization", [X, random(19)], outputs=["y", "", "inverse"]),
    Case("LayerNormalization", [[1e4 - 1, 1e4 + 1], [1.0, 1.0]], expected=[[-1.0, 1.0]]),
    Case(
        "LayerNormalization", [[0.0, 2.0], [[1.0, 3.0]]], {"epsilon": 0.0}, opset=15, expected=[[-1.0, 3.0]]
    ),
    Case("LayerNormalization", [X, random(18)], error="scale"),
    Case("LayerNormalization", [random(0, 5), random(0, 5), random(0)], expected=random(0, 5)),
    (
        Case(
            "LayerNormalization",
            [t([[0, 2], [0, 2]]), t([1, 2, 3, 4]), t([0, 0, 1, 1])],
            {"axis": 0, "epsilon": 0.0},
            opset=13,
            expected=t([[-1, 2], [-2, 5]]),
        )
        for t in (np.float32, np.float64)
    ),
    (
        Case("RMSNormalization", [X, random(*shape)], {"axis": axis})
        for shape, axis in [((19,), -1), ((19,), 2), ((6, 1, 1), 3)]
    ),
)


def channel_parameters(count, *shape, dtype=np.float32):
    return [random(*shape, dtype=dtype, low=0.5, high=2, seed=i) for i in range(count)]


def batch_normalized(x, scale, bias, mean, variance):
    return (x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias


test_batch_normalization = table(
    (
        Case("BatchNormalization", [x, *channel_parameters(4, 6)], {"epsilon": 0.1})
        for x in [X, X[:, :, 0, 0]]
    ),
    Case("BatchNormalization", [X, *channel_parameters(4, 6, dtype=np.float64)]),
    Case(
        "BatchNormalization",
        [X, *channel_parameters(4, 6)],
        {"training_mode": 1, "momentum": 0.75},
        outputs=3,
    ),
    (
        Case("BatchNormalization", [x, *given], attributes, opset=opset, expected=batch_normalized(x, *given))
        for x, given, attributes, opset in [
            (X, channel_parameters(4, 6, 5, 19), {"spatial": 0}, 7),
            (X[:, :, 0, 0], channel_parameters(4, 6), {}, 9),
            (ramp(4), channel_parameters(4, 1), {}, 14),
        ]
    ),
    Case("BatchNormalization", [X, *channel_parameters(4, 5)], error="must have the shape"),
    Case("BatchNormalization", [X, *channel_parameters(4, 6)], outputs=3, error="training_mode"),
)

test_instances_and_groups = table(
    (Case("InstanceNormalization", [X.astype(t), *channel_parameters(2, 6, dtype=t)]) for t in FLOATS),
    (
        Case("GroupNormalization", [X, *channel_parameters(2, 6)], {"num_groups": n}, atol=1e-5)
        for n in (1, 2, 6)
    ),
    Case(
        "GroupNormalization",
        [X, [1.0, 2.0], [0.0, 0.0]],
        {"num_groups": 2},
        opset=18,
        expected=(standardized(X.reshape(2, 2, -1), -1) * [[1], [2]]).reshape(X.shape).astype(np.float32),
    ),
    (
        Case("GroupNormalization", [X, *channel_parameters(2, 6)], {"num_groups": n}, error="groups")
        for n in (0, 4)
    ),
    Case("InstanceNormalization", [X, *channel_parameters(2, 5)], error="must have the shape"),
)


def local_response(x, size, alpha, beta):
    windows = [x[:, max(0, c - (size - 1) // 2) : c + size // 2 + 1] for c in range(x.shape[1])]
    sums = np.stack([(window**2).sum(1) for window in windows], 1)
    return x / (1 + alpha / size * sums) ** beta


test_others = table(
    Case("MeanVarianceNormalization", [X], expected=standardized(X, (0, 2, 3), 0).astype(np.float32)),
    Case(
        "MeanVarianceNormalization",
        [X],
        {"axes": [-1]},
        opset=13,
        expected=standardized(X, -1, 0).astype(np.float32),
    ),
    Case("LpNormalization", [X], {"axis": 1}),
    Case("LpNormalization", [[[1.0, -3.0], [0.0, 0.0]]], {"p": 1}, expected=[[[0.25, -0.75], [0, 0]]]),
    Case("LpNormalization", [X], {"p": 3}, error="p must be"),
    (
        Case(
            "LRN",
            [X],
            {"size": size, "alpha": 0.5, "beta": beta},
            expected=local_response(X, size, 0.5, beta),
        )
        for size, beta in [(1, 0.5), (4, 0.75), (5, 0.625), (10**12, 0.75)]
    ),
    Case("LRN", [X], {"size": 0}, error="size must be"),
)
