"""DLPack on the CPU, also for bfloat16 and the 8-bit floats, which numpy cannot pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom import _engine
from lissom.values.element_types import dtype_named
from lissom.values.tensors import ForeignArray

CPU = (1, 0)

# By DLPack's type code: numpy's kind, and for the types that numpy lacks ml_dtypes' name.
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_NARROW_TYPES = {
    4: "bfloat16",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}
_NARROW_CODES = {name: code for code, name in _NARROW_TYPES.items()}


def array_from(source: Any) -> NDArray[Any]:
    """Shares the memory of another library's tensor, or of its capsule."""
    owner, address, code, bits, shape, strides, writable = _engine.read_dlpack(_capsule_of(source))
    dtype = _dtype_for(code, bits)
    if 0 in shape:
        return np.empty(shape, dtype)
    steps = tuple(stride * dtype.itemsize for stride in strides)
    foreign = ForeignArray(address, tuple(shape), f"|V{dtype.itemsize}", owner, writable, steps)
    return np.asarray(foreign).view(dtype)


def capsule_for(array: NDArray[Any], **options: Any) -> Any:
    """Takes the keywords of `__dlpack__`."""
    if (code := _NARROW_CODES.get(array.dtype.name)) is None:
        return array.__dlpack__(**options)
    if options.get("dl_device") not in (None, CPU):
        raise BufferError(f"the tensor is on the CPU, not on the DLPack device {options['dl_device']}")
    # This kind of capsule cannot forbid writing.
    copies = options.get("copy") or (options.get("copy") is None and not array.flags.writeable)
    if not copies and not array.flags.writeable:
        raise BufferError("a tensor that is read-only cannot be shared")
    return _engine.make_dlpack(array.copy() if copies else array, code)


def _capsule_of(source: Any) -> Any:
    if not hasattr(source, "__dlpack__"):
        return source
    try:
        return source.__dlpack__(max_version=(1, 0))
    except TypeError:  # of a library from before DLPack had versions
        return source.__dlpack__()


def _dtype_for(code: int, bits: int) -> np.dtype[Any]:
    if code in _NARROW_TYPES and 8 * (dtype := dtype_named(_NARROW_TYPES[code])).itemsize == bits:
        return dtype
    if code in _KINDS and bits % 8 == 0:
        return np.dtype(f"{_KINDS[code]}{bits // 8}")
    raise BufferError(f"DLPack's type {code} of {bits} bits cannot be shared")
