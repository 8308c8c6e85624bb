"""Matrix products and convolutions of quantised operands."""

import itertools

import ml_dtypes as ml
import numpy as np

from support import Case, random, reference, table
from support.quantized import MICROSOFT, centred, codes, dequantize, i8, pack_bits, saturate, scales, u8

SIGNS = list(itertools.product([u8, i8], repeat=2))

# A, B, and the shapes of their parameters.
SHAPES = [
    ((7, 37), (37, 70), (), ()),
    ((2, 9, 64), (64, 130), (1,), (130,)),
    ((5, 8), (8, 5), (5,), (5,)),
    ((2, 3, 5, 8), (2, 3, 8, 4), (2, 3, 5, 1), (2, 3, 1, 4)),
    ((2, 1, 5, 6), (3, 6, 4), (5, 1), (3, 1, 4)),
    ((2, 5, 6), (6, 4), (), (2, 1, 4)),
    ((12,), (2, 12, 3), (), ()),
    ((2, 3, 12), (12,), (), ()),
    ((3, 0), (0, 4), (), (4,)),
    ((0, 3), (3, 4), (), ()),
]


def by_row(values):
    return values[:, None] if values.ndim == 1 else values


def factors(shapes, a_type, b_type):
    """A, its zero, B, its zero, and the exact product."""
    types = [a_type, b_type] * 2
    a, b, a_zero, b_zero = (
        codes(*s, dtype=t, seed=i) for i, (s, t) in enumerate(zip(shapes, types, strict=True))
    )
    return a, a_zero, b, b_zero, np.int32(centred(a, by_row(a_zero)) @ centred(b, b_zero))


def matmul_cases(shapes, a_type, b_type):
    a, a_zero, b, b_zero, sums = factors(shapes, a_type, b_type)
    yield Case("MatMulInteger", [a, b, a_zero, b_zero], expected=sums)
    a_scale, b_scale = scales(*a_zero.shape), scales(*b_zero.shape, seed=1)
    real = np.float32(sums) * (by_row(a_scale) * b_scale)
    bias = random(b.shape[-1] if b.ndim > 1 else 1)
    for both in (by_row(a_scale), b_scale), (b_scale, by_row(a_scale)), (by_row(a_scale) * b_scale, 1.0):
        inputs = [a, b, *both, a_zero, b_zero, bias]
        yield Case("MatMulIntegerToFloat", inputs, domain=MICROSOFT, expected=real + bias)
    inputs = [a, a_scale, a_zero, b, b_scale, b_zero, 0.5, a_type(9)]
    yield Case("QLinearMatMul", inputs, expected=saturate(real * 2, a_type(9)))


def gemm_case(c, quantized, **attributes):
    a, a_zero, b, b_zero, sums = factors([(6, 21), (21, 18), (), (18,)], u8, i8)
    real = np.float32(sums + (0 if c is None else c)) * (attributes.get("alpha", 1) * scales() * scales(18))
    a, b = (x.T.copy() if attributes.get(flag) else x for x, flag in [(a, "transA"), (b, "transB")])
    inputs = [a, scales(), a_zero, b, scales(18), b_zero, c, *([0.5, u8(100)] if quantized else [])]
    expected = saturate(real * 2, u8(100)) if quantized else real
    return Case("QGemm", inputs, attributes, domain=MICROSOFT, expected=expected)


def dynamic_case():
    x, b, b_zero = random(2, 5, 30), codes(30, 20, dtype=i8), codes(20, dtype=i8)
    a, a_scale, a_zero = reference(*Case("DynamicQuantizeLinear", [x], outputs=3).build())
    expected = np.float32(centred(a, a_zero) @ centred(b, b_zero)) * (a_scale * scales(20)) + random(20)
    return Case(
        "DynamicQuantizeMatMul", [x, b, scales(20), b_zero, random(20)], domain=MICROSOFT, expected=expected
    )


def small_float_case():
    a, b = (
        random(*shape, dtype=np.int8, low=-2, high=3).astype(ml.float8_e5m2) for shape in [(3, 4), (4, 2)]
    )
    zero = np.zeros((), ml.float8_e5m2)
    expected = (a.astype(np.float32) @ b.astype(np.float32) * 2).astype(ml.float8_e5m2)
    return Case("QLinearMatMul", [a, 2.0, zero, b, 0.5, zero, 0.5, zero], expected=expected)


test_matmul = table(
    (case for shapes in SHAPES[:2] for signs in SIGNS for case in matmul_cases(shapes, *signs)),
    (case for i, shapes in enumerate(SHAPES[2:]) for case in matmul_cases(shapes, *SIGNS[i % 4])),
    (Case("MatMulInteger", [codes(3, 9, dtype=a), codes(9, 4, dtype=b)]) for a, b in SIGNS),
    (
        Case("MatMulInteger", [np.full((2, 64), 255, u8), np.full((64, 3), b, i8)])
        for b in (-128, -64, 64, 65, 127)
    ),
    gemm_case(None, False),
    gemm_case(codes(18, dtype=np.int16).astype(np.int32), True, transB=1, alpha=0.5),
    gemm_case(np.int32(5000), False, transA=1),
    gemm_case(codes(6, 18, dtype=np.int16).astype(np.int32), True, transA=1, transB=1),
    gemm_case(codes(6, 1, dtype=np.int16).astype(np.int32), False),
    dynamic_case(),
    small_float_case(),
    Case("MatMulInteger", [codes(2, 3), codes(4, 2)], error="A has 3 columns, but B has 4 rows"),
    Case("MatMulInteger", [codes(2, 3), codes(3, 4), codes(3)], error="a_zero_point .* each row"),
    Case("MatMulInteger", [codes(2, 3), codes(3, 4), None, codes(3)], error="b_zero_point .* each column"),
)

CONVOLUTIONS = [
    ((2, 3, 9, 8), (5, 3, 3, 3), {"pads": [1, 2, 0, 1]}),
    ((1, 8, 5, 6), (70, 8, 1, 1), {}),
    ((2, 8, 5, 6), (7, 8, 1, 1), {"strides": [2, 2]}),
    ((1, 4, 3, 3), (7, 4, 1, 1), {"pads": [0, 0, 1, 1]}),
    ((1, 8, 7, 7), (6, 4, 2, 3), {"group": 2, "dilations": [2, 1], "strides": [1, 2], "pads": [1, 1, 1, 1]}),
    ((2, 6, 7, 7), (6, 1, 3, 3), {"group": 6, "pads": [1, 1, 1, 1]}),
    ((1, 2, 300), (4, 1, 270), {"group": 2}),
    ((1, 1, 20), (3, 1, 5), {"auto_pad": "SAME_UPPER"}),
    ((1, 2, 3, 4, 5), (3, 2, 2, 2, 2), {}),
    ((1, 2, 3, 3, 3, 3), (3, 2, 2, 2, 2, 2), {}),
]


def conv_cases(x_shape, w_shape, attributes, x_type, w_type):
    filters, spatial = w_shape[0], (1,) * (len(w_shape) - 2)
    x, w = codes(*x_shape, dtype=x_type), codes(*w_shape, dtype=w_type)
    x_zero, w_zero = codes(dtype=x_type), codes(filters, dtype=w_type)
    operands = [np.float64(centred(x, x_zero)), np.float64(centred(w, w_zero.reshape(-1, 1, *spatial)))]
    sums = np.int32(reference(*Case("Conv", operands, attributes).build())[0])
    yield Case("ConvInteger", [x, w, x_zero, w_zero], attributes, expected=sums)
    bias = random(filters, dtype=np.int32, low=-9999, high=9999)
    scale = (scales() * scales(filters) * 2).reshape(-1, *spatial)
    y = saturate(np.float32(sums + bias.reshape(-1, *spatial)) * scale, x_type(20))
    rest = [scales(), x_zero, w, scales(filters), w_zero, 0.5, x_type(20), bias]
    yield Case("QLinearConv", [x, *rest], attributes, expected=y)
    x, y = (np.moveaxis(image, 1, -1).copy() for image in (x, y))
    yield Case("QLinearConv", [x, *rest], attributes | {"channels_last": 1}, domain=MICROSOFT, expected=y)


test_conv = table(
    (case for i, entry in enumerate(CONVOLUTIONS) for case in conv_cases(*entry, *SIGNS[i % 4])),
    Case("ConvInteger", [codes(1, 2, 4, 4), codes(3, 2, 2, 2)], {"pads": [1, 1, 1, 1]}),
    Case("ConvInteger", [codes(1, 2, 4, 4), codes(3, 3, 2, 2)], error="2 channels, but the weights need 3"),
    Case(
        "ConvInteger", [codes(1, 2, 4, 4), codes(3, 2, 2, 2), None, codes(2)], error="w_zero_point must have"
    ),
)


def nbits_case(rows, k=80, n=70, bits=4, block=32, zeros=None, groups=None, level=0, dtype=np.float32):
    blocks = -(-k // block)
    q = random(n, blocks * block, dtype=u8, low=0, high=1 << bits)
    zero = random(n, blocks, dtype=zeros or u8, low=0, high=1 << bits)
    given = pack_bits(zero, bits) if zeros is u8 else zero if zeros else None
    zero = np.float64(zero) if zeros else np.full((n, blocks), 1 << (bits - 1))
    scale, bias, a = scales(n, blocks, dtype=dtype), random(n, dtype=dtype), random(*rows, k, dtype=dtype)
    if level == 4:
        # Eight bits hold these exactly.
        a = random(*rows, k, dtype=i8, low=-127, high=128).astype(dtype) / 128
        a[..., ::block] = 127 / 128
    group = np.arange(k) // block if groups is None else groups
    expected = np.float64(a) @ ((q[:, :k] - zero[:, group]) * np.float64(scale)[:, group]).T + np.float64(
        bias
    )
    inputs = [a, pack_bits(q, bits).reshape(n, blocks, -1), scale, given, groups, bias]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": level}
    atol = 1e-6 * (1 << bits) if dtype is np.float32 else None
    return Case(
        "MatMulNBits", inputs, attributes, domain=MICROSOFT, expected=expected.astype(dtype), atol=atol
    )


def nbits_inputs(*inputs, expected=None, error=None, **attributes):
    attributes = {"K": 32, "N": 3, "block_size": 16} | attributes
    return Case("MatMulNBits", list(inputs), attributes, domain=MICROSOFT, expected=expected, error=error)


WEIGHTS = [codes(3, 2, 8), scales(3, 2)]

test_nbits = table(
    (
        nbits_case(rows, bits=bits, zeros=zeros, level=level)
        for bits in (2, 4, 8)
        for zeros in (None, u8, np.float32)
        for rows, level in [((), 0), ((3, 5), 0), ((1,), 4), ((3, 5), 4)]
    ),
    (nbits_case((5,), k=600, n=9, block=block, level=level) for block in (16, 128, 512) for level in (0, 4)),
    nbits_case((2,), dtype=np.float16, zeros=u8),
    nbits_case((2,), groups=np.arange(80, dtype=np.int32) // 32),
    nbits_case((2,), groups=np.arange(80, dtype=np.int32) % 3, zeros=u8),
    nbits_inputs(
        random(2, 32), codes(0, 2, 8), scales(0), None, None, random(3), expected=np.tile(random(3), (2, 1))
    ),
    nbits_inputs(random(2, 31), *WEIGHTS, error="A has 31 columns"),
    nbits_inputs(random(2, 32), codes(3, 2, 7), scales(6), error="B must have the shape"),
    nbits_inputs(random(2, 32), codes(3, 2, 8), scales(5), error="scales must have 6 elements"),
    nbits_inputs(random(2, 32), *WEIGHTS, codes(6), error="zero_points must have 3 elements"),
    nbits_inputs(random(2, 32), *WEIGHTS, None, np.full(32, 2, np.int32), error="g_idx holds 2"),
    nbits_inputs(random(2, 32), *WEIGHTS, bits=3, error="bits must be 2, 4 or 8"),
    nbits_inputs(random(2, 32), *WEIGHTS, block_size=24, error="power of two"),
)


RESULT = (0.02, u8(90))


def requantized(op, inputs, real, attributes=None, tail=RESULT):
    expected = saturate(real / RESULT[0], RESULT[1])
    return Case(op, [*inputs, *tail], attributes or {}, domain=MICROSOFT, expected=expected)


def through(op, x, attributes, opset=None):
    return reference(*Case(op, [x], attributes, opset).build())[0]


A, B = [codes(2, 3, 4, 6), scales(), u8(120)], [codes(3, 1, 6), scales(seed=1), u8(7)]
X, Y = dequantize(*A), dequantize(*B)
MASK = random(4, 1, dtype=bool)
POOL = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "strides": [2, 1]}
LAST = {"channels_last": 1}

test_qlinear = table(
    requantized("QLinearAdd", A + B, X + Y),
    requantized("QLinearMul", A + B, X * Y),
    requantized("QLinearSigmoid", A, 1 / (1 + np.exp(-X))),
    requantized("QLinearLeakyRelu", A, np.where(X < 0, X / 4, X), {"alpha": 0.25}),
    requantized("QLinearWhere", [MASK, *A, *B], np.where(MASK, X, Y)),
    requantized("QLinearConcat", [*RESULT, *A, *A], np.concatenate([X, X], 2), {"axis": -2}, tail=()),
    requantized("QLinearSoftmax", A, through("Softmax", X, {"axis": 1}), {"axis": 1, "opset": 13}),
    requantized(
        "QLinearSoftmax",
        A,
        through("Softmax", X.reshape(6, 24), {}).reshape(X.shape),
        {"axis": 2, "opset": 11},
    ),
    requantized("QLinearAveragePool", A, through("AveragePool", X, POOL), POOL),
    requantized(
        "QLinearAveragePool",
        A,
        np.moveaxis(through("AveragePool", np.moveaxis(X, 3, 1), POOL), 1, 3),
        POOL | LAST,
    ),
    requantized("QLinearGlobalAveragePool", A, X.mean((2, 3), keepdims=True)),
    requantized("QLinearGlobalAveragePool", A, X.mean((1, 2), keepdims=True), LAST),
    Case(
        "NhwcMaxPool",
        [A[0]],
        POOL,
        domain=MICROSOFT,
        expected=np.moveaxis(
            through("MaxPool", np.moveaxis(A[0], 3, 1).astype(np.float32), POOL), 1, 3
        ).astype(A[0].dtype),
    ),
    requantized("QLinearReduceMean", A, X.mean((1, 3)), {"axes": [1, -1], "keepdims": 0}),
    Case(
        "QLinearSigmoid",
        [A[0], scales(3), None, 0.5],
        domain=MICROSOFT,
        error="X_scale must have one element",
    ),
    Case(
        "QLinearConcat", [0.5, u8(0), *A[:2]], {"axis": 0}, domain=MICROSOFT, error="needs a scale and a zero"
    ),
)


NF4 = np.float32(
    [-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0,
     0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0]
)  # fmt: skip


def bnb4(rows, n, k, block, trans_b=1):
    """Its blocks run on from one row of the weights to the next."""
    nibbles, absmax = codes(n * k + n * k % 2) % 16, scales(-(-n * k // block))
    weights = (NF4[nibbles[: n * k]] * np.repeat(absmax, block)[: n * k]).reshape(n, k)
    a = random(rows, k if trans_b else n)
    return Case(
        "MatMulBnb4",
        [a, nibbles[::2] << 4 | nibbles[1::2], absmax],
        {"K": k, "N": n, "block_size": block, "quant_type": 1, "transB": trans_b},
        domain=MICROSOFT,
        expected=[a @ (weights.T if trans_b else weights)],
    )


test_matmul_bnb4 = table(
    bnb4(1, 70, 64, 32), bnb4(9, 5, 48, 64), bnb4(2, 3, 21, 16), bnb4(2, 5, 32, 16, trans_b=0)
)
