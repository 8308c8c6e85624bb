import math

import numpy as np

from support import random, table
from support.oracles import OrtCase, contrib

X, SKIP = random(2, 3, 20), random(2, 3, 20, seed=1)
GAMMA, BETA, BIAS = (random(20, seed=i) for i in range(3))
WITH_SUM = ["y", "", "", "sum"]


def half(*arrays):
    return [x.astype(np.float16) for x in arrays]


def normalized(x, axes=-1, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def with_statistics():
    x = X + SKIP
    expected = [normalized(x, epsilon=0) * GAMMA, x.mean(-1, keepdims=True), 1 / x.std(-1, keepdims=True)]
    return contrib("SkipLayerNormalization", [X, SKIP, GAMMA], outputs=3, expected=expected)


test_layer_normalizations = table(
    OrtCase("SimplifiedLayerNormalization", [X, GAMMA], opset=14),
    OrtCase("SimplifiedLayerNormalization", [X, random(3, 20)], {"axis": 1, "epsilon": 0.1}, outputs=2),
    OrtCase("SimplifiedLayerNormalization", half(X, GAMMA)),
    contrib("SkipLayerNormalization", [X, SKIP, GAMMA, BETA, BIAS], {"epsilon": 0.01}, outputs=WITH_SUM),
    contrib("SkipLayerNormalization", [X, SKIP[0], GAMMA]),
    contrib("SkipSimplifiedLayerNormalization", [[[[2.0]]], [[3.0]], [1.0]], outputs=WITH_SUM),
    contrib("SkipLayerNormalization", half(X, SKIP, GAMMA, BETA), outputs=WITH_SUM),
    with_statistics(),
    contrib("SkipSimplifiedLayerNormalization", [X, SKIP, GAMMA, BIAS], outputs=WITH_SUM),
    contrib("SkipSimplifiedLayerNormalization", half(X[0], SKIP[0], GAMMA)),
    contrib("SkipLayerNormalization", [X, SKIP, random(3)], error="'gamma' must have the shape"),
)

IDS, SEGMENTS = np.int32([[1, 8, 3], [0, 2, 2]]), np.int32([[0, 0, 1], [0, 1, 1]])
WORDS, PLACES = random(9, 20), random(5, 20)
MASK = np.int32([[1, 1, 1], [1, 0, 0]])

test_embed_layer_normalization = table(
    contrib(
        "EmbedLayerNormalization", [IDS, SEGMENTS, WORDS, PLACES, random(2, 20), GAMMA, BETA, MASK], outputs=3
    ),
    contrib(
        "EmbedLayerNormalization", [IDS, None, WORDS, PLACES, None, GAMMA, BETA, None, IDS[1:]], outputs=2
    ),
    contrib("EmbedLayerNormalization", [IDS, None, WORDS, PLACES, random(2, 20), GAMMA, BETA], outputs=2),
    contrib("EmbedLayerNormalization", [IDS[:, :0], None, WORDS, PLACES, None, GAMMA, BETA], outputs=3),
    contrib("EmbedLayerNormalization", [IDS, None, WORDS[:8], PLACES, None, GAMMA, BETA], error="index 8"),
    contrib(
        "EmbedLayerNormalization", [IDS, None, WORDS, PLACES[:2], None, GAMMA, BETA], error="2 positions"
    ),
)


def group_norm(channels_last, activation):
    x = random(2, 3, 5, 20)
    y = normalized(x.reshape(2, 15, 4, 5), (1, 3)).reshape(x.shape) * GAMMA + BETA
    y = y / (1 + np.exp(-y)) if activation else y
    x, y = (x, y) if channels_last else (a.transpose(0, 3, 1, 2).copy() for a in (x, y))
    attributes = {"groups": 4, "activation": activation, "channels_last": channels_last}
    return contrib("GroupNorm", [x, GAMMA, BETA], attributes, expected=y)


test_group_norm = table(group_norm(last, activation) for last in (0, 1) for activation in (0, 1))


def split_gelu(x):
    left, right = np.split(x, 2, -1)
    return (left * right * (1 + np.vectorize(math.erf)(right / 2**0.5)) / 2).astype(x.dtype)


test_activations = table(
    contrib("Gelu", [X]),
    contrib("BiasGelu", [X, BIAS]),
    contrib("BiasGelu", half(X, BIAS)),
    contrib("FastGelu", [X]),
    contrib("FastGelu", [X, BIAS]),
    contrib("QuickGelu", [X]),
    contrib("QuickGelu", [X], {"alpha": 1.0}),
    contrib("BiasSplitGelu", [X, BIAS], expected=split_gelu(X + BIAS)),
    contrib("BiasGelu", [X, random(3)], error="do not broadcast"),
    contrib("BiasSplitGelu", [random(1, 2, 3), random(3)], error="no halves"),
)

CONV = [random(2, 4, 6, 5), random(6, 2, 3, 3), random(6)]


def conv(activation, *parameters, inputs=CONV, error=None):
    attributes = {"activation": activation, "group": 2, "pads": [1, 1, 1, 1]}
    attributes |= {"activation_params": parameters} if parameters else {}
    return contrib("FusedConv", inputs, attributes, error=error)


GEMM = [random(4, 3), random(5, 4), random(5)]
TRANSPOSED = {"transA": 1, "transB": 1, "alpha": 0.5}
SCALES = {"activation_alpha": 1.5, "activation_beta": 0.7}

test_fused_products = table(
    [conv(name) for name in ("Relu", "Tanh", "Sigmoid")],
    conv("LeakyRelu", 0.1),
    conv("Clip", -0.5, 1.0),
    conv("HardSigmoid", 0.3, 0.4),
    conv("Relu", inputs=[*CONV, random(2, 6, 6, 5)]),
    conv("Clip", 1.0, error="takes 2 parameters"),
    conv("Relu", inputs=[*CONV, random(2, 6, 6, 4)], error="'Z' must have the shape"),
    contrib("FusedGemm", GEMM, TRANSPOSED | {"activation": "Relu", "beta": 2.0}),
    contrib("FusedGemm", GEMM, TRANSPOSED | {"activation": "LeakyRelu", "activation_alpha": 0.2}),
    contrib("FusedGemm", GEMM, TRANSPOSED | {"activation": "ScaledTanh", **SCALES}),
    contrib("FusedGemm", GEMM, TRANSPOSED | {"activation": "ScaledTanh"}, error="'alpha' is missing"),
    contrib("FusedGemm", GEMM, TRANSPOSED | {"activation": "Shape"}, error="no activation"),
    contrib("FusedMatMul", [random(2, 4, 3), random(5, 4)], TRANSPOSED),
    contrib("FusedMatMul", [random(2, 4, 3), random(2, 5, 4)], TRANSPOSED),
    contrib("FusedMatMul", [random(4), random(2, 4, 5)]),
    contrib(
        "FusedMatMul",
        [random(3, 2, 6, 4), random(5, 2, 6, 4)],
        {"transBatchA": 1, "transBatchB": 1, "transB": 1},
    ),
    contrib("FusedMatMul", [random(2, 3), random(4, 5)], error="3 columns"),
)
