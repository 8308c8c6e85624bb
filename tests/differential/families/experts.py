"""Mixtures of experts, and their routers."""

import ml_dtypes
import numpy as np

from differential.generators import generates

ACTIVATIONS = ["relu", "gelu", "silu", "identity", "swiglu", "swiglu"]


class Mixture:
    """The sizes, tokens and attributes that MoE and QMoE share."""

    def __init__(self, d, hidden, inner, activation):
        self.d, self.count, gated = d, d.pick(1, 2, 3, 4, 9), activation == "swiglu"
        leading = d.shape(low=1, high=2) if d.chance(0.95) else [300]
        self.x = d.tensor("input", [*leading, hidden], -1, 1)
        self.scores = d.tensor("router_probs", [int(np.prod(leading)), self.count], -3, 3)
        self.matrices = [(inner * (1 + gated), hidden), (hidden, inner)]
        """The columns and the depth of each projection."""
        k = d.randint(1, self.count)
        self.attributes = {
            "k": k,
            "activation_type": activation,
            "normalize_routing_weights": d.flag(),
            "use_sparse_mixer": int(k == 2 and d.chance(0.1)),
            "swiglu_fusion": int(gated),
            "activation_alpha": d.pick(None, 1.702),
            "activation_beta": d.pick(None, 1.0),
            "swiglu_limit": d.pick(None, 7.0, 0.5),
        }

    def bias(self, columns):
        return self.d.tensor("input", [self.count, columns], -1, 1) if self.d.chance() else None


@generates("com.microsoft::MoE")
def moe(d):
    mixture = Mixture(d, d.pick(1, 3, 16, 33, 70), d.pick(1, 3, 16, 33, 70), d.choice(ACTIVATIONS))
    inputs, is_legacy = [mixture.x, mixture.scores], d.chance(0.15)
    for columns, depth in mixture.matrices:
        shape = [mixture.count, *([depth, columns] if is_legacy else [columns, depth])]
        bound = max(depth, 1) ** -0.5
        inputs += [d.tensor("input", shape, -bound, bound), mixture.bias(columns)]
    return d.case(inputs, **mixture.attributes)


@generates("com.microsoft::QMoE")
def qmoe(d):
    scale_type = d.dtype("fc1_scales")
    fp4 = {"float8_e8m0fnu": "fp4", "float8_e4m3fn": "nvfp4"}.get(scale_type.name)
    # ORT has a second kernel for the layouts that it shares with CUDA.
    is_shared = fp4 or d.dtype("input") == ml_dtypes.bfloat16 or d.chance(0.2)
    if fp4:
        bits, block, sizes = 4, 32 if fp4 == "fp4" else 16, [32, 64, 96]
    elif is_shared:
        bits, block = d.pick(2, 3, 4), d.pick(32, 64, 128)
        sizes = [max(block, 64), 128, 256]
    else:
        bits, block = d.pick(2, 4, 4, 8), d.pick(0, 0, 16, 32, 32, 64, 256, 512)
        sizes = [4, 20, 32, 48, 64, 128, max(block, 16), max(block, 16)]
    mixture = Mixture(d, d.choice(sizes), d.choice(sizes), "swiglu" if is_shared else d.choice(ACTIVATIONS))
    count, has_zero_points = mixture.count, not is_shared and d.chance(0.4)
    is_legacy = bits != 3 and d.chance(0.1)
    inputs, zero_points = [mixture.x, mixture.scores], []
    for columns, depth in mixture.matrices:
        rows = [depth, columns * bits // 8] if is_legacy else [columns, depth * bits // 8]
        blocks = [columns, -(-depth // block)] if block else [columns]
        largest = 2 * depth**-0.5 / 2**bits
        scales = d.tensor(np.float32, [count, *blocks], 1, 4) * largest / 4
        if not block and d.chance(0.2):
            scales = scales[..., None]
        inputs += [
            d.tensor(np.uint8, [count, *rows], 0, 255),
            scales.astype(scale_type),
            mixture.bias(columns),
        ]
        packed = [count, *blocks[:-1], -(-blocks[-1] * bits // 8)]
        zero_points.append(d.tensor(np.uint8, packed, 0, 255) if has_zero_points else None)
    weights = d.tensor("input", mixture.scores.shape, d.pick(0, -0.2), 1) if d.chance(0.3) else None
    inputs += [None] * 3 + [*zero_points, None, weights]
    if fp4:
        inputs += [d.tensor(np.float32, [count], 0.5, 2) for _ in range(2)]
    level = d.pick(0, 0, 0, 1, 4)
    # Where one engine rounds what the other does not, results differ by a share of the largest one.
    share = 0
    if (level == 4 and not fp4) or (bits == 8 and block):  # activations, to 8 bits
        share = 4 / 127
    elif bits == 2 and block and not is_shared and any(n % 128 == 0 for n, _ in mixture.matrices):
        share = 4 / 127  # ORT's tables of their sums
    elif is_shared and d.dtype("input") != np.float32:  # ORT's weights and each projection's results
        share = 4 * float(ml_dtypes.finfo(d.dtype("input")).eps)
    elif fp4 and d.chance(0.3):  # ORT's weights, to bfloat16
        share = 4 * float(ml_dtypes.finfo(ml_dtypes.bfloat16).eps)
    elif fp4:
        inputs[-2:] = [2 ** np.round(np.log2(factors)) for factors in inputs[-2:]]
    return d.case(
        inputs,
        settings={"alike": lambda actual, expected: abs(actual - expected) <= share * abs(expected).max()},
        **mixture.attributes,
        expert_weight_bits=bits,
        block_size=block or None,
        accuracy_level=level,
        quant_type=fp4,
        weights_prepacked=int(bits != 3) if is_shared else d.pick(None, 0),
    )


@generates("com.microsoft::MoEGroupRouter")
def moe_group_router(d):
    gives_scores = d.chance(0.3)
    groups = 1 if gives_scores else d.pick(1, 2, 4)
    count = groups * d.pick(1, 2, 3, 8, 40)
    logits, matrix = d.tensor("logits", [*d.shape(low=1, high=3), count]), None
    if gives_scores and d.chance():
        logits = d.tensor("logits", [d.size(), 256], -1, 1)
        matrix = d.tensor("logits", [count, 256], -0.1, 0.1)
    return d.case(
        [logits, d.tensor("expert_bias", [count], -0.5, 0.5), matrix],
        outputs=[False, True, True] if gives_scores else 1,
        top_k=d.randint(1, min(count, 8)),
        n_group=groups,
        topk_group=d.randint(1, groups),
        group_topk=d.randint(1, 4),
        router_sentinel=d.pick(None, -100.0),
    )
