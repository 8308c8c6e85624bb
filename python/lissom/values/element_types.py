"""Between ONNX's element types and numpy's."""

import functools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

ElementType: TypeAlias = int | DTypeLike
"""One of ONNX's numbers, or anything that numpy takes for a type."""

# In the order of ONNX's numbers, from 1: ONNX's name, and numpy's or ml_dtypes' where that differs.
_ELEMENT_TYPES = """
    float:float32 uint8 int8 uint16 int16 int32 int64 string:object bool float16 double:float64 uint32 uint64
    complex64 complex128 bfloat16 float8e4m3fn:float8_e4m3fn float8e4m3fnuz:float8_e4m3fnuz
    float8e5m2:float8_e5m2 float8e5m2fnuz:float8_e5m2fnuz uint4 int4 float4e2m1:float4_e2m1fn
    float8e8m0:float8_e8m0fnu uint2 int2 float6e2m3:float6_e2m3fn float6e3m2:float6_e3m2fn
"""
_ONNX_NAMES = [entry.split(":")[0] for entry in _ELEMENT_TYPES.split()]
_NUMPY_NAMES = [entry.split(":")[-1] for entry in _ELEMENT_TYPES.split()]
_FIRST_NARROW_TYPE = 16
_PACKED_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}


def dtype_of(element_type: ElementType) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if not 1 <= element_type <= len(_NUMPY_NAMES):
        raise ValueError(f"{element_type} is not the number of an ONNX element type")
    name = _NUMPY_NAMES[element_type - 1]
    if element_type < _FIRST_NARROW_TYPE:
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def dtype_named(name: str) -> np.dtype[Any]:
    """By numpy's name for it, or ml_dtypes'."""
    return dtype_of(_NUMPY_NAMES.index(name) + 1)


def is_text(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "OSUT"


@functools.lru_cache  # numpy computes a type's name anew each time
def number_of(dtype: np.dtype[Any]) -> int:
    name = "object" if is_text(dtype) else dtype.name
    if name not in _NUMPY_NAMES:
        raise ValueError(f"ONNX has no element type for numpy's {name}")
    return _NUMPY_NAMES.index(name) + 1


def onnx_name(number: int) -> str:
    return _ONNX_NAMES[number - 1]


@functools.lru_cache
def packed_bits(dtype: np.dtype[Any]) -> int:
    """The width of a type that ONNX Runtime packs several to a byte, or else 0."""
    return _PACKED_BITS.get(dtype.name, 0)


def stored_size(dtype: np.dtype[Any], count: int) -> int:
    """The bytes that this many elements take in an OrtValue."""
    return (count * (packed_bits(dtype) or 8 * dtype.itemsize) + 7) // 8
