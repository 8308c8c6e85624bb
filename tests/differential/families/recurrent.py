"""Recurrent cells, and other operators that carry a state."""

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
