"""The three forms of a tensor in an OrtValue: an array, packed bytes, and a tensor on a device."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lissom import _engine, errors
from lissom.values.element_types import ElementType, dtype_of, is_text, number_of, packed_bits, stored_size


@dataclass(frozen=True, eq=False)
class Packed:
    """Bytes that each hold several elements, the first in the low bits."""

    storage: NDArray[np.uint8]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        packed = cls(np.empty(stored_size(array.dtype, array.size), np.uint8), array.dtype, array.shape)
        packed.assign(array)
        return packed

    def numpy(self) -> NDArray[Any]:
        """A copy with a byte for each element."""
        fields = self.storage.reshape(-1, 1) >> self._shifts() & self._mask()
        unpacked: NDArray[Any] = fields.ravel()[: math.prod(self.shape)].view(self.dtype).reshape(self.shape)
        return unpacked

    _ort_content = property(numpy)  # the engine reads this attribute of a feed, at each run

    def assign(self, array: NDArray[Any]) -> None:
        shifts = self._shifts()
        fields = np.zeros((self.storage.size, shifts.size), np.uint8)
        fields.ravel()[: array.size] = array.ravel().view(np.uint8) & self._mask()
        np.bitwise_or.reduce(fields << shifts, axis=1, out=self.storage)

    def receive(self, result: NDArray[Any]) -> None:
        """The engine calls this with a run's result, since it cannot write packed elements in place."""
        if (result.dtype, result.shape) != (self.dtype, self.shape):
            problem = (
                f"a buffer {self.dtype}{list(self.shape)} cannot hold {result.dtype}{list(result.shape)}"
            )
            raise errors.error_of(errors.InvalidArgument, problem)
        self.assign(result)

    def _shifts(self) -> NDArray[np.uint8]:
        return np.arange(0, 8, packed_bits(self.dtype), dtype=np.uint8)

    def _mask(self) -> np.uint8:
        return np.uint8(2 ** packed_bits(self.dtype) - 1)


Tensor: TypeAlias = NDArray[Any] | Packed | _engine.DeviceTensor
TENSORS = np.ndarray, Packed, _engine.DeviceTensor


def as_held(content: Any) -> Any:
    """The form in which an OrtValue holds an array or a run's result."""
    return Packed.of(content) if isinstance(content, np.ndarray) and packed_bits(content.dtype) else content


def array_of(tensor: Tensor) -> NDArray[Any]:
    """The tensor itself if it is an array, and otherwise a copy."""
    return tensor if isinstance(tensor, np.ndarray) else tensor.numpy()


def dtype_in(tensor: Tensor) -> np.dtype[Any]:
    return dtype_of(tensor.element_type) if isinstance(tensor, _engine.DeviceTensor) else tensor.dtype


def address_of(tensor: Tensor) -> int:
    if isinstance(tensor, _engine.DeviceTensor):
        return tensor.address
    return (tensor.storage if isinstance(tensor, Packed) else tensor).ctypes.data


def overwrite(target: Tensor, source: Tensor) -> None:
    """Copies as many elements of the same type, wherever each tensor lies."""
    if isinstance(target, _engine.DeviceTensor):
        on_device = isinstance(source, _engine.DeviceTensor)
        target.assign(source if on_device else array_of(source).reshape(target.shape))
        return
    array = array_of(source)
    if array.size != math.prod(target.shape) or number_of(array.dtype) != number_of(target.dtype):
        raise RuntimeError(f"{array.dtype}{array.shape} cannot overwrite {target.dtype}{target.shape}")
    if isinstance(target, Packed):
        target.assign(array)
    else:
        target[...] = array.reshape(target.shape)


class ForeignArray:
    """What numpy needs to make an array of memory that is not its own."""

    def __init__(
        self,
        address: int,
        shape: tuple[int, ...],
        typestr: str,
        owner: object,
        writable: bool = True,
        strides: tuple[int, ...] | None = None,
    ) -> None:
        self.owner = owner
        data = address, not writable
        self.__array_interface__ = {"data": data, "shape": shape, "typestr": typestr, "strides": strides}


def tensor_at(
    memory: _engine.Memory | None,
    address: int,
    element_type: ElementType,
    shape: Sequence[int],
    owner: object = None,
) -> Tensor:
    """On a device, or else on the CPU. The tensor keeps `owner` alive; without one, the caller must."""
    dtype, sizes = dtype_of(element_type), tuple(map(operator.index, shape))
    if is_text(dtype):
        raise ValueError("strings cannot be bound by their address")
    if min(sizes, default=1) <= 0:
        empty: Tensor = as_held(np.empty(sizes, dtype))
        return empty
    if not address:
        raise ValueError(f"the buffer for the shape {list(sizes)} is a null pointer")
    if memory:
        return memory.wrap(number_of(dtype), sizes, address)
    size = stored_size(dtype, math.prod(sizes))
    storage = np.asarray(ForeignArray(operator.index(address), (size,), "|u1", owner))
    return Packed(storage, dtype, sizes) if packed_bits(dtype) else storage.view(dtype).reshape(sizes)
