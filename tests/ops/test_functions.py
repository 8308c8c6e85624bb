"""Functions of one tensor, and activations."""

import math

import ml_dtypes
import numpy as np

from support import Case, ramp, random, table

HALVES = [np.float16, ml_dtypes.bfloat16]
SPECIALS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-30, 200.0, -200.0]

EVERYWHERE = "Abs Neg Ceil Floor Round Sign Exp Tanh Sigmoid Softplus Sin Cos Tan Atan Sinh Cosh Asinh Expm1"
ACTIVATIONS = "Relu LeakyRelu HardSigmoid HardSwish Swish Elu Selu Celu Mish Softsign ThresholdedRelu Shrink"
RANGES = dict.fromkeys(f"{EVERYWHERE} {ACTIVATIONS}".split(), (-4, 4)) | {
    **dict.fromkeys(["Log", "Sqrt", "Reciprocal", "Log1p"], (0.01, 50)),
    **dict.fromkeys(["Asin", "Acos", "Atanh"], (-0.99, 0.99)),
    "Acosh": (1, 50),
}


def exact(op, function, x, attributes=None):
    """A case against a Python function in double precision."""
    return Case(
        op, [x], attributes or {}, expected=np.vectorize(function)(x.astype(np.float64)).astype(x.dtype)
    )


def gelu(x):
    return x / 2 * math.erfc(-x / math.sqrt(2))


def gelu_tanh(x):
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


test_floats = table(
    Case(op, [random(2, 3, 7, dtype=dtype, low=low, high=high)])
    for op, (low, high) in RANGES.items()
    for dtype in (np.float32, np.float64)
)

test_error_function = table(
    exact(op, function, random(40, dtype=dtype, low=-5, high=5), attributes)
    for op, function, attributes in [
        ("Erf", math.erf, {}),
        ("Gelu", gelu, {}),
        ("Gelu", gelu_tanh, {"approximate": "tanh"}),
    ]
    for dtype in [np.float32, np.float64, *HALVES]
)

test_halves = table(
    exact(op, function, random(40, dtype=dtype, low=0.1, high=5))
    for op, function in [
        ("Exp", math.exp),
        ("Log", math.log),
        ("Sin", math.sin),
        ("Softsign", lambda x: x / (1 + x)),
    ]
    for dtype in HALVES
)

test_special_values = table(
    (
        Case(op, [SPECIALS])
        for op in [
            "Abs",
            "Neg",
            "Ceil",
            "Floor",
            "Round",
            "Sign",
            "Exp",
            "Log",
            "Sqrt",
            "Tanh",
            "Relu",
            "Elu",
            "Selu",
        ]
    ),
    Case("Sigmoid", [SPECIALS], expected=[[np.nan, 1, 0, 0.5, 0.5, 0.5, 1, 0]]),
    Case("Softplus", [[np.nan, np.inf, -np.inf, 200, -200]], expected=[[np.nan, np.inf, 0, 200, 0]]),
    Case("Round", [[0.5, 1.5, 2.5, -2.5]], expected=[[0.0, 2, 2, -2]]),
    Case("Elu", [[-1e-10]], expected=[[-1e-10]], atol=0),
)

test_integers = table(
    (
        Case(op, [random(20, dtype=dtype)])
        for op in ["Abs", "Neg", "Sign", "Relu"]
        for dtype in [np.int8, np.int64]
    ),
    (Case(op, [np.uint64([0, 5, 2**64 - 1])]) for op in ["Abs", "Sign"]),
    Case("Erf", [np.int32([0, 1, 9, -9])], opset=9, expected=np.int32([0, 0, 1, -1])),
    Case(
        "Shrink",
        [np.int32([-4, -1, 0, 1, 4])],
        {"bias": 1.0, "lambd": 1.5},
        expected=np.int32([-3, 0, 0, 0, 3]),
    ),
)

X = random(3, 11, low=-4, high=4)

test_attributes = table(
    Case("LeakyRelu", [X], {"alpha": -2.0}, opset=7),
    Case("HardSigmoid", [X], {"alpha": 0.4, "beta": 0.1}),
    Case("Swish", [X], {"alpha": 1.702}),
    Case("Elu", [X], {"alpha": 0.3}),
    Case("Celu", [X], {"alpha": 2.0}),
    Case("Selu", [X], {"alpha": 2.0, "gamma": 3.0}),
    Case("ThresholdedRelu", [X], {"alpha": -1.0}),
    Case("Shrink", [X], {"bias": 0.5, "lambd": 1.5}),
    Case("SwiGLU", [X, random(3, 11)], {"alpha": 2.0}),
    (Case("GeGLU", [X, random(3, 11)], {"approximate": form}) for form in ["none", "tanh"]),
    Case("SwiGLU", [X, random(11)], error="differ in shape"),
    Case("Gelu", [X], {"approximate": "fast"}, error="approximate must be"),
)

test_prelu = table(
    (Case("PRelu", [random(2, 3, 4, 5), random(*shape)]) for shape in [(), (1,), (5,), (3, 1, 1)]),
    (
        Case("PRelu", [random(9, dtype=t), random(9, dtype=t, seed=1)])
        for t in [np.float64, np.int32, np.uint32]
    ),
    Case("PRelu", [[-1.0, 1.0], [[2.0], [3.0]]], expected=[[[-2.0, 1], [-3, 1]]]),
    Case("PRelu", [ramp(3), ramp(2)], error="broadcast"),
)

test_clip = table(
    (Case("Clip", [X, *bounds]) for bounds in [[], [-1.0], [None, 1.0], [-1.0, 2.0], [2.0, 1.0]]),
    (
        Case("Clip", [random(20, dtype=t, high=9), t(1), t(5)])
        for t in [np.float64, np.float16, np.int8, np.uint64]
    ),
    Case("Clip", [X], {"min": -1.0, "max": 0.5}, opset=7),
    Case("Clip", [X.astype(np.float64)], {"max": 0.5}, opset=10),
    Case("Clip", [[np.nan, np.inf], 0.0, 6.0], expected=[[np.nan, 6]]),
    Case("Clip", [[1.0, 5.0], np.nan, 3.0], expected=[[1.0, 3]]),
    Case("Clip", [[np.inf], 0.0], expected=np.float32([np.finfo(np.float32).max])),
    Case("Clip", [np.float16([np.inf, -np.inf])], expected=np.float16([65504, -65504])),
    Case("Clip", [np.float16([np.inf, -1]), np.float16(0)], expected=np.float16([65504, 0])),
    Case("Clip", [[2**62 + 1], 2**62 + 3], expected=[[2**62 + 3]]),
    Case("Clip", [7.0, [0.0], [6.0]], expected=[6.0]),
    Case("Clip", [X, [0.0, 1.0]], error="must be a scalar"),
)
