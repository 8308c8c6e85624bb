"""Recurrent cells."""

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
    alphas, betas = ([d.pick(0.3, 0.7) for name in names if ACTIVATIONS[name] > n] for n in (0, 1))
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
        # One step of the 8-bit states. A tie may tip one, and ORT's range leaves out sequences that ended.
        settings = {"atol": 5e-3}
        for position, name, rows in (1, "W", depth), (2, "R", hidden):
            inputs[position] = d.tensor(name, [directions, rows, width], -60, 60)
            shape = [directions, width] if d.chance() else [directions]
            inputs += [d.tensor("W_scale", shape, 0.002, 0.01), d.tensor(name, shape, 0, 0)]
    return d.case(
        inputs,
        settings=settings,
        hidden_size=hidden,
        direction=direction,
        clip=d.pick(None, None, 0.4),
        input_forget=int(d.chance(0.2)),
        linear_before_reset=d.flag(),
        **(activations(d, directions * max(gates - 1, 1)) if d.chance(0.3) else {}),
    )
