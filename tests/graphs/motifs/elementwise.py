"""Element-wise."""

import math

from onnx import TensorProto, helper

from graphs.builder import require


def activation(g, x=None):
    x = x or g.some()
    op = g.op

    def gelu():
        inner = op("Div", x, math.sqrt(2)) if g.chance(0.7) else op("Mul", x, math.sqrt(0.5))
        return product(g, x, op("Add", op("Erf", inner), 1), 0.5)

    def tanh_gelu():
        cube = op("Pow", x, 3) if g.chance(0.6) else op("Mul", x, op("Mul", x, x))
        inner = op("Mul", op("Add", x, op("Mul", cube, 0.044715)), math.sqrt(2 / math.pi))
        return product(g, x, op("Add", op("Tanh", inner), 1), 0.5)

    def hard_swish():
        clipped = op("Clip", op("Add", x, 3), bound(g, 0), bound(g, 6))
        return op("Div", op("Mul", x, clipped), 6) if g.chance(0.5) else product(g, x, clipped, 1 / 6)

    def swoosh():
        shifted = op("Sub", x, g.pick(1, 4))
        spelt = op(
            "Add",
            op("Max", g.number(0), shifted),
            op("Log", op("Add", op("Exp", op("Neg", op("Abs", shifted))), 1)),
        )
        return op("Sub", op("Sub", spelt, op("Mul", x, 0.08)), 0.035)

    return g.pick(
        gelu,
        tanh_gelu,
        hard_swish,
        swoosh,
        lambda: op("Relu", x),
        lambda: op(
            "Clip", x, *(g.pick(None, bound(g, limit)) for limit in g.pick((0, 6), (-1, 0.5), (1, -1)))
        ),
        lambda: op("Mul", x, op("Sigmoid", x if g.chance(0.7) else op("Mul", x, 1.702))),
        lambda: op(
            "Mul", x, op("HardSigmoid", x, alpha=g.pick(1 / 6, 1 / 6, None), beta=g.pick(None, 0.5, 0.25))
        ),
        lambda: op("Mul", x, op("Tanh", op("Softplus", x))),
        lambda: op("Log", op("Add", op("Exp", x), 1)),
        lambda: op("LeakyRelu", x, alpha=g.pick(None, 0.1, 2.0, -0.5)),
        lambda: op("PRelu", x, g.partner(x.dims, widens=False)),
        lambda: op("Gelu", x, approximate=g.pick("none", "tanh")) if g.opset >= 20 else op("Elu", x),
        lambda: op(
            g.pick("Abs", "Neg", "Sigmoid", "Tanh", "Erf", "Exp", "Sin", "Softplus", "Floor", "Sign"), x
        ),
        lambda: op(g.pick("Sqrt", "Log", "Reciprocal"), op("Add", op("Abs", x), 0.5)),
        lambda: op("Pow", op("Add", op("Abs", x), 0.5), g.pick(2, 3, 0.5, -0.5, -1, 1, 0)),
    )()


def bound(g, limit):
    return g.constant(limit, g.dtype)


def product(g, *factors):
    first, second, third = g.random.sample(factors, 3)
    return g.op("Mul", g.op("Mul", first, second), third)


def arithmetic(g, x=None):
    x = x or g.some()
    name = g.pick("Add", "Add", "Add", "Mul", "Mul", "Sub", "Div", "Max", "Min", "Sum")
    if g.chance(0.2):
        other = g.number(g.pick(0, 1, 1, -1, 2))
    elif name == "Div":
        other = g.weights(x.dims[g.random.randint(0, x.rank) :], 1, 8)
    else:
        other = g.partner(x.dims)
    return g.op(name, *((other, x) if g.chance(0.25) else (x, other)))


def batch_norm(g, x=None):
    x = x or g.some(2, 3, 4)
    require(x.rank >= 2 and g.opset >= 14)  # onnx.reference trains in earlier opsets
    channels = x.dims[1:2]
    statistics = [g.weights(channels) for _ in range(3)] + [g.weights(channels, 1, 8)]
    return g.op("BatchNormalization", x, *statistics, epsilon=g.pick(None, 0.25))


def epilogue(g, x):
    for _ in range(g.pick(0, 1, 1, 2, 3, 4)):
        x = g.pick(
            arithmetic,
            arithmetic,
            arithmetic,
            activation,
            activation,
            batch_norm if g.opset >= 14 and x.rank > 1 else activation,
        )(g, x)
    return x


def chain(g):
    return epilogue(g, arithmetic(g))


def selection(g):
    x = g.some()
    condition = g.op(g.pick("Less", "Greater", "Equal"), x, g.partner(x.dims))
    if g.chance(0.3):
        condition = g.op("Not", condition)
    if g.chance(0.3):
        return g.op("Mul", x, to_real(g, condition))
    return g.op("Where", condition, *g.random.sample([x, g.partner(condition.dims)], 2))


def to_real(g, x):
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(g.dtype))


def casts(g):
    types = (
        TensorProto.FLOAT16,
        TensorProto.INT32,
        TensorProto.INT64,
        TensorProto.BOOL,
        TensorProto.DOUBLE,
        TensorProto.FLOAT,
    )
    return to_real(g, g.op("Cast", g.some(), to=g.pick(*types)))
