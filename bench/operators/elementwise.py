"""Element-wise operators, casts, quantisation and generators."""

from collections.abc import Iterator
from itertools import permutations, product

from bench.operators.case import (
    FLOATS,
    IMAGE,
    INTEGERS,
    MATRIX,
    NUMBERS,
    TOKENS,
    Case,
    f32,
    fed,
    fixed,
    literal,
    onnx_type,
    weights,
)

SMALL = (64, 1024)
FUNCTIONS = {  # by the range of their argument
    (-3, 3): "Exp Erf Sin Cos Tan Atan Sinh Cosh Tanh Asinh Sigmoid Softplus Softsign Elu Selu Celu Gelu "
    "Mish Swish HardSigmoid HardSwish LeakyRelu ThresholdedRelu Ceil Floor Round IsNaN IsInf "
    "com.microsoft::Gelu com.microsoft::FastGelu com.microsoft::QuickGelu",
    (-0.99, 0.99): "Asin Acos Atanh",
    (1, 50): "Log Sqrt Reciprocal Acosh",
}
BROADCASTS = [
    (MATRIX, ()), ((), MATRIX), (MATRIX, (1024,)), (MATRIX, (256, 1)), ((256, 1), (1, 1024)),
    (IMAGE, (64, 1, 1)), ((256, 256, 3), (3,)), ((65536, 4), (65536, 1)), ((300, 1, 2), (1, 300, 2)),
]  # fmt: skip


def _unary() -> Iterator[Case]:
    for bounds, names in FUNCTIONS.items():
        yield from (Case(op, [fed(t, SMALL, *bounds)]) for op in names.split() for t in FLOATS)
    yield from (Case("Gelu", [fed(t, SMALL)], {"approximate": "tanh"}) for t in FLOATS)
    yield from (Case(op, [fed("f32", SMALL, 0, 5000)], note="large") for op in ("Sin", "Cos"))
    for t in NUMBERS:
        yield from (Case(op, [fed(t, MATRIX)]) for op in ("Abs", "Neg", "Sign", "Relu", "BitwiseNot"))
        yield Case("Clip", [fed(t, MATRIX), literal(1, t), literal(50, t)])
        yield Case("Shrink", [fed(t, SMALL)], {"lambd": 1.0, "bias": 1.0})
    yield Case("Not", [fed("bool", MATRIX)])
    yield Case("Dropout", [f32(*MATRIX)])
    yield Case("com.microsoft::BiasGelu", [f32(*TOKENS), weights(384)])


def _binary() -> Iterator[Case]:
    names = (
        "Add Sub Mul Min Max Equal Less Greater LessOrEqual GreaterOrEqual BitwiseAnd BitwiseOr BitwiseXor"
    )
    for t in NUMBERS:
        x, small, divisor = fed(t, MATRIX), fed(t, SMALL), fed(t, SMALL, 1, 50)
        yield from (Case(op, [x, x]) for op in names.split())
        for y in divisor, literal(7, t):
            yield Case("Div", [small, y])
            yield from (Case("Mod", [small, y], {"fmod": fmod}) for fmod in range(t in FLOATS, 2))
        yield Case("Where", [fed("bool", MATRIX), x, x])
        yield Case("Where", [fed("bool", (256, 1)), x, literal(0, t)])
    for t, direction in product(INTEGERS, ("LEFT", "RIGHT")):
        for y in fed(t, MATRIX, 0, 8), literal(3, t):
            yield Case("BitShift", [fed(t, MATRIX), y], {"direction": direction})
    for (a, b), t in product(BROADCASTS, ("f32", "f64", "i64", "i32", "u8")):
        yield from (Case(op, [fed(t, a), fed(t, b)]) for op in ("Add", "Mul", "Max", "Less"))
    for op, shape in product(("And", "Or", "Xor", "Equal"), (MATRIX, (1024,), (256, 1))):
        yield Case(op, [fed("bool", MATRIX), fed("bool", shape)])
    yield Case("Equal", [fed("string", (4096,)), fed("string", (4096,))])
    for t in FLOATS:
        yield from (Case(op, [fed(t, MATRIX)] * 4) for op in ("Sum", "Mean", "Max"))
        yield Case("PRelu", [fed(t, IMAGE), weights(64, 1, 1, kind=t)])
        base = fed(t, SMALL, 0.1, 4)
        yield from (Case("Pow", [base, literal(e, t)]) for e in (2, 3, 4, 0.5, -0.5, -1, 1.5, 2.2))
        yield from (Case("Pow", [base, fed(e, SMALL, 0, 4)]) for e in (t, "i64"))
        yield Case("Pow", [literal(10, t), fed(t, SMALL)])
    for t in "i64", "i32":
        yield from (Case("Pow", [fed(t, SMALL), e]) for e in (literal(2, t), fed(t, SMALL, 0, 4), 2.0))
        yield Case("PRelu", [fed(t, IMAGE), weights(64, 1, 1, kind=t)])


def _casts() -> Iterator[Case]:
    for source, target in permutations([*NUMBERS, "bool"], 2):
        x = fed(source, MATRIX, 0, 2 if source == "bool" else 100)
        yield Case("Cast", [x], {"to": onnx_type(target)}, note=target)
    for t in "f32", "i64":
        yield Case("Cast", [fed(t, (4096,))], {"to": onnx_type("string")}, note="string")
        texts = "s = Cast<to=8>(x0) y0 = CastLike(s, x0)"
        yield Case("Cast", [fed(t, (4096,))], nodes=texts, note="to string and back")
    for name, code in {"bfloat16": 16, "float8e4m3fn": 17, "float8e5m2": 19}.items():
        there_and_back = f"n = Cast<to={code}>(x0) y0 = Cast<to=1>(n)"
        yield Case("Cast", [f32(*SMALL)], nodes=there_and_back, note=f"to {name} and back")
    yield Case("CastLike", [fed("i32", MATRIX), f32(1)])
    yield Case("BitCast", [f32(*MATRIX)], {"to": onnx_type("i32")})


def _quantisation() -> Iterator[Case]:
    scalings = [((), {}), ((256,), {"axis": 0}), ((1024,), {"axis": 1}), ((256, 32), {"block_size": 32})]
    for t, (shape, attributes) in product(("u8", "i8", "u16", "i16", "i32"), scalings):
        scale, zero = fixed(fed("f32", shape, 0.02, 0.1)), fixed(fed(t, shape, 0, 1 if t == "i32" else 9))
        yield Case("QuantizeLinear", [f32(*MATRIX), scale, zero], attributes, note=t, steps=1)
        yield Case("DequantizeLinear", [fed(t, MATRIX), scale, zero], attributes)
    yield Case("DynamicQuantizeLinear", [f32(*MATRIX)], outputs=3, steps=1)
    for t in "u8", "i8":
        x, scaling = fed(t, IMAGE), [0.05, literal(3, t)]
        for op in "QLinearAdd", "QLinearMul":
            yield Case(f"com.microsoft::{op}", [x, *scaling, x, *scaling, *scaling], steps=1)
        for op in "QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool":
            yield Case(f"com.microsoft::{op}", [x, *scaling, *scaling], steps=1)


def _generators() -> Iterator[Case]:
    for op in "RandomNormal", "RandomUniform":
        yield Case(op, [], {"shape": list(SMALL)}, random=True)
        yield Case(f"{op}Like", [f32(*SMALL)], random=True)
    yield Case("Bernoulli", [fed("f32", SMALL, 0, 1)], random=True)
    yield Case("Multinomial", [f32(16, 4096)], {"sample_size": 16}, random=True)
    yield Case("Dropout", [f32(*SMALL), 0.5, True], random=True)
    for t in "f32", "f64", "i64", "i32":
        yield Case("Range", [fed(t, (), 0, 0 if t in FLOATS else 1), literal(100000, t), literal(1, t)])
    for op in "HannWindow", "HammingWindow", "BlackmanWindow":
        yield Case(op, [fed("i64", (), 4096, 4097)])
    yield Case("MelWeightMatrix", [fed("i64", (), 80, 81), 2048, 16000, 0.0, 8000.0])


def cases() -> Iterator[Case]:
    for part in _unary, _binary, _casts, _quantisation, _generators:
        yield from part()
