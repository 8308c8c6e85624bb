"""com.microsoft's operators for language models that mix attention with recurrent layers."""

import numpy as np
import pytest

import lissom
from support import assert_same, load, model, random, table
from support.oracles import contrib


def linear_attention(queries, keys, states, length=40, decays=1, size=33, error=None, **attributes):
    widths = [queries * 6, keys * 6, states * size]
    inputs = [random(2, length, width, seed=i) / 3 for i, width in enumerate(widths)]
    inputs += [random(2, states, 6, size), random(2, length, states * decays, high=0)]
    attributes |= {"q_num_heads": queries, "kv_num_heads": states}
    inputs.append(random(2, length, states, low=0))
    return contrib("LinearAttention", inputs, attributes, outputs=2, error=error)


test_linear_attention = table(
    linear_attention(2, 2, 4),
    linear_attention(4, 1, 2, decays=6),
    linear_attention(1, 2, 2, length=1, size=64),
    linear_attention(2, 2, 2, length=0),
    linear_attention(2, 2, 2, update_rule="linear"),
    linear_attention(3, 2, 2, error="do not fit together"),
    linear_attention(2, 4, 2, error="do not fit together"),
    linear_attention(2, 2, 2, state_window=1, error="CPU does not support state_window"),
)


def gated_delta_net(offsets, packed=False, counts=None, error=None, **attributes):
    batch = len(offsets) - 1
    qkv = [random(7, *shape, seed=i) for i, shape in enumerate([(2, 5), (2, 5), (4, 3)])]
    if packed:
        qkv = [np.concatenate([x.reshape(7, -1) for x in qkv], 1), None, None]
    inputs = [*qkv, np.int32(offsets), random(7, 4), random(7, 4, low=0), random(batch, 4, 3, 5)]
    inputs += [random(4), random(4, seed=1), None if counts is None else np.int32(counts)]
    attributes = {"gate_activation": "softplus", "qk_l2_norm": 1, **attributes}
    return contrib("GatedDeltaNet", inputs, attributes, outputs=3, error=error)


test_gated_delta_net = table(
    gated_delta_net([0, 2, 2, 7]),
    gated_delta_net([0, 7], packed=True, gate_activation="kda", beta_activation="sigmoid"),
    gated_delta_net([0, 2, 7], counts=[5, 1], state_update_capacity=3),
    [gated_delta_net(offsets, error="must rise from 0") for offsets in ([0, 8], [-1, 7], [0, 9, 7])],
    gated_delta_net([0, 7], state_update_capacity=3, error="'capture_count' must be given"),
    gated_delta_net([0, 7], gate_activation="none", error="'a_log' must be given"),
)


def causal_conv(x, past, error=None, **attributes):
    inputs = [random(*x), random(6, 1, 3), random(6), random(*past, seed=1)]
    return contrib("CausalConvWithState", inputs, attributes, outputs=2, error=error)


def varlen_conv(offsets, error=None):
    inputs = [random(7, 6), random(6, 1, 4), np.int32(offsets), None, random(2, 6, 3), np.int32([2, 9])]
    return contrib("VarlenCausalConvWithState", inputs, {"state_update_capacity": 3}, outputs=3, error=error)


test_causal_conv = table(
    causal_conv((2, 6, 5), (2, 6, 2), activation="silu"),
    causal_conv((2, 1, 2, 3), (2, 4, 2, 3), channels_last=1, dilation=2),
    causal_conv((2, 6, 5), (2, 6, 3), error="'past_state' must have the shape"),
    causal_conv((2, 6, 5), (2, 6, 2), state_length=2, error="CPU does not support"),
    varlen_conv([0, 5, 7]),
    varlen_conv([0, 8, 7], error="must rise from 0"),
)

X, Y = random(2, 3, 8), random(2, 3, 8, seed=1)

test_gates = table(
    contrib("LinearAttentionGate", [X * 30, random(8), random(8, seed=1), Y], outputs=2),
    contrib("LinearAttentionGate", [X, random(8), random(8)], outputs=2, error="needs the input 'b'"),
    contrib("LinearAttentionGate", [X, random(7), random(8)], error="each of 8 heads"),
    contrib("GatedRMSNorm", [X, random(4), Y]),
    contrib("GatedRMSNorm", [X, random(8), Y], {"activation": "sigmoid"}),
    contrib("GatedRMSNorm", [X, random(3), Y], error="groups of 3"),
    contrib("GatedAdd", [X, Y, random(2, 3, 1)]),
    contrib("GatedAdd", [X, Y, random(1, 3, 1)], error="'gate' must have the shape"),
)


def multimodal_rotary(rows=18, sections=(3, 2, 1), error=None, **attributes):
    inputs = [random(2, 3, 32), np.arange(18).reshape(3, 2, 3), random(rows, 6), random(rows, 6, seed=1)]
    attributes |= {"num_heads": 2, "rotary_embedding_dim": 12, "mrope_section": list(sections)}
    return contrib("MRotaryEmbedding", inputs, attributes, error=error)


test_multimodal_rotary = table(
    multimodal_rotary(),
    multimodal_rotary(mrope_layout=1, interleaved=1, scale=0.5),
    multimodal_rotary(rows=17, error="position 17"),
    multimodal_rotary(sections=(3, 2, 2), error="three parts"),
)

HEADS = "q_num_heads = 2, kv_num_heads = 2"
# From x of [2, length, 64] and the state: the nodes, and the state's shape.
STATEFUL = {
    "linear attention": (
        f"y, new = com.microsoft.LinearAttention<{HEADS}>(x, x, x, state, g, b)",
        (2, 2, 32, 32),
    ),
    "gated delta net": (
        "h = Reshape(x, heads)  y, new = com.microsoft.GatedDeltaNet(h, h, h, , g, b, state)",
        (2, 2, 32, 32),
    ),
    "convolution": (
        "t = Transpose<perm = [0, 2, 1]>(x)  y, new = com.microsoft.CausalConvWithState(t, w, , state)",
        (2, 64, 3),
    ),
}


def stateful(kind, length):
    nodes, shape = STATEFUL[kind]
    inputs = "float[2,T,64] x, float[2,T,2] g, float[2,T,2] b, float[2,A,B" + ",C" * (len(shape) - 3)
    graph = model(
        f"({inputs}] state) => (float[] y, float[] new) {{ {nodes} }}",
        heads=[0, 0, 2, 32],
        w=random(64, 1, 4),
    )
    gates = {"g": random(2, length, 2, high=0), "b": random(2, length, 2, low=0)}
    return load(graph), {"x": random(2, length, 64) / 6, **gates, "state": random(*shape, seed=1)}


@pytest.mark.parametrize("length", [1, 2, 40])
@pytest.mark.parametrize("kind", STATEFUL)
def test_one_tensor_serves_as_past_and_present(kind, length):
    session, feeds = stateful(kind, length)
    expected = session.run(None, feeds)
    binding = session.io_binding()
    values = {name: lissom.OrtValue.ortvalue_from_numpy(array.copy()) for name, array in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y")
    binding.bind_ortvalue_output("new", values["state"])
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), expected, 0, 0)
    assert_same([values["x"].numpy()], [feeds["x"]], 0, 0)


@pytest.mark.parametrize("kind", STATEFUL)
def test_tokens_one_by_one_give_the_bits_of_a_prompt(kind):
    session, feeds = stateful(kind, 40)
    state, outputs = feeds["state"], []
    for t in range(40):
        y, state = session.run(None, {name: feeds[name][:, t : t + 1] for name in "xgb"} | {"state": state})
        outputs.append(y)
    joined = np.concatenate(outputs, 2 if kind == "convolution" else 1)
    assert_same([joined, state], session.run(None, feeds), 0, 0)


def normalized_attention(norm="axis = -1", split=(0, 0, 2, 32), factor=0.3):
    text = f"""(float[B,T,64] q, float[B,T,64] k, float[B,T,2] b) => (float[] y, float[] state) {{
        q1 = Reshape(q, split)  q2 = LpNormalization<{norm}>(q1)  q3 = Reshape(q2, joined)
        q4 = Mul(q3, factor)
        k1 = Reshape(k, split)  k2 = LpNormalization(k1)  k3 = Reshape(k2, joined)
        y, state = com.microsoft.LinearAttention<{HEADS}, update_rule = "delta">(q4, k3, k, , , b) }}"""
    return model(text, 22, split=list(split), joined=[0, 0, 64], factor=np.float32(factor))


@pytest.mark.parametrize(
    ("graph", "fuses"),
    [
        (normalized_attention(), True),
        (normalized_attention(norm="axis = 3", factor=1), True),
        (normalized_attention(norm="axis = 2"), False),
        (normalized_attention(norm="p = 1"), False),
        (normalized_attention(split=(0, 0, 1, 64)), False),
        (normalized_attention(factor=0), False),
        (normalized_attention(factor=np.arange(64) / 64), False),
    ],
)
def test_linear_attention_takes_in_the_normalisation_of_its_heads(graph, fuses):
    feeds = {"q": random(2, 5, 64), "k": random(2, 5, 64, seed=1), "b": random(2, 5, 2, low=0)}
    feeds["q"][0, 1] = feeds["k"][1, 2] = 0
    session = load(graph)
    assert (session.operators() == ["UnitLinearAttention"]) == fuses
    assert_same(session.run(None, feeds), load(graph, rewrite=False).run(None, feeds))


def test_a_float16_state_is_rounded_only_at_the_end():
    feeds = {"x": random(1, 9, 16, dtype=np.float16), "state": random(1, 2, 8, 8, dtype=np.float16)}

    def results(kind, dtype):
        graph = model(f"""({kind}[1,9,16] x, {kind}[1,2,8,8] state) => ({kind}[] y, {kind}[] new) {{
            y, new = com.microsoft.LinearAttention<{HEADS}, update_rule = "linear">(x, x, x, state) }}""")
        return load(graph).run(None, {name: x.astype(dtype) for name, x in feeds.items()})

    assert_same(results("float16", np.float16), [x.astype(np.float16) for x in results("float", "f")], 0, 0)
