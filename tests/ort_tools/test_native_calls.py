"""The quantisers of ONNX Runtime's extension module, against that module."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from onnxruntime.capi import _pybind_state as oracle

from lissom.quantizers import native_calls

BLOCK_SIZES = (16, 32, 64, 128, 256)
FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float16])


def matrices(dtype):
    """Matrices and block sizes: with partial blocks and bytes, ties, one sign, and extreme values.

    No block is all NaN, or has a scale too small to invert: see `test_blocks_without_a_usable_scale`.
    """
    for seed in range(120):
        random = np.random.default_rng(seed)
        block_size = int(random.choice(BLOCK_SIZES))
        depth = max(block_size * random.integers(6) + random.choice([0, 0, 1, 2, 3, 5, 6, -1]), 1)
        shape = depth, random.choice([1, 2, 3, 8, 37, 130])
        weights = random.standard_normal(shape)
        special = (random.random(shape) < 0.01) & (np.arange(depth)[:, None] % 16 > 0)
        kinds = [
            weights,
            abs(weights),
            -abs(weights),
            random.integers(-15, 16, shape) / 2,
            random.integers(-16, 17, shape) / 16,
            random.integers(-255, 256, shape),
            random.choice([0.0, -0.0], shape),
            weights * max(float(np.finfo(dtype).smallest_normal) * 4, 1e-30),
            weights * 10.0 ** random.integers(-6, 4, shape[1]),
            np.where(special, random.choice([np.nan, np.inf, -np.inf], shape), weights),
        ]
        yield seed, kinds[seed % len(kinds)].astype(dtype), block_size


def bytes_for(count, bits):
    return -(-count * bits // 8)


def for_matmul_nbits(module, bits, weights, block_size, symmetric):
    depth, width = weights.shape
    blocks = -(-depth // block_size)
    codes = np.zeros((width, blocks, bytes_for(block_size, bits)), np.uint8)
    scales = np.zeros((width, blocks), weights.dtype)
    zeros = np.zeros((width, bytes_for(blocks, bits)), np.uint8)
    quantize = getattr(module, f"quantize_matmul_{bits}bits")
    return quantize(codes, weights, scales, zeros, block_size, width, depth, symmetric), codes, scales, zeros


def for_dequantize_linear(module, bits, weights, block_size, symmetric):
    depth, width = weights.shape
    scales = np.zeros((-(-depth // block_size), width), weights.dtype)
    codes, zeros = (np.zeros(bytes_for(array.size, bits), np.uint8) for array in (weights, scales))
    quantize = getattr(module, f"quantize_qdq_matmul_{bits}bits")
    return quantize(codes, weights, scales, zeros, block_size, width, depth, symmetric), codes, scales, zeros


def for_matmul_bnb4(module, weights, block_size, quant_type):
    codes = np.zeros(bytes_for(weights.size, 4), np.uint8)
    scales = np.zeros(-(-weights.size // block_size), weights.dtype)
    result = module.quantize_matmul_bnb4(codes, weights, scales, block_size, quant_type, *weights.shape)
    return result, codes, scales


def assert_same_bytes(seed, quantize, *arguments):
    (result, *ours), (expected, *theirs) = (quantize(module, *arguments) for module in (native_calls, oracle))
    assert result is expected
    for actual, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(actual.view(np.uint8), wanted.view(np.uint8), f"seed {seed}")


@FLOATS
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_nbits(bits, symmetric, dtype):
    for seed, weights, block_size in matrices(dtype):
        assert_same_bytes(seed, for_matmul_nbits, bits, weights, block_size, symmetric)


@FLOATS
@pytest.mark.parametrize("symmetric", [False, True])
def test_qdq(symmetric, dtype):
    for seed, weights, block_size in matrices(dtype):
        size = (block_size, len(weights), 7)[seed % 3]
        assert_same_bytes(seed, for_dequantize_linear, 4, weights, size, symmetric)


@FLOATS
@pytest.mark.parametrize("quant_type", [0, 1])
def test_bnb4(quant_type, dtype):
    for seed, weights, block_size in matrices(dtype):
        assert_same_bytes(seed, for_matmul_bnb4, weights, block_size, quant_type)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_bnb4_beside_each_bound(quant_type):
    bounds = np.concatenate([native_calls._FP4_BOUNDS, -native_calls._FP4_BOUNDS, native_calls._NF4_BOUNDS])
    weights = (bounds.view(np.int32)[:, None] + np.arange(-8, 8, dtype=np.int32)).view(np.float32)
    weights[:, 0] = 1
    assert_same_bytes(None, for_matmul_bnb4, weights, 16, quant_type)


@pytest.mark.parametrize("symmetric", [False, True])
def test_qdq_in_two_bits(symmetric):
    """ONNX Runtime's call writes four bits here, past the end of its arrays, so MatMulNBits is the oracle."""
    weights = np.random.default_rng(0).standard_normal((64, 5), np.float32)

    def unpacked(array):
        return array[..., None] >> np.array([0, 2, 4, 6], np.uint8) & 3

    signed, codes, scales, zeros = for_dequantize_linear(native_calls, 2, weights, 16, symmetric)
    _, their_codes, their_scales, their_zeros = for_matmul_nbits(oracle, 2, weights, 16, symmetric)
    assert signed == symmetric and (scales == their_scales.T).all()
    assert (unpacked(codes).reshape(64, 5) ^ 2 * signed == unpacked(their_codes).reshape(5, 64).T).all()
    assert (unpacked(zeros).reshape(4, 5) == unpacked(their_zeros).reshape(5, 4).T).all()


@pytest.mark.parametrize("weight", [np.nan, 1e-38])
def test_blocks_without_a_usable_scale(weight):
    """ONNX Runtime gives the first the largest scale, and casts an infinity to the second's codes."""
    for quantize in (for_matmul_nbits, for_dequantize_linear):
        _, _, scales, _ = quantize(native_calls, 4, np.full((16, 1), weight, np.float32), 16, True)
        assert abs(scales.item()) < 1e-38


def test_padding_rows_are_not_read():
    weights = np.random.default_rng(0).standard_normal((32, 4), np.float32)
    _, *expected = for_matmul_nbits(oracle, 4, weights[:20], 32, False)
    codes, scales, zeros = map(np.zeros_like, expected)
    native_calls.quantize_matmul_4bits(codes, weights, scales, zeros, 32, 4, 20, False)
    np.testing.assert_equal([codes, scales, zeros], expected)


@pytest.mark.parametrize("dtype", [np.float64, ml_dtypes.bfloat16])
def test_other_floats_get_their_scales(dtype):
    """ONNX Runtime writes these to a converted copy, and leaves the caller zeros."""
    weights = np.arange(-8, 8).reshape(16, 1) / 4
    _, *ours = for_matmul_nbits(native_calls, 4, weights.astype(dtype), 16, False)
    _, *theirs = for_matmul_nbits(oracle, 4, weights.astype(np.float32), 16, False)
    assert [array.tolist() for array in ours] == [array.tolist() for array in theirs]


def test_bad_arguments_are_named():
    weights, codes, scales = np.ones((16, 2), np.float32), np.zeros(16, np.uint8), np.zeros(2, np.float32)
    for error, message, arguments in [
        (RuntimeError, "block size.* not 24", (codes, weights, scales, codes, 24, 2, 16)),
        (ValueError, "32 weights do not fill", (codes, weights, scales, codes, 16, 2, 17)),
        (ValueError, "codes.* at least 16", (codes[:8], weights, scales, codes, 16, 2, 16)),
        (ValueError, "scales must be contiguous", (codes, weights, scales[::-1], codes, 16, 2, 16)),
    ]:
        with pytest.raises(error, match=message):
            native_calls.quantize_matmul_4bits(*arguments, True)
    with pytest.raises(RuntimeError, match="quant_type"):
        for_matmul_bnb4(native_calls, weights, 16, 2)


@pytest.mark.parametrize(
    "quantize",
    [
        lambda weights: for_matmul_nbits(native_calls, 4, weights, 32, False),
        lambda weights: for_dequantize_linear(native_calls, 4, weights, len(weights), True),
        lambda weights: for_matmul_bnb4(native_calls, weights, 64, 1),
    ],
)
def test_no_float_copy_of_the_weights_is_made(quantize):
    weights = np.ones((1024, 2048), np.float32)
    tracemalloc.start()
    try:
        quantize(weights)
        assert tracemalloc.get_traced_memory()[1] < weights.nbytes
    finally:
        tracemalloc.stop()


def test_packing_fp4_weights():
    codes = np.random.default_rng(0).integers(0, 256, (6, 5), np.uint8)
    ours, theirs = (each.pack_fp4_weights_for_cuda_moe_gemm for each in (native_calls, oracle))
    np.testing.assert_array_equal(ours(codes, 6, 10), theirs(codes, 6, 10), strict=True)
    for pack in (ours, theirs):
        for arguments in [(codes, 10, 6), (codes[:5], 5, 10), (codes[:0], 0, 10)]:
            with pytest.raises(ValueError, match="K"):
                pack(*arguments)
