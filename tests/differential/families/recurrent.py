"""Recurrent cells, and other operators that carry a state."""

import math

import numpy as np

from differential.generators import generates

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4, "com.microsoft::DynamicQuantizeLSTM": 4}
# With how many parameters each takes.
ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"], 0),
    **dict.fromkeys(["LeakyRelu", "ThresholdedRelu", "Elu"], 1),
    **dict.fromkeys(["Affine", "ScaledTanh", "HardSigmoid"], 2),
}


def activations(d, count):
    names = d.choices(list(ACTIVATIONS), k=count)
    # No simple fractions: a sum of halves and sevenths would land on ThresholdedRelu's jump.
    alphas, betas = ([d.pick(0.3141, 0.7182) for name in names if ACTIVATIONS[name] > n] for n in (0, 1))
    return {"activations": names, "activation_alpha": alphas or None, "activation_beta": betas or None}


@generates(*GATES)
def cell(d):
    gates, direction = GATES[d.op], d.pick("forward", "reverse", "bidirectional")
    directions = 2 if direction == "bidirectional" else 1
    length, batch, depth, hidden = min(d.size(), 4), min(d.size(), 3), d.size(), d.size(empty=False)
    width = gates * hidden

    def values(name, *shape):
        return d.tensor(name, shape, -0.5, 0.5) if d.has(name) else None

    inputs = [
        values("X", length, batch, depth),
        values("W", directions, width, depth),
        values("R", directions, width, hidden),
        values("B", directions, 2 * width),
        d.tensor("sequence_lens", [batch], 0, length) if d.chance() else None,
        values("initial_h", directions, batch, hidden),
        values("initial_c", directions, batch, hidden),
        values("P", directions, 3 * hidden),
    ]
    settings = {}
    if d.has("W_scale"):
        # One step of the 8-bit states. A tie may tip one.
        settings = {"atol": 5e-3}
        for position, name, rows in (1, "W", depth), (2, "R", hidden):
            inputs[position] = d.tensor(name, [directions, rows, width], -60, 60)
            shape = [directions, width] if d.chance() else [directions]
            inputs += [d.tensor("W_scale", shape, 0.002, 0.01), d.tensor(name, shape, 0, 0)]
    clip, forgets, resets = d.pick(None, None, 0.4), int(d.chance(0.2)), d.flag()
    functions = activations(d, directions * max(gates - 1, 1)) if d.chance(0.3) else {}
    if functions and settings:
        clip = 0.4  # Unbounded states would have larger steps.
    return d.case(
        inputs,
        settings=settings,
        hidden_size=hidden,
        direction=direction,
        clip=clip,
        input_forget=forgets,
        linear_before_reset=resets,
        **functions,
    )


@generates("com.microsoft::AttnLSTM")
def attention_lstm(d):
    direction = d.pick("forward", "reverse", "bidirectional")
    directions = 2 if direction == "bidirectional" else 1
    length, batch, hidden = min(d.size(), 4), min(d.size(), 3), d.size(empty=False)
    features, places, depth, units, layer = (d.size() for _ in range(5))
    has_layer = d.chance()

    def values(*shape):
        return d.tensor("T", shape, -0.5, 0.5)

    inputs = [
        values(length, batch, features),
        values(directions, 4 * hidden, features + (layer if has_layer else depth)),
        values(directions, 4 * hidden, hidden),
        values(directions, 8 * hidden),
        d.tensor("T1", [batch], d.pick(0, 1, 1, 1), length) if d.chance() else None,
        values(directions, batch, hidden),
        values(directions, batch, hidden),
        values(directions, 3 * hidden),
        values(directions, hidden, units),
        values(directions, depth, units),
        values(directions, units) * 4,
        values(batch, places, depth),
        d.tensor("T1", [batch], 1, places) if d.chance() else None,
        values(directions, hidden + depth, layer) if has_layer else None,
    ]
    return d.case(
        inputs,
        hidden_size=hidden,
        direction=direction,
        clip=d.pick(None, None, 0.4),
        input_forget=int(d.chance(0.2)),
        **(activations(d, 3 * directions) if d.chance(0.3) else {}),
    )


def precision(d):
    """ORT runs these operators' function bodies, which round each stage to float16."""
    return {"atol": 4e-3} if d.dtype("T").itemsize == 2 else {}


@generates("CausalConvWithState")
def causal_conv(d):
    batch, channels, length, taps = min(d.size(), 2), d.size(empty=False), d.size(), d.randint(1, 4)
    dilation = d.pick(1, 2) if d.has("dilation") else 1
    shapes = [
        [batch, channels, length],
        [channels, 1, taps],
        [channels],
        [batch, channels, (taps - 1) * dilation],
    ]
    inputs = [d.tensor("T", shape, -0.5, 0.5) for shape in shapes]
    return d.case(
        inputs, settings=precision(d), activation=d.pick("none", "silu", "swish"), dilation=dilation
    )


@generates("LinearAttention")
def linear_attention(d):
    batch, length, shared, depth, size = (
        d.pick(1, 2),
        d.pick(1, 2, 4),
        d.pick(1, 2),
        d.pick(1, 4),
        d.pick(1, 3),
    )
    heads, rule = shared * d.pick(1, 2), d.pick("linear", "gated", "delta", "gated_delta")

    def tokens(width, low=-0.5, high=0.5):
        return d.tensor("T", [batch, length, width], low, high)

    inputs = [
        tokens(heads * depth),
        tokens(shared * depth),
        tokens(shared * size),
        d.tensor("T", [batch, shared, depth, size], -0.5, 0.5),
        tokens(shared * d.pick(1, depth), -1, 0) if "gated" in rule else None,
        tokens(d.pick(1, shared), 0, 1) if "delta" in rule else None,
    ]
    attributes = {"q_num_heads": heads, "kv_num_heads": shared, "update_rule": rule}
    return d.case(inputs, 2, precision(d), scale=d.pick(0.0, 0.3), **attributes)


def offsets(d, batch):
    """Where each sequence starts, and where the last one ends."""
    return np.cumsum([0, *(d.pick(0, 1, 1, 2, 5, 40) for _ in range(batch))]).astype(np.int32)


def capture(d, batch):
    capacity = d.pick(0, 0, 1, 3, 8)
    return capacity, d.tensor(np.int32, [batch], -1, 9) if capacity else None


@generates("com.microsoft::CausalConvWithState", "com.microsoft::VarlenCausalConvWithState")
def contrib_causal_conv(d):
    batch, taps, dilation = min(d.size(), 3), d.randint(1, 5), d.pick(1, 1, 2, 3)
    channels, kept = 520 if d.chance(0.05) else d.size(), (taps - 1) * dilation
    attributes = {"activation": d.pick("none", "silu", "swish"), "dilation": dilation}

    def values(*shape):
        return d.tensor("T", shape, -1, 1)

    if d.has("cumulative_sequence_length"):
        starts, (capacity, counts) = offsets(d, batch), capture(d, batch)
        inputs = [values(starts[-1], channels), values(channels, 1, taps), starts, values(channels)]
        inputs += [values(batch, channels, kept), counts]
        return d.case(inputs, state_update_capacity=capacity, **attributes)
    last = d.flag()
    axes = [channels, d.pick(1, 2)] if last and d.chance() else [channels]
    x, past = (values(batch, n, *axes) if last else values(batch, channels, n) for n in (d.size(), kept))
    inputs = [x, values(math.prod(axes), 1, taps), values(math.prod(axes)), past]
    return d.case(inputs, 2, channels_last=last, ndim=1, **attributes)


def unit_rows(d, *shape):
    """The delta rule diverges unless the keys are this short."""
    return d.tensor("T", shape, -(shape[-1] ** -0.5), shape[-1] ** -0.5)


def head_sizes(d):
    return d.pick(1, 3, 8, 20), d.pick(1, 3, 32, 37, 64)


@generates("com.microsoft::LinearAttention")
def contrib_linear_attention(d):
    batch, length, (depth, size) = min(d.size(), 2), d.pick(1, d.size(), 70), head_sizes(d)
    states, rule = d.pick(1, 2, 4), d.pick("linear", "gated", "delta", "gated_delta")
    queries, keys = d.pick(1, 2, 4, 8), d.pick(1, states, max(states // 2, 1))
    inputs = [
        unit_rows(d, batch, length, queries, depth).reshape(batch, length, queries * depth),
        unit_rows(d, batch, length, keys, depth).reshape(batch, length, keys * depth),
        d.tensor("T", [batch, length, states * size], -0.5, 0.5),
        d.tensor("T", [batch, states, depth, size], -0.5, 0.5),
        d.tensor("T", [batch, length, states * d.pick(1, depth)], d.pick(-0.1, -1, -120), 0),
        d.tensor("T", [batch, length, d.pick(1, states)], 0, 1),
    ]
    attributes = {"q_num_heads": queries, "kv_num_heads": states, "update_rule": rule}
    return d.case(inputs, scale=d.pick(0.0, 0.3), chunk_size=d.pick(None, 16), **attributes)


@generates("com.microsoft::GatedDeltaNet")
def gated_delta_net(d):
    batch, keys, (depth, size) = d.randint(1, 3), d.pick(1, 2), head_sizes(d)
    heads, rule = keys * d.pick(1, 2, 3), d.pick("linear", "gated", "delta", "gated_delta")
    starts, length = offsets(d, batch) if d.chance(0.4) else None, d.pick(1, d.size(), 40)
    tokens = d.pick([batch, length], [batch * length]) if starts is None else [starts[-1]]
    qkv = [unit_rows(d, *tokens, *each) for each in ([keys, depth], [keys, depth], [heads, size])]
    if d.chance(0.3):
        qkv = [np.concatenate([x.reshape(*tokens, math.prod(x.shape[-2:])) for x in qkv], -1), None, None]
    gate, squashes = d.pick("none", "none", "softplus", "qwen", "sigmoid", "kda"), d.flag()
    decays, gate_type = d.pick([heads], [heads, depth]), d.pick("T", np.float32)
    capacity, counts = capture(d, batch)
    inputs = [
        *qkv,
        starts,
        d.tensor(gate_type, tokens + decays, -3, 0 if gate == "none" else 3) if "gated" in rule else None,
        d.tensor(gate_type, [*tokens, heads], -squashes, 1) if "delta" in rule else None,
        d.tensor("TS", [batch, heads, size, depth], -0.5, 0.5),
        None if gate == "none" else d.tensor("TS", [heads], -2, 2),
        None if gate == "none" else d.tensor("TS", d.pick([heads], decays, [math.prod(decays)]), -1, 1),
        counts,
        np.int32([d.flag()]) if d.chance(0.3) else None,
    ]
    return d.case(
        inputs,
        update_rule=rule,
        gate_activation=gate,
        gate_lower_bound=d.pick(None, -1.5),
        beta_activation="sigmoid" if squashes else "none",
        qk_l2_norm=d.flag(),
        scale=d.pick(0.0, 0.3),
        state_update_capacity=capacity,
    )


@generates("com.microsoft::LinearAttentionGate")
def linear_attention_gate(d):
    shape = d.shape(low=1)
    per_head = [d.tensor("TF", d.pick(shape[-1:], [1, shape[-1]])) for _ in range(2)]
    return d.case([d.tensor("T", shape, -30, 30, edge=True), *per_head, d.tensor("T", shape, edge=True)])


@generates("com.microsoft::GatedRMSNorm")
def gated_rms_norm(d):
    group = d.size(empty=False)
    shape = [*d.shape(high=2), group * d.pick(1, 1, 3)]
    inputs = [d.tensor("T", shape), d.tensor("T", d.pick([group], [1, group])), d.tensor("T", shape)]
    return d.case(inputs, activation=d.pick("silu", "swish", "sigmoid"), epsilon=d.pick(None, 0.1))


@generates("com.microsoft::GatedAdd")
def gated_add(d):
    shape = d.shape(low=1)
    return d.case([d.tensor("T", each) for each in (shape, shape, [*shape[:-1], 1])])
