"""Between Arrow's columns and dense arrays whose first axis is the row."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lissom.workbench import agreement


class RowError(Exception):
    """Some of the rows cannot be fed, or not together."""


def to_array(column: pa.Array) -> np.ndarray:
    if column.null_count:
        raise RowError("a value is null")
    if isinstance(column, pa.ExtensionArray):  # Arrow's tensors, or Ray's
        if hasattr(column, "to_numpy_ndarray"):
            return np.asarray(column.to_numpy_ndarray())
        rows = column.to_numpy(zero_copy_only=False)
        if len({np.shape(row) for row in rows}) > 1:
            raise RowError("its tensors differ in shape")
        return np.stack(rows)
    if isinstance(column, pa.DictionaryArray):
        return to_array(column.dictionary_decode())
    if not _is_list(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    lengths = pc.list_value_length(column).to_numpy()
    if lengths.size and lengths.min() != lengths.max():
        raise RowError("its lists differ in length")
    items = to_array(column.flatten())
    return items.reshape(len(column), lengths.max(initial=0), *items.shape[1:])


def lengths(column: pa.Array) -> np.ndarray:
    """A number for each row. Rows that differ in it cannot share an array."""
    if _is_list(column.type):
        return np.asarray(pc.list_value_length(column).fill_null(-1).to_numpy(), np.int64)
    return -np.asarray(column.is_null().to_numpy(zero_copy_only=False), np.int64)


def from_array(array: np.ndarray) -> pa.Array:
    """Each axis after the first becomes a list."""
    flat = array.astype(array.dtype.newbyteorder("="), copy=False).ravel()
    column = pa.array(flat, element_type(flat.dtype))
    for axis in range(array.ndim - 1, 0, -1):
        offsets = np.arange(math.prod(array.shape[:axis]) + 1) * array.shape[axis]
        column = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), column)
    return column


def element_type(dtype: np.dtype) -> pa.DataType:
    return pa.string() if dtype.kind in "OU" else pa.from_numpy_dtype(dtype)


def nested(element: pa.DataType, rank: int) -> pa.DataType:
    return pa.list_(nested(element, rank - 1)) if rank > 0 else element


def converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A number may be rounded to a float, but not to infinity. No other value may change."""
    if array.dtype == dtype:
        return array
    if (array.dtype.kind in "biuf") == (dtype.kind in "OU"):
        raise RowError(f"it holds {_kind(array.dtype)}, and the model takes {_kind(dtype)}")
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        if dtype.kind in "OU":
            return result
        changed = np.isfinite(array) & ~np.isfinite(result) if agreement.is_float(result) else result != array
        if changed.any():
            raise RowError(f"{array[changed][0]} is no {dtype.name}")
    return result


def shaped(array: np.ndarray, declared: Sequence[int | str | None]) -> np.ndarray:
    """Rows of another rank, such as flat images, take the declared shape if that leaves no choice."""
    sizes = [size if isinstance(size, int) else -1 for size in declared[1:]]
    if not declared or array.ndim == len(declared) or (array.ndim > 2 and array.ndim > len(declared)):
        return array
    if array.ndim > 2 or sizes.count(-1) > 1:
        return array.reshape(len(array), *[1] * (len(declared) - array.ndim), *array.shape[1:])
    try:
        return array.reshape(len(array), *sizes)
    except ValueError:
        raise RowError(f"its {array[0].size} values do not make a row of {list(declared)}") from None


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _kind(dtype: np.dtype) -> str:
    return "text or other objects" if dtype.kind in "OU" else dtype.name
