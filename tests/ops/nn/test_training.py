import numpy as np

from support import Case, random, table

SCORES = random(3, 4, 5)
TARGETS = random(3, 5, dtype=np.int64, low=0, high=4)
WEIGHTS = random(4, low=0.5)
LOSSES = ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")

test_losses = table(
    [
        Case(op, [SCORES, TARGETS, *weights], {"reduction": reduction} | ignored)
        for op in LOSSES
        for reduction in ("none", "sum", "mean")
        for weights, ignored in [([], {}), ([WEIGHTS], {"ignore_index": 2})]
    ],
    Case("SoftmaxCrossEntropyLoss", [SCORES.astype(np.float64), TARGETS.astype(np.int32)], outputs=2),
    Case(LOSSES[0], [np.float16([[1, 2], [3, 4]]), [1, -7]], {"ignore_index": -7}, expected=np.float16(-2)),
    Case(LOSSES[1], [SCORES[:0], TARGETS[:0]], {"reduction": "sum"}, expected=0.0),
    [Case(op, [SCORES, TARGETS + 1], error="target 4 is out of range") for op in LOSSES],
    Case(LOSSES[0], [SCORES, TARGETS[:2]], error="targets have the shape"),
    Case(LOSSES[0], [SCORES, TARGETS, WEIGHTS[:3]], error="weights have the shape"),
)


def optimizer(op, attributes, updates, states, shapes, dtype=np.float32, **options):
    tensors = [
        random(*shape, dtype=dtype, low=0.1, seed=group) for group in range(2 + states) for shape in shapes
    ]
    outputs = len(shapes) * (1 + states)
    return Case(
        op,
        [dtype(0.1), updates, *tensors],
        attributes,
        domain="ai.onnx.preview.training",
        outputs=outputs,
        **options,
    )


MOMENTUM = {"alpha": 0.9, "beta": 0.5, "norm_coefficient": 0.25}

test_optimizers = table(
    [
        optimizer(op, attributes, updates, states, [(2, 3), (5,)])
        for op, attributes, states in [
            ("Adagrad", {"decay_factor": 0.5, "norm_coefficient": 0.25}, 1),
            ("Adam", {"beta": 0.75, "norm_coefficient": 0.25, "norm_coefficient_post": 0.125}, 2),
            ("Momentum", MOMENTUM | {"mode": "standard"}, 1),
            ("Momentum", MOMENTUM | {"mode": "nesterov"}, 1),
        ]
        for updates in (0, 3)
    ],
    optimizer("Adagrad", {"decay_factor": 0.5}, 2, 1, [(7,)], np.float64),
    optimizer("Adam", {}, 1, 1, [(2,)], error="needs 4 inputs"),
    optimizer("Momentum", MOMENTUM | {"mode": "other"}, 1, 1, [(2,)], error="mode"),
)
