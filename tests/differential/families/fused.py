"""What ONNX Runtime's optimiser and its tools for transformers fuse."""

import numpy as np

from differential.families.quantized import microsoft
from differential.generators import generates

# With their parameters.
GEMM_ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"], ()),
    **dict.fromkeys(["Celu", "Elu", "LeakyRelu", "ThresholdedRelu"], ("alpha",)),
    **dict.fromkeys(["HardSigmoid", "ScaledTanh", "ParametricSoftplus"], ("alpha", "beta")),
    "Selu": ("alpha", "gamma"),
}


@generates(*microsoft("Gelu BiasGelu FastGelu QuickGelu"))
def gelu(d):
    x = d.tensor("T", d.shape(low=d.schema.max_input - 1))
    return d.case([x, d.tensor("T", x.shape[-1:])], alpha=d.pick(1.702, 1.0, -0.5))


@generates("com.microsoft::ScaledSiLU")
def scaled_silu(d):
    return d.case(
        [d.tensor("X", d.shape()), d.pick(None, d.tensor("scale", []))], alpha=d.pick(1.0, 0.25, -0.7)
    )


@generates("com.microsoft::FusedGemm")
def fused_gemm(d):
    rows, depth, columns = d.shape(3)
    flip_a, flip_b, activation = d.flag(), d.flag(), d.choice(list(GEMM_ACTIVATIONS))
    parameters = GEMM_ACTIVATIONS[activation] if d.chance(0.8) else ("alpha", "beta", "gamma")
    inputs = [
        d.tensor("A", [rows, depth][:: 1 - 2 * flip_a], -1, 1),
        d.tensor("B", [depth, columns][:: 1 - 2 * flip_b], -1, 1),
        d.tensor("C", d.broadcastable([rows, columns])),
    ]
    return d.case(
        inputs,
        transA=flip_a,
        transB=flip_b,
        alpha=d.pick(1.0, 0.5),
        beta=d.pick(1.0, 0.0, -2.0),
        activation=activation,
        **{f"activation_{name}": d.pick(0.3, 1.3) for name in parameters},
    )


@generates(*microsoft("FusedMatMul TransposeMatMul"))
def fused_matmul(d):
    rows, depth, columns = d.shape(3)
    batch, inputs, attributes = d.shape(high=2), [], {}
    moves_batch = batch and d.has("transBatchA") and d.chance(0.3)
    for name, matrix in ("A", [rows, depth]), ("B", [depth, columns]):
        flip = attributes[f"trans{name}"] = d.flag()
        first, last = matrix[:: 1 - 2 * flip]
        shape = [*(batch if moves_batch else d.broadcastable(batch)), first, last]
        if moves_batch and d.chance(0.7):
            shape, attributes[f"transBatch{name}"] = [first, *batch, last], 1
        inputs.append(d.tensor(name, shape if d.chance(0.9) else [depth], -1, 1))
    return d.case(inputs, alpha=d.pick(1.0, 0.5), **attributes)


@generates("SimplifiedLayerNormalization")
def simplified_normalization(d):
    x = d.tensor("X", d.shape(low=1))
    axis = d.axis(x.ndim)
    return d.case([x, d.tensor("scale", x.shape[axis:])], d.pick(1, 2), axis=axis, epsilon=d.pick(1e-5, 0.1))


@generates(*microsoft("SkipLayerNormalization SkipSimplifiedLayerNormalization"))
def skip_normalization(d):
    shape = d.shape(d.pick(2, 3, 3))
    skip = d.pick(shape, shape, shape[-2:], [1, *shape[-2:]][-len(shape) :])
    inputs = [d.tensor("T", sizes) for sizes in (shape, skip, *[shape[-1:]] * 3)]
    return d.case(inputs, d.pick(1, 4, [True, False, False, True]), epsilon=d.pick(0.01, 0.1))


@generates("com.microsoft::EmbedLayerNormalization")
def embed_normalization(d):
    tokens, width, has_segments = [min(d.size(), 3), min(d.size(), 6)], d.size(empty=False), d.chance()
    ends = d.tensor(np.int32, [tokens[0], 1], 0, tokens[1])
    inputs = [
        d.tensor(np.int32, tokens, 0, 4),
        d.tensor(np.int32, tokens, 0, 1) if has_segments else None,
        d.tensor("T", [5, width]),
        d.tensor("T", [6, width]),
        d.tensor("T", [2, width]) if has_segments else None,
        d.tensor("T", [width]),
        d.tensor("T", [width]),
        d.pick(d.tensor(np.int32, tokens, 0, 1), (np.arange(tokens[1]) < ends).astype(np.int32)),
        d.tensor(np.int32, [d.pick(1, tokens[0]), tokens[1]], 0, 5) if d.chance() else None,
    ]
    return d.case(inputs, d.pick(2, 3), epsilon=d.pick(0.01, 0.1), mask_index_type=d.pick(None, 0, 1))


@generates("com.microsoft::QEmbedLayerNormalization")
def quantized_embed_normalization(d):
    tokens, width, has_segments = [min(d.size(), 3), min(d.size(), 6)], d.size(empty=False), d.chance()
    shapes = [[5, width], [6, width], [2, width] if has_segments else None, [width], [width]]
    inputs = [
        d.tensor(np.int32, tokens, 0, 4),
        d.tensor(np.int32, tokens, 0, 1) if has_segments else None,
        *(shape and d.tensor("T2", shape, -128, 255) for shape in shapes),
        d.tensor(np.int32, tokens, 0, d.pick(1, 2)),
        *(shape and d.tensor("T", [], 0.005, 0.02) for shape in shapes),
        *(shape and d.tensor("T2", [], -128, 255) for shape in shapes),
    ]
    return d.case(inputs, epsilon=d.pick(0.01, 0.1))
