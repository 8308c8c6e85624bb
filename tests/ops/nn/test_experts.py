import numpy as np
import pytest
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn, float8_e8m0fnu

import lissom
from support import Case, assert_same, load, random, table
from support.cases import Variant
from support.oracles import run_onnxruntime

SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 0.75,
    "normalize_routing_weights": 1,
    "k": 2,
}
EXPERTS = 5


def node(op, inputs, attributes, **checks):
    return Case(op, inputs, attributes, domain="com.microsoft", **checks)


def tokens(count, hidden):
    """With their scores, by which one expert gets most of them and another gets none."""
    return random(count, hidden), random(count, EXPERTS, seed=1) + np.float32([0, 1, -9, 0, 0])


def mixed(x, scores, matrices, biases, rounded=lambda rows: rows):
    """What SWIGLU asks for, in float64."""
    x, scores = x.astype(float), scores.astype(float)
    y = np.zeros_like(x)
    for token, chosen in enumerate(np.argsort(-scores)[:, :2]):
        for expert in chosen:
            pairs = matrices[0][expert] @ rounded(x[token]) + biases[0][expert]
            gate, linear = np.minimum(pairs[::2], 0.75), np.clip(pairs[1::2], -0.75, 0.75)
            inner = gate / (1 + np.exp(-1.702 * gate)) * (linear + 1)
            weight = np.exp(scores[token, expert]) / np.exp(scores[token, chosen]).sum()
            y[token] += weight * (matrices[1][expert] @ rounded(inner) + biases[1][expert])
    return y


def moe(count, hidden, inner, dtype=np.float32):
    x, scores = (a.astype(dtype) for a in tokens(count, hidden))
    shapes = [(EXPERTS, 2 * inner, hidden), (EXPERTS, hidden, inner)]
    matrices = [(random(*shape, seed=2) / 8).astype(dtype) for shape in shapes]
    biases = [random(*shape[:2], seed=3).astype(dtype) for shape in shapes]
    y = mixed(x, scores, [m.astype(float) for m in matrices], [b.astype(float) for b in biases])
    inputs = [x, scores, matrices[0], biases[0], matrices[1], biases[1]]
    return node("MoE", inputs, SWIGLU, expected=y.astype(dtype))


SMALL = moe(1, 4, 3).inputs

test_moe = table(
    [moe(*sizes) for sizes in [(1, 70, 300), (9, 33, 65), (400, 20, 9), (0, 4, 4), (3, 4, 0)]],
    [moe(3, 16, 16, dtype) for dtype in (np.float16, bfloat16)],
    node("MoE", SMALL, SWIGLU | {"k": 6}, error="6 of 5 experts"),
    node("MoE", SMALL, SWIGLU | {"k": 0}, error="k must be given and positive"),
    node("MoE", SMALL, {}, error="'fc1_experts_weights' must have the shape"),
    node("MoE", [SMALL[0], random(2, 5), *SMALL[2:]], SWIGLU, error="'router_probs' must have the shape"),
    node("MoE", [*SMALL[:5], random(5, 3)], SWIGLU, error="'fc2_experts_bias' must have the shape"),
    node("MoE", SMALL, SWIGLU | {"swiglu_fusion": 2}, error="only a provider .* swiglu_fusion"),
    node("MoE", SMALL, {"activation_type": "geglu"}, error="only a provider .* activation_type"),
    node("MoE", [*SMALL, SMALL[2]], SWIGLU, error="only a provider .* fc3_experts_weights"),
)


def packed(values, bits):
    """Along the last axis, with the first value in the lowest bits."""
    planes = (values[..., None] >> np.arange(bits) & 1).astype(np.uint8)
    return np.packbits(planes.reshape(*values.shape[:-1], -1), axis=-1, bitorder="little")


def tiled(values, bits):
    """In the order of ONNX Runtime's CUDA kernels."""
    width = 16 // bits
    tiles = values.reshape(-1, width, values.shape[-1] // 64, 8 // width, width, 8)
    return tiles.transpose(0, 2, 1, 3, 5, 4).reshape(values.shape)


def qmoe(count, hidden, inner, bits, block, zero_points=False, rounds=False, **attributes):
    """`bits` may be a pair, for the two projections."""
    generator, (x, scores) = np.random.default_rng(0), tokens(count, hidden)
    fp4, widths = attributes.get("quant_type"), np.broadcast_to(bits, 2).tolist()
    inputs, matrices, biases = [x, scores, *[None] * 15], [], []
    for i, (columns, depth) in enumerate([(2 * inner, hidden), (hidden, inner)]):
        size, span = block or depth, 2 ** widths[i]
        values = generator.integers(0, span, (EXPERTS, columns, depth))
        grid = (EXPERTS, columns, -(-depth // size))
        middles = generator.integers(0, span, grid) if zero_points else np.full(grid, span // 2)
        scale_type = {"fp4": float8_e8m0fnu, "nvfp4": float8_e4m3fn}.get(fp4, np.float32)
        scales = (generator.uniform(1, 3, grid) / span / 8).astype(scale_type)
        reals = values - np.repeat(middles, size, -1)[..., :depth]
        if fp4:
            factors = inputs[15 + i] = generator.uniform(0.5, 2, EXPERTS).astype(np.float32)
            reals = values.astype(np.uint8).view(float4_e2m1fn).astype(float) * factors[:, None, None]
        elif attributes.get("weights_prepacked") == 1:
            values = tiled(values, bits)
        matrices.append(reals * np.repeat(scales.astype(float), size, -1)[..., :depth])
        biases.append(random(EXPERTS, columns, seed=3))
        if not block:
            scales, middles = scales[..., 0], middles[..., 0]
        inputs[2 + 3 * i : 5 + 3 * i] = packed(values, widths[i]), scales, biases[i]
        inputs[11 + i] = packed(middles, widths[i]) if zero_points else None

    def rounded(row):
        blocks = row.reshape(-1, block)
        steps = abs(blocks).max(1, keepdims=True) / 127
        return (np.round(blocks / steps) * steps).ravel()

    y = mixed(x, scores, matrices, biases, *[rounded] * rounds)
    attributes |= {"expert_weight_bits": widths[0], "fc2_expert_weight_bits": widths[1], "block_size": block}
    return node("QMoE", inputs, SWIGLU | attributes, expected=y.astype(np.float32), atol=1e-5)


def spoilt(error, position=None, value=None, **attributes):
    case = qmoe(1, 32, 32, 4, 16, zero_points=True)
    if position is not None:
        case.inputs[position] = value
    return node("QMoE", case.inputs, case.attributes | attributes, error=error)


test_qmoe = table(
    [qmoe(count, 96, 64, 4, 32, zero_points) for count in (1, 9, 300) for zero_points in (False, True)],
    # A scale for each column, depths that are padded, and blocks that the GEMM divides.
    [qmoe(count, 20, 36, bits, 0, zero_points=True) for bits in (2, 4, 8) for count in (2, 20)],
    qmoe(3, 72, 40, (2, 4), 32, zero_points=True),
    qmoe(3, 1024, 16, 4, 512),
    qmoe(3, 64, 32, 3, 32, weights_prepacked=0),
    [qmoe(count, 128, 64, bits, 64, weights_prepacked=1) for bits in (2, 4) for count in (1, 20)],
    [qmoe(count, 64, 32, 4, 32, quant_type="fp4", weights_prepacked=1) for count in (1, 20)],
    qmoe(3, 64, 32, 4, 16, quant_type="nvfp4", weights_prepacked=1),
    [qmoe(count, 64, 32, 4, 32, rounds=True, accuracy_level=4) for count in (1, 20)],
    spoilt("2, 3, 4 or 8 bits, not 5", expert_weight_bits=5),
    spoilt("power of two", block_size=24),
    spoilt("need scales", 6),
    spoilt("'fc1_scales' must have the shape", 3, random(5, 64, 3)),
    spoilt("'fc2_zero_points' must have the shape", 12, np.zeros((5, 16), np.uint8)),
    spoilt("'router_weights' must have the shape", 14, random(1, 4)),
    spoilt("do not fit their layout", weights_prepacked=1),
    spoilt("only a provider .* quant_type", quant_type="fp8"),
)


@pytest.mark.parametrize(
    ("bits", "level", "constant", "variable", "rounds"),
    [
        (4, 0, True, None, False),
        (4, 4, True, None, True),
        (8, 0, True, None, True),
        (8, 0, False, None, False),
        (4, 0, True, "int8", True),
        (4, 4, True, "fp32", False),
        (8, 0, True, "0", False),
    ],
)
def test_activations_are_rounded_where_onnx_runtime_rounds_them(
    bits, level, constant, variable, rounds, monkeypatch
):
    monkeypatch.delenv("ORT_QMOE_CPU_QNBIT_GEMM", raising=False)
    if variable:
        monkeypatch.setenv("ORT_QMOE_CPU_QNBIT_GEMM", variable)
    case = qmoe(4, 64, 32, bits, 32, rounds=rounds, accuracy_level=level)
    graph, feeds = case.build(Variant("", constant_from=2 if constant else None))
    graph.ir_version = 10
    graph.ClearField("opset_import")
    graph.opset_import.add(domain="com.microsoft", version=1)
    for results in (load(graph).run(None, feeds), run_onnxruntime(graph, feeds)):
        assert_same(results, [case.expected], atol=1e-5)


def test_working_memory_does_not_grow_with_the_prompt():
    case = qmoe(2000, 32, 1024, 4, 32)
    graph, feeds = case.build(Variant("", constant_from=2))
    inner_values = 2000 * 2 * 1024 * 4
    options = lissom.SessionOptions(intra_op_num_threads=1, memory_limit=inner_values // 2)
    assert_same(
        lissom.InferenceSession(graph.SerializeToString(), options).run(None, feeds),
        [case.expected],
        atol=1e-5,
    )


LOGITS, NO_BIAS = np.float32([[3, -9, 1, 2, 0, 0]]), np.zeros(6, np.float32)
SIGMOIDS = 1 / (1 + np.exp(-LOGITS))


def routed(bias, chosen, **attributes):
    expected = np.where(np.isin(range(6), chosen), np.log(SIGMOIDS), np.float32(-10000))
    return node("MoEGroupRouter", [LOGITS, bias], attributes, expected=expected)


test_group_router = table(
    routed(NO_BIAS, [0, 3], top_k=2),
    routed(NO_BIAS, [2, 3], top_k=3, n_group=3),  # the best group lacks the best expert, and has only two
    routed(NO_BIAS, [0], top_k=1, n_group=3, group_topk=1),
    routed(NO_BIAS + np.float32([0, 0, 0, 0, 1, 1]), [4], top_k=1),
    node(
        "MoEGroupRouter",
        [LOGITS / 2, NO_BIAS + 1, 2 * np.eye(6, dtype=np.float32)],
        {"top_k": 1},
        outputs=["", "scores", "weights"],
        expected=[SIGMOIDS + 1, SIGMOIDS],
    ),
    node("MoEGroupRouter", [LOGITS, NO_BIAS], {"top_k": 1, "n_group": 4}, error="1 of 4 equal groups"),
    node("MoEGroupRouter", [LOGITS, NO_BIAS], {"top_k": 7}, error="7 experts"),
    node("MoEGroupRouter", [LOGITS, NO_BIAS[1:]], {"top_k": 1}, error="6 elements"),
)
