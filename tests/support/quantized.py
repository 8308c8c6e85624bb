"""Quantised values, and the formulas that define them."""

import ml_dtypes
import numpy as np

from support.values import random

u8, i8 = np.uint8, np.int8
MICROSOFT = "com.microsoft"


def codes(*shape, dtype=u8, seed=0):
    """Over the type's whole range."""
    limits = ml_dtypes.iinfo(dtype)
    return random(*shape, dtype=dtype, low=limits.min, high=limits.max + 1, seed=seed)


def scales(*shape, dtype=np.float32, seed=0):
    return random(*shape, dtype=dtype, low=0.01, high=0.03, seed=seed)


def centred(x, zero):
    return x.astype(np.int64) - (0 if zero is None else zero.astype(np.int64))


def dequantize(x, scale, zero):
    return centred(x, zero).astype(np.float32) * scale


def saturate(quotient, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(quotient) + zero, limits.min, limits.max).astype(zero.dtype)


def pack_bits(values, bits):
    """Along the last axis, with the first code of a byte in its lowest bits."""
    planes = np.unpackbits(values.astype(u8)[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(planes.reshape(*values.shape[:-1], -1), axis=-1, bitorder="little")
