import numpy as np
import pytest
from ml_dtypes import bfloat16

import lissom
from support import Case, assert_model, assert_same, load, model, random, reference, run, table
from support.oracles import WideCase, run_onnxruntime


def heads(batch=2, q_heads=4, kv_heads=2, queries=5, keys=7, size=8, value_size=6, dtype=np.float32):
    return [
        random(batch, q_heads, queries, size, dtype=dtype, seed=1),
        random(batch, kv_heads, keys, size, dtype=dtype, seed=2),
        random(batch, kv_heads, keys, value_size, dtype=dtype, seed=3),
    ]


def attention(inputs, outputs=1, error=None, expected=None, opset=None, **attributes):
    return WideCase("Attention", inputs, attributes, opset, outputs=outputs, error=error, expected=expected)


class OrtAttention(WideCase):
    def judge(self, model, feeds):
        model.ir_version = 10
        return run_onnxruntime(model, feeds)


PAST = [random(2, 2, 3, 8), random(2, 2, 3, 6)]
WINDOWS = [{"is_causal": 1}, {"left_window_size": 40}, {"left_window_size": 3, "right_window_size": 70}]

test_attention = table(
    [attention(heads(dtype=dtype), is_causal=1) for dtype in (np.float32, np.float64, np.float16, bfloat16)],
    attention(heads(), opset=23, scale=0.3, softcap=0.5),
    attention([random(2, 5, 32), random(2, 7, 16), random(2, 7, 12)], 3, q_num_heads=4, kv_num_heads=2),
    # Several blocks of keys and of queries, packed and not.
    [
        attention([*heads(2, 6, 2, queries, 600, 20, 70), None, None, None, [600, 333]], **window)
        for queries in (1, 3, 300)
        for window in WINDOWS
    ],
    attention([*heads(queries=1, q_heads=16), random(2, 16, 1, 7)]),
    [
        attention([*heads(), mask])
        for mask in (random(7), random(5, 4), random(4, 1, 7), random(2, 1, 5, 7, dtype=bool))
    ],
    attention([*heads(), np.zeros((5, 7), bool)], expected=np.zeros((2, 4, 5, 6), np.float32)),
    attention([*heads(), None, None, None, [2, 0]], is_causal=1),
    OrtAttention("Attention", [*heads(queries=1), None, *PAST], {"is_causal": 1}, 23, outputs=3),
    [
        attention([*heads(), random(5, 10), *PAST], 4, qk_matmul_output_mode=mode, is_causal=1)
        for mode in range(4)
    ],
    attention([*heads(), random(5, 7, dtype=bool)], 4, qk_matmul_output_mode=1, softcap=2.0),
    attention([np.full((1, 1, 1, 1), np.nan, np.float32), *heads(1, 1, 1, size=1)[1:]]),
    attention(heads(keys=0), expected=np.zeros((2, 4, 5, 6), np.float32)),
    attention(heads(size=0), scale=1.0),
    attention(heads(kv_heads=3), error="4 query heads cannot share 3"),
    attention([*heads(), random(5, 8)], opset=24, error="mask"),
    OrtAttention("Attention", [*heads(), random(5, 8)], opset=25),
    attention([*heads(), None, PAST[0]], error="together"),
    attention([*heads(), None, None, None, [8, 1]], error="nonpad_kv_seqlen is 8"),
    attention([*heads(), None, None, None, [7]], error="the batch and nonpad_kv_seqlen"),
    attention([random(2, 5, 8)] * 3, error="num_heads must be given"),
)


def test_threads_do_not_change_the_bits():
    graph, feeds = attention(heads(1, 3, 1, 333, 333, 32, 32), is_causal=1, left_window_size=290).build()
    assert_same(load(graph, threads=2).run(None, feeds), load(graph, threads=1).run(None, feeds), 0, 0)


def flex(score_mod):
    return model(f"""
        <ir_version: 10, opset_import: ["": 23, "ai.onnx.preview": 1]>
        flex (float[2,4,5,8] q, float[2,2,7,8] k, float[2,2,7,6] v, float[5,7] bias) => (float[2,4,5,6] y) {{
            y = ai.onnx.preview.FlexAttention<
                score_mod = mod (float[2,4,5,7] s) => (float[] t) {{ {score_mod} }}>(q, k, v)
        }}""")


FLEX_FEEDS = dict(zip(["q", "k", "v", "bias"], [*heads(), random(5, 7)], strict=True))


def test_flex_attention_captures_a_value():
    expected = reference(*attention(list(FLEX_FEEDS.values())).build())
    assert_model(flex("t = Add(s, bias)"), FLEX_FEEDS, expected)


def test_flex_attention_checks_its_modifier():
    with pytest.raises(lissom.Error, match="score_mod must give"):
        run(flex("t = Transpose(s)"), FLEX_FEEDS)


def tables(*shape, dtype=np.float32):
    return [random(*shape, dtype=dtype, seed=1), random(*shape, dtype=dtype, seed=2)]


POSITIONS = [[0, 4, 8], [3, 2, 1]]

test_rotary_embedding = table(
    [
        WideCase(
            "RotaryEmbedding",
            [random(2, 2, 3, 40, dtype=dtype), *tables(9, 18, dtype=dtype), POSITIONS],
            {"interleaved": interleaved, "rotary_embedding_dim": 36},
        )
        for dtype in (np.float32, np.float16, bfloat16)
        for interleaved in (0, 1)
    ],
    Case("RotaryEmbedding", [random(2, 3, 16), *tables(2, 3, 4)], {"num_heads": 2}),
    Case("RotaryEmbedding", [random(2, 2, 3, 8), *tables(8, 4), POSITIONS], error="position 8"),
    Case("RotaryEmbedding", [random(2, 2, 3, 8), *tables(9, 5), POSITIONS], error="not half of 8"),
)


def grouped(rows, depth, columns, transposed=0, dtype=np.float32):
    x, bias = random(rows, depth, dtype=dtype), random(3, columns, dtype=dtype)
    weights, indices = random(3, depth, columns, dtype=dtype), random(rows, 2, dtype=np.int32, low=0, high=3)
    y = np.einsum("mk,mskn->msn", x.astype(float), weights.astype(float)[indices]) + bias[indices]
    inputs = [x, weights.transpose(0, 2, 1).copy() if transposed else weights, indices, bias]
    atol = 1e-5 if dtype is np.float32 else None
    return Case("GroupedMatMul", inputs, {"transB": transposed}, expected=y.astype(dtype), atol=atol)


test_grouped_matmul = table(
    [grouped(5, 7, 9, t, dtype) for t in (0, 1) for dtype in (np.float32, np.float64, np.float16)],
    [grouped(*sizes) for sizes in [(100, 33, 129), (1, 20, 70), (4, 0, 3), (0, 3, 3), (6, 40, 1)]],
    Case("GroupedMatMul", [random(1, 2), random(3, 2, 2), [[-1]]], error="index -1"),
)
