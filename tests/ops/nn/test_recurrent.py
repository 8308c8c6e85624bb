from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16

from support import Case, assert_model, assert_same, load, random, table
from support.oracles import OrtCase, WideCase, contrib, run_onnxruntime

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def cell(op, length=5, batch=3, depth=7, hidden=6, lengths=None, given=8, dtype=np.float32, **attributes):
    """With the first `given` inputs. onnx.reference lacks most attributes, so ONNX Runtime judges."""
    directions, width = 1 + (attributes.get("direction") == "bidirectional"), GATES[op] * hidden
    shapes = [(length, batch, depth), (directions, width, depth), (directions, width, hidden)]
    shapes += [(directions, 2 * width), (), *[(directions, batch, hidden)] * 2, (directions, 3 * hidden)]
    inputs = [(random(*shape, seed=i) / hidden**0.5).astype(dtype) for i, shape in enumerate(shapes)]
    inputs[4] = None if lengths is None else np.int32(lengths)
    inputs, outputs = (inputs[:given], 3) if op == "LSTM" else (inputs[: min(given, 6)], 2)
    return OrtCase(op, inputs, attributes | {"hidden_size": hidden}, outputs=outputs)


def activated(name, **parameters):
    return cell("RNN", activations=[name], **{f"activation_{k}": [v] for k, v in parameters.items()})


test_cells = table(
    [
        cell(op, direction=direction, lengths=lengths)
        for op in GATES
        for direction in ("forward", "reverse", "bidirectional")
        for lengths in (None, [5, 0, 2])
    ],
    [cell(op, given=3, batch=1, hidden=67) for op in GATES],
    [cell(op, given=7, hidden=1, depth=1) for op in GATES],
    [cell(op, clip=0.25) for op in GATES],
    [cell(op, dtype=dtype) for op in GATES for dtype in (np.float16, bfloat16)],
    [replace(cell("LSTM"), outputs=outputs) for outputs in (["y"], ["", "h"], ["", "", "c"])],
    cell("GRU", linear_before_reset=1, direction="bidirectional"),
    cell("LSTM", input_forget=1),
    cell(
        "LSTM",
        activations=["HardSigmoid", "LeakyRelu", "ScaledTanh"],
        activation_alpha=[0.3, 0.1, 1.5],
        activation_beta=[0.4, 0.7],
    ),
    [activated(name) for name in ("Relu", "Sigmoid", "Softsign", "Softplus")],
    [activated(name, alpha=0.2) for name in ("LeakyRelu", "Elu", "ThresholdedRelu")],
    activated("Affine", alpha=0.5, beta=0.1),
    replace(activated("Swish"), error="no activation 'Swish'"),
    replace(cell("GRU", lengths=[5, 6, 1]), error="sequence_lens is 6"),
    replace(cell("GRU"), op="LSTM", error="'W' must have the shape"),
    replace(cell("RNN", direction="sideways"), error="sideways"),
)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_batch_first(op, dtype):
    case = cell(op, direction="bidirectional", lengths=[4, 5, 1])
    y, *states = case.judge(*case.build())
    inputs = [x if x.dtype == np.int32 else x.astype(dtype) for x in case.inputs]
    inputs = [x.swapaxes(0, 1).copy() if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    expected = [x.astype(dtype) for x in (y.transpose(2, 0, 1, 3), *(x.swapaxes(0, 1) for x in states))]
    attributes = case.attributes | {"layout": 1}
    Case(op, inputs, attributes, outputs=case.outputs, expected=expected, rtol=1e-5, atol=1e-6).check()


def test_no_times_clear_the_state():
    case = cell("LSTM", length=0)
    assert_model(*case.build(), [random(0, 1, 3, 6), *map(np.zeros_like, case.inputs[5:7])])


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_threads_do_not_change_the_bits(direction):
    case = cell("GRU", batch=8, hidden=300, direction=direction)
    graph, feeds = case.build()
    outputs = load(graph, threads=2).run(None, feeds)
    assert_same(outputs, load(graph, threads=1).run(None, feeds), 0, 0)
    graph.opset_import[0].version, graph.ir_version = 22, 10
    assert_same(outputs, run_onnxruntime(graph, feeds))


def quantized_lstm(dtype, columns, lengths=None):
    case = cell("LSTM", direction="bidirectional", lengths=lengths)
    x, w, r, *rest = case.inputs
    x[-1] *= 2
    # Small weights, since some of ONNX Runtime's kernels saturate.
    w, r = (random(*m.swapaxes(1, 2).shape, dtype=dtype, high=60) for m in (w, r))
    zero = np.full((2, *columns), 30 if dtype is np.uint8 else 0, dtype)
    scale = random(2, *columns, low=0.005, high=0.01)
    return contrib(
        "DynamicQuantizeLSTM", [x, w, r, *rest, scale, zero, scale / 2, zero], case.attributes, outputs=3
    )


test_dynamic_quantize_lstm = table(
    [quantized_lstm(dtype, columns) for dtype in (np.int8, np.uint8) for columns in ((), (24,))],
    [quantized_lstm(np.int8, (), lengths) for lengths in ([5, 0, 2], [1, 4, 3])],
)


def linear(rule, q_heads=4, v_heads=0, decays=1, length=5, dtype=np.float32, outputs=3, **settings):
    states = v_heads or 2
    shapes = [(2, length, q_heads * 5), (2, length, 10), (2, length, states * 70), (2, states, 5, 70)]
    inputs = [random(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]
    inputs.append(random(2, length, states * decays, dtype=dtype, high=0) if "gated" in rule else None)
    inputs.append(
        random(2, length, states if decays == 1 else 1, dtype=dtype, low=0) if "delta" in rule else None
    )
    attributes = {"update_rule": rule, "q_num_heads": q_heads, "kv_num_heads": 2, "v_num_heads": v_heads}
    return WideCase("LinearAttention", inputs, attributes, outputs=outputs, **settings)


test_linear_attention = table(
    [linear(rule) for rule in ("linear", "gated", "delta", "gated_delta")],
    linear("gated_delta", q_heads=2, v_heads=6, decays=5),
    linear("gated_delta", dtype=np.float16, outputs=2),
    linear("gated_delta", length=0),
    linear("gated", v_heads=4, error="do not fit"),
    linear("gated", decays=2, error="'decay' must have the shape"),
)


def causal(length, taps, past=True, error=None, **attributes):
    history = (taps - 1) * attributes.get("dilation", 1)
    inputs = [
        random(2, 20, length),
        random(20, 1, taps),
        random(20),
        random(2, 20, history) if past else None,
    ]
    return Case("CausalConvWithState", inputs, attributes, outputs=2, error=error)


test_causal_conv = table(
    causal(9, 4),
    causal(1, 4, activation="silu"),
    causal(2, 3, past=False, dilation=3),
    causal(5, 1),
    causal(0, 3),
    Case("CausalConvWithState", [random(2, 3, 4, dtype=float), random(3, 1, 2, dtype=float)], outputs=2),
    causal(5, 2, activation="relu", error="relu"),
)
