"""Converting to and from quantised types."""

import ml_dtypes as ml
import numpy as np
from onnx import TensorProto
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from support import Case, random, table
from support.oracles import WideCase
from support.quantized import MICROSOFT, codes, dequantize, i8, pack_bits, saturate, scales, u8

INTEGERS = [u8, i8, np.uint16, np.int16, ml.uint4, ml.int4, ml.uint2, ml.int2]
FLOATS = [ml.float8_e4m3fn, ml.float8_e4m3fnuz, ml.float8_e5m2, ml.float8_e5m2fnuz, ml.float4_e2m1fn]
FLOATS += [ml.float6_e2m3fn, ml.float6_e3m2fn]

# For x of shape [3, 6, 37].
GRANULARITIES = [
    ((), {}),
    ((1,), {}),
    ((6,), {}),
    ((37,), {"axis": -1}),
    ((3,), {"axis": 0}),
    ((3, 2, 37), {"block_size": 3}),
    ((3, 6, 3), {"axis": 2, "block_size": 16}),
    ((3, 1, 37), {"block_size": 8}),
]
X = random(3, 6, 37) * 4
TIES = np.arange(-5, 6, dtype=np.float32) / 2

test_quantize = table(
    (
        Case("QuantizeLinear", [X, scales(*shape), codes(*shape, dtype=dtype)], attributes)
        for shape, attributes in GRANULARITIES
        for dtype in (u8, i8, ml.int4)
    ),
    (Case("QuantizeLinear", [X * 300, scales(6), codes(6, dtype=dtype)]) for dtype in INTEGERS),
    (Case("QuantizeLinear", [X * 4, scales(), np.zeros((), dtype)]) for dtype in FLOATS),
    (Case("QuantizeLinear", [X.astype(t), scales(dtype=t), u8(128)]) for t in (np.float16, ml.bfloat16)),
    WideCase("QuantizeLinear", [X.astype(np.float16), np.float16(0.003), np.int16(1)], opset=21),
    Case("QuantizeLinear", [[np.nan], 0.5, np.int16(3)], expected=np.int16([-32768])),
    Case("QuantizeLinear", [X * 4, scales(), np.zeros((), ml.float8_e4m3fn)], {"saturate": 0}),
    Case("QuantizeLinear", [X, scales()], {"output_dtype": TensorProto.INT16}),
    Case("QuantizeLinear", [X, scales(), u8(99)], {"precision": TensorProto.FLOAT16}),
    Case("QuantizeLinear", [np.int32([-7, 3, 250, 1 << 30]), np.int32(2), i8(1)]),
    Case("QuantizeLinear", [X, scales()], opset=10),
    Case("QuantizeLinear", [TIES, 1.0, u8(7)], expected=u8([5, 5, 5, 6, 7, 7, 7, 8, 9, 9, 9])),
    Case("QuantizeLinear", [[np.inf, -np.inf, 3e38, -3e38], 0.5, i8(3)], expected=i8([127, -128, 127, -128])),
    Case("QuantizeLinear", [random(0, 3), scales(3)]),
    Case(
        "QuantizeLinear", [X, 0.001, np.int16(5)], domain=MICROSOFT, expected=saturate(X / 0.001, np.int16(5))
    ),
    Case("QuantizeLinear", [X, scales(5)], error=r"scale must have one element or the shape \[6\]"),
    Case("QuantizeLinear", [X, scales(6), codes(5)], error="zero point must have the scale's shape"),
    Case("QuantizeLinear", [X, scales(), codes(6)], error="y_zero_point must have one element"),
    Case("QuantizeLinear", [X, scales(3, 2, 37)], {"block_size": 2}, error="scale must have"),
    Case("QuantizeLinear", [X, scales(6)], {"axis": 3}, error="axis"),
    Case("QuantizeLinear", [X, scales(), u8(0)], {"output_dtype": 3}, error="but the zero point is uint8"),
    Case("QuantizeLinear", [X, scales()], {"output_dtype": 8}, error="quantised type"),
)

test_dequantize = table(
    (
        Case(
            "DequantizeLinear", [codes(*X.shape, dtype=t), scales(*shape), codes(*shape, dtype=t)], attributes
        )
        for shape, attributes in GRANULARITIES
        for t in (u8, i8, ml.int4)
    ),
    (Case("DequantizeLinear", [codes(5, 6, dtype=t), scales(6), codes(6, dtype=t)]) for t in INTEGERS),
    (Case("DequantizeLinear", [X.astype(t), scales()]) for t in FLOATS),
    (Case("DequantizeLinear", [codes(40, dtype=i8), scales(dtype=t)]) for t in (np.float16, ml.bfloat16)),
    Case("DequantizeLinear", [codes(9, dtype=np.int32), scales(9)], {"axis": 0}),
    Case("DequantizeLinear", [codes(9), np.array(4, ml.float8_e8m0fnu)], {"output_dtype": TensorProto.FLOAT}),
    Case("DequantizeLinear", [i8([-3, 5]), 0.5], opset=10, expected=[[-1.5, 2.5]]),
    Case(
        "DequantizeLinear",
        [np.uint16([1, 60000]), 0.5, np.uint16(2)],
        domain=MICROSOFT,
        expected=[[-0.5, 29999]],
    ),
    Case("DequantizeLinear", [codes(9), np.array(4, ml.float8_e8m0fnu)], error="output must be float"),
)

test_dynamic_quantize = table(
    (
        Case("DynamicQuantizeLinear", [x], outputs=3)
        for x in (X, X + 5, X - 5, random(1), random(), random(300, 401), random(2, 5, 3, 3))
    ),
    Case("DynamicQuantizeLinear", [X * 0], outputs=3, expected=[np.zeros(X.shape, u8), 1.0, u8(0)]),
    Case("DynamicQuantizeLinear", [random(0, 2)], outputs=3, expected=[codes(0, 2), 1.0, u8(0)]),
)


def packed_case(name, kind, dtype=TensorProto.FLOAT):
    elements, size = GGUF_BLOCK_SIZES[kind]
    attributes = {"format": name, "shape": [3, 4 * elements], "output_dtype": dtype}
    return Case("DequantizePacked", [codes(12 * size)], attributes, rtol=0, atol=0, name=name)


test_dequantize_packed = table(
    (packed_case(name, kind) for name, kind in GGUF_FORMATS.items()),
    packed_case("gguf:q4_k", GGUF_FORMATS["gguf:q4_k"], TensorProto.FLOAT16),
    Case("DequantizePacked", [codes(18)], {"format": "q4_0", "shape": [32]}, error="'q4_0' is unknown"),
    Case("DequantizePacked", [codes(17)], {"format": "gguf:q4_0", "shape": [32]}, error=r"shape \[18\]"),
    Case("DequantizePacked", [codes(18)], {"format": "gguf:q4_0", "shape": [2, 16]}, error="whole blocks"),
)


def gather_packed(table, indices, kind, width, **settings):
    attributes = {"packed_type": kind, "K": width, "output_dtype": TensorProto.FLOAT}
    return Case("GatherPacked", [table, indices], attributes, domain=MICROSOFT, **settings)


HALVES = np.array([[1.5, -2], [3, 0.25]], "<f2")
# In q8_0, a block is a float16 scale and 32 signed bytes.
Q8_ROWS = np.concatenate([HALVES[:, :1].copy().view(u8), np.tile(np.arange(-16, 16).astype(u8), (2, 1))], 1)

test_gather_packed = table(
    gather_packed(HALVES.view(u8), [[1, -1, 2]], 1, 2, expected=np.float32(HALVES[[[1, 0, 0]]])),
    gather_packed(Q8_ROWS, np.int32(1), 8, 32, expected=np.arange(-16, 16, dtype=np.float32) * 3),
    gather_packed(Q8_ROWS, [0], 7, 32, error="packed_type 7 is unknown"),
    gather_packed(Q8_ROWS, [0], 8, 48, error="multiple of 32, not 48"),
    gather_packed(Q8_ROWS, [0], 2, 32, error="rows of 18 bytes"),
    gather_packed(Q8_ROWS[:0], [0], 8, 32, error="no rows"),
)

DIGITS = random(4, 43, 2, dtype=u8, low=0, high=3)
PACKINGS = [
    {"bits": 2},
    {"bits": 3},
    {"bits": 8},
    {"radix": 3, "group_size": 5},
    {"radix": 3, "group_size": 39},
]

test_pack = table(
    (
        Case("Pack", [DIGITS], packing | {"axis": axis, "output_type": storage})
        for packing in PACKINGS
        for axis, storage in [(1, TensorProto.UINT8), (-2, TensorProto.UINT32), (-1, TensorProto.UINT8)]
    ),
    Case("Unpack", [codes(3, 5), 13], {"bits": 3}),
    Case("Unpack", [codes(2, 3, dtype=np.uint32), 11], {"bits": 5, "axis": 0}),
    Case("Unpack", [u8([102, 7]), 7], {"radix": 3, "group_size": 5}, expected=u8([0, 1, 2, 0, 1, 1, 2])),
    Case("Pack", [DIGITS], error="either bits"),
    Case("Pack", [DIGITS], {"radix": 3, "group_size": 40}, error="more than 63 bits"),
    Case("Unpack", [codes(3, 5), 14], {"bits": 3}, error="14 values take 6 words, not 5"),
    Case("Unpack", [codes(3, 5), -1], {"bits": 3}, error="must not be negative"),
)


def gather_case(dtype, shape, indices, bits=4, zeros=True, gather_axis=0, quantize_axis=-1):
    blocks = list(shape)
    blocks[quantize_axis] = -(-shape[quantize_axis] // 16)
    if dtype is u8:
        data, zero = (random(*s, dtype=u8, low=0, high=1 << bits) for s in (shape, blocks))
        stored = [pack_bits(data, bits), pack_bits(zero, bits)]
    else:
        stored = data, zero = codes(*shape, dtype=dtype), codes(*blocks, dtype=dtype)
    if not zeros:
        zero = np.full(blocks, 1 << (bits - 1) if dtype is u8 else 0)
    block = np.arange(shape[quantize_axis]) // 16
    whole = dequantize(data, scales(*blocks).take(block, quantize_axis), zero.take(block, quantize_axis))
    attributes = {"bits": bits, "block_size": 16, "gather_axis": gather_axis, "quantize_axis": quantize_axis}
    inputs = [stored[0], indices, scales(*blocks), stored[1] if zeros else None]
    return Case(
        "GatherBlockQuantized",
        inputs,
        attributes,
        domain=MICROSOFT,
        expected=whole.take(indices, gather_axis),
    )


SMALL_FLOATS = random(4, 20).astype(ml.float8_e4m3fn)

test_gather_block_quantized = table(
    (
        gather_case(u8, (7, 40), [[6, 0], [-2, 3]], bits, zeros)
        for bits in (2, 4, 8)
        for zeros in (False, True)
    ),
    (
        gather_case(dtype, (19, 3, 21), np.int32([2, -1]), gather_axis=gathered, quantize_axis=blocked)
        for dtype, gathered, blocked in [(ml.int4, 0, 2), (ml.uint4, 1, 0), (ml.int4, 2, 2), (ml.int4, 0, 0)]
    ),
    gather_case(ml.uint4, (5, 33), 4, zeros=False),
    Case(
        "GatherBlockQuantized",
        [SMALL_FLOATS, [3, 4, -5], np.float16([[2]])],
        {"block_size": 0},
        domain=MICROSOFT,
        expected=SMALL_FLOATS[3].astype(np.float16) * np.float16([[2], [0], [0]]),
    ),
    Case(
        "GatherBlockQuantized", [codes(4, 128), [0], scales(4, 1)], domain=MICROSOFT, error="scales must have"
    ),
)
