"""The quantisers of ONNX Runtime's extension module, which `onnxruntime.quantization` calls.

Each fills the caller's arrays with the bytes that ONNX Runtime gives, so the order and the precision of the
arithmetic matter. `weights` is the right operand of a MatMul, with `depth` rows and `width` columns.
"""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lissom.quantizers.rounding import Blocks, blockwise, packed

__all__ = [
    "pack_fp4_weights_for_cuda_moe_gemm",
    "quantize_matmul_2bits",
    "quantize_matmul_4bits",
    "quantize_matmul_8bits",
    "quantize_matmul_bnb4",
    "quantize_qdq_matmul_2bits",
    "quantize_qdq_matmul_4bits",
]

_BLOCK_SIZES = (16, 32, 64, 128, 256)
_JUST_BELOW_HALF = np.nextafter(np.float32(0.5), np.float32(0))

# The bounds between the neighbouring values of bitsandbytes' two formats, with its digits. FP4 has a sign
# bit, and its magnitudes are not in the order of their codes.
_FP4_BOUNDS = np.array([0.00260417, 0.0859375, 0.20833333, 0.29166667, 0.4166667, 0.583333, 0.8333333], "f")
_FP4_CODES = np.array([0, 1, 6, 7, 4, 5, 2, 3], np.uint8)
_NF4_BOUNDS = np.array(
    [
        *(-0.84809643, -0.6106329, -0.45999527, -0.33967942, -0.2346074, -0.13791174, -0.045525018),
        *(0.03979015, 0.120255254, 0.20352125, 0.29201376, 0.38931254, 0.5016634, 0.6427869, 0.8614784),
    ],
    "f",
)


def _for_matmul_nbits(
    bits: int,
    codes: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    zero_points: np.ndarray,
    block_size: int,
    width: int,
    depth: int,
    symmetric: bool,
    /,
) -> None:
    """The operands of MatMulNBits, each packed along the columns. Symmetric blocks have no zero points."""
    _check_block_size(block_size)
    rule = partial(_by_range, bits=bits, symmetric=symmetric, scale_type=scales.dtype, rounds_first=False)
    blocks = blockwise(_matrix(weights, depth, width).T, block_size, rule)
    columns = blocks.codes.reshape(width, blocks.scales.shape[1] * block_size)
    # No operator reads the padding. ONNX Runtime leaves zeros there, except in a partly used byte, which
    # repeats the codes of the byte before unless it starts a byte's worth of blocks.
    per_byte = 8 // bits
    columns[:, depth:] = 0
    if depth % (per_byte * block_size) > per_byte:
        end = depth + -depth % per_byte
        columns[:, depth:end] = columns[:, depth - per_byte : end - per_byte]
    _fill(codes, packed(columns, bits), "codes")
    _fill(scales, blocks.scales, "scales")
    if not symmetric:
        _fill(zero_points, packed(blocks.zero_points, bits, padding=1 << bits - 1), "zero points")


def _for_dequantize_linear(
    bits: int,
    codes: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    zero_points: np.ndarray,
    block_size: int,
    width: int,
    depth: int,
    symmetric: bool,
    /,
) -> bool:
    """The operands of a DequantizeLinear along axis 0. Returns whether the codes are signed.

    Those of symmetric blocks are, and have no zero points.
    """
    if block_size < 1:
        raise RuntimeError(f"the block size must be positive, not {block_size}")
    rule = partial(_by_range, bits=bits, symmetric=symmetric, scale_type=scales.dtype, rounds_first=True)
    blocks = blockwise(_matrix(weights, depth, width).T, block_size, rule)
    columns = blocks.codes.reshape(width, blocks.scales.shape[1] * block_size)[:, :depth]
    if symmetric:
        columns ^= 1 << bits - 1
    else:
        _fill(zero_points, packed(blocks.zero_points.T.ravel(), bits), "zero points")
    _fill(codes, packed(columns.T.ravel(), bits), "codes")
    _fill(scales, blocks.scales.T, "scales")
    return bool(symmetric)


quantize_matmul_2bits = partial(_for_matmul_nbits, 2)
quantize_matmul_4bits = partial(_for_matmul_nbits, 4)
quantize_matmul_8bits = partial(_for_matmul_nbits, 8)
quantize_qdq_matmul_2bits = partial(_for_dequantize_linear, 2)
quantize_qdq_matmul_4bits = partial(_for_dequantize_linear, 4)


def quantize_matmul_bnb4(
    codes: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    block_size: int,
    quant_type: int,
    width: int,
    depth: int,
    /,
) -> None:
    """The operands of MatMulBnb4, from weights that are transposed already. Blocks run on from row to row."""
    _check_block_size(block_size)
    if quant_type not in (0, 1):
        raise RuntimeError(f"quant_type must be 0 (FP4) or 1 (NF4), not {quant_type}")
    flat = _matrix(weights, width, depth).ravel()
    rule = partial(_by_largest_magnitude, is_nf4=quant_type == 1)
    whole, rest = np.split(flat, [flat.size - flat.size % block_size])
    parts = [blockwise(rows, block_size, rule) for rows in (whole.reshape(-1, block_size), rest[None])]
    pairs = np.concatenate([part.codes.reshape(-1, 2) for part in parts])[: (flat.size + 1) // 2]
    _fill(codes, packed(pairs[:, ::-1], 4), "codes")
    _fill(scales, np.concatenate([part.scales.ravel() for part in parts]), "scales")


@np.errstate(all="ignore")
def _by_range(
    columns: np.ndarray, bits: int, symmetric: bool, scale_type: np.dtype, rounds_first: bool
) -> Blocks:
    """The rule that spreads the codes over a block's whole range. It passes over NaN.

    With `rounds_first`, the zero point is added to rounded steps, which decides some ties the other way.
    """
    highest, middle = (1 << bits) - 1, 1 << bits - 1
    low, high = np.fmin.reduce(columns, initial=0), np.fmax.reduce(columns, initial=0)
    if symmetric:
        # There is one more code below the middle than above it, so the larger extreme is made negative.
        extreme = np.asarray(np.where(high > -low, high, low))
        scales = -np.where(extreme == 0, np.copysign(0, columns[0]), extreme) / middle
        zero_points = np.full_like(scales, middle)
    else:
        scales = np.abs(high - low) / highest
        zero_points = _clamped(_rounded(np.where(scales == 0, 0, -low / scales)), highest)
    scales = scales.astype(scale_type).astype(np.float32)
    steps = columns * _reciprocal(scales)
    codes = _rounded(steps) + zero_points if rounds_first else _rounded(steps + zero_points)
    return Blocks(_clamped(codes, highest), scales, zero_points)


@np.errstate(all="ignore")
def _by_largest_magnitude(columns: np.ndarray, is_nf4: bool) -> Blocks:
    """The rule of bitsandbytes, whose codes stand for values from -1 to 1."""
    scales = np.fmax.reduce(np.abs(columns), initial=0)
    units = columns * _reciprocal(scales)
    if is_nf4:
        codes = _bounds_below(units, _NF4_BOUNDS)
    else:
        codes = _FP4_CODES[_bounds_below(np.abs(units), _FP4_BOUNDS)] | (units < 0).view(np.uint8) << 3
    return Blocks(codes, scales, np.zeros(len(scales), np.uint8))


def _bounds_below(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    counts = np.zeros(values.shape, np.uint8)
    for bound in bounds:
        counts += values > bound
    return counts


def _reciprocal(scales: np.ndarray) -> np.ndarray:
    return np.where(scales == 0, 0, 1 / scales)


def _rounded(values: np.ndarray) -> np.ndarray:
    """Halves go away from zero, as in C."""
    return np.asarray(np.trunc(values + np.copysign(_JUST_BELOW_HALF, values)))


def _clamped(values: np.ndarray, highest: int) -> np.ndarray:
    """NaN becomes 0."""
    return np.asarray(np.minimum(np.fmax(values, 0), highest))


def _check_block_size(block_size: int) -> None:
    if block_size not in _BLOCK_SIZES:
        raise RuntimeError(f"the block size must be one of {_BLOCK_SIZES}, not {block_size}")


def _matrix(weights: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The first elements as a matrix. The caller may have padded it with more rows."""
    flat = np.asarray(weights).reshape(-1)
    if min(rows, columns) < 0 or flat.size < rows * columns:
        raise ValueError(f"{flat.size} weights do not fill a matrix of {rows} by {columns}")
    return flat[: rows * columns].reshape(rows, columns)


@np.errstate(over="ignore")
def _fill(target: np.ndarray, values: np.ndarray, name: str) -> None:
    if target.size < values.size or not target.flags.c_contiguous:
        raise ValueError(f"the array for the {name} must be contiguous, with at least {values.size} elements")
    target.reshape(-1)[: values.size] = values.ravel()


def pack_fp4_weights_for_cuda_moe_gemm(q_weights: ArrayLike, N: int, K: int) -> NDArray[np.uint8]:
    """Transposes a matrix [N, K] of 4-bit codes, which stay packed along its rows. The result is flat."""
    pairs = np.asarray(q_weights, np.uint8)
    if min(N, K) <= 0 or N % 2 or K % 2 or pairs.shape != (N, K // 2):
        raise ValueError(
            f"N and K must be positive and even, and fit bytes [N, K / 2]: {N}, {K}, {pairs.shape}"
        )
    columns = np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(N, K).T
    return packed(columns, 4).ravel()
