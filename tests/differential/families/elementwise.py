"""Functions, activations, arithmetic, logic, casts and random numbers."""

import numpy as np

from differential.draw import is_float, is_integer
from differential.generators import generates

RANDOM = {"random": True}


@generates(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid",
    "HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin",
    "Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu",
)
def unary(d):
    attributes = {
        name: d.pick(0.5, 1.0, 2.0, 0.25, -0.5, 0.0) if rule.type.name == "FLOAT" else d.flag()
        for name, rule in sorted(d.schema.attributes.items())
        if rule.type.name in ("FLOAT", "INT")
    }
    x = d.tensor(d.schema.inputs[0].name, d.shape(), edge=True)
    # ORT computes Shrink in float, also for doubles.
    return d.case(
        [x],
        settings={"atol": 1e-6} if d.op == "Shrink" else {},
        approximate=d.pick("none", "tanh"),
        **attributes,
    )


def operands(d, names):
    shape = d.shape()
    return [d.tensor(name, d.broadcastable(shape), edge=True) for name in names]


@generates(
    "Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual Mul Or PRelu Sub",
    "Where Xor",
)
def broadcasting(d):
    return d.case(operands(d, [parameter.name for parameter in d.schema.inputs]))


@generates("Div Mod")
def division(d):
    a, b = operands(d, "AB")
    if is_integer(b.dtype) and d.chance(0.95):
        b[b == 0] = 3
    return d.case([a, b], fmod=d.flag() or int(is_float(a.dtype) and d.chance(0.8)))


@generates("Pow")
def power(d):
    shape = d.shape()
    exponent = d.tensor("Y", d.broadcastable(shape), -3, 3, edge=True)
    if d.chance(0.4):
        exponent = d.array("Y", d.pick(2, 3, 0.5, 1, 0, 2.5)).reshape([1] * d.randint(0, 2))
    return d.case([d.tensor("X", d.broadcastable(shape), edge=True), exponent])


@generates("BitShift")
def bit_shift(d):
    x, y = operands(d, "XY")
    y = y if d.chance(0.2) else d.tensor("Y", y.shape, 0, 8 * y.itemsize + 1)
    return d.case([x, y], direction=d.pick("LEFT", "RIGHT"))


@generates("Max Mean Min Sum")
def variadic(d):
    count = d.randint(1, 4)
    if d.version >= 8:
        return d.case(operands(d, ["T"] * count))
    shape = d.shape()
    return d.case([d.tensor("T", shape, edge=True) for _ in range(count)])


@generates("Clip")
def clip(d):
    x, low, high = (d.tensor("T", shape, edge=True) for shape in (d.shape(), [], []))
    return d.case([x, low, high], min=float(low), max=float(high))


NUMERALS = (
    "0 1 -1 7 +3 007 100 300 -129 70000 2.5 -2.5 1e3 1e-3 .5 5. 0x10 NaN nan INF -INF +INF inf -Infinity "
    "3000000000 9007199254740993 18446744073709551615 1e39 1e-50 12abc 1,5 1.5f"
)


def castable(d):
    shape = d.shape()
    if d.dtype("T1").kind == "O":
        texts = [*NUMERALS.split(), " 4", "4 "]
        chosen = d.sample(texts, 2) if d.chance(0.7) else texts[:6]
        return np.array(d.choices(chosen, k=int(np.prod(shape))), object).reshape(shape)
    bound = d.pick(1e-3, 4, 4, 100, 300, 7e4, 1e10)
    return d.tensor("T1", shape, -bound * d.flag(), bound, edge=True)


@generates("Cast CastLike")
def cast(d):
    attributes = {"saturate": d.flag(), "round_mode": d.pick("up", "down", "nearest")}
    return d.case([castable(d), d.tensor("T2", d.shape())], to=d.element_type("T2"), **attributes)


@generates("BitCast")
def bit_cast(d):
    x = d.tensor("T1", d.shape(), edge=True)
    d.types["T2"] = d.choice([t for t in d.allowed_types["T2"] if d.dtype(t).itemsize == x.itemsize])
    return d.case([x], to=d.element_type("T2"))


@generates("RandomNormal RandomUniform RandomNormalLike RandomUniformLike Bernoulli")
def random_tensor(d):
    like = d.has("input")
    x = d.tensor("input", d.shape(), 0, 1) if like else None
    dtype = d.element_type("T2" if like else "T")
    numbers = {name: d.pick(0.5, 1.0, 2.0) for name in ("mean", "scale", "high", "seed")}
    return d.case([x], settings=RANDOM, shape=d.shape(), dtype=dtype, low=d.pick(0.0, -1.0), **numbers)


@generates("Multinomial")
def multinomial(d):
    x = d.tensor("input", d.shape(2), edge=True)
    return d.case([x], settings=RANDOM, dtype=d.element_type("T2"), sample_size=d.size(), seed=1.0)


@generates("Dropout")
def dropout(d):
    x, ratio = d.tensor("data", d.shape(), edge=True), d.pick(0.0, 0.0, 0.5, 0.9)
    if not d.has("training_mode"):
        return d.case([x], ratio=ratio)
    training = d.chance(0.4)
    inputs = [x, d.array("ratio", ratio if training or d.chance(0.8) else 1), np.array(training)]
    return d.case(inputs, settings={"random": training}, seed=d.randint(0, 9))
