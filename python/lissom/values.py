"""OrtValue, and the descriptions of memory that go with it."""

import ctypes
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lissom import _engine
from lissom.device_memory import memory_name, memory_named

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
_DLPACK_CPU = (1, 0)


def dtype_of(element_type: int | DTypeLike) -> np.dtype[Any]:
    """For one of ONNX's numbers, or anything that numpy takes for a type."""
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


def _number_of(dtype: np.dtype[Any]) -> int:
    name = "object" if dtype.kind in "OSUT" else dtype.name
    if name not in _NUMPY_NAMES:
        raise ValueError(f"ONNX has no element type for numpy's {name}")
    return _NUMPY_NAMES.index(name) + 1


def packed_bits(dtype: np.dtype[Any]) -> int:
    """The width of a type that ONNX Runtime packs several to a byte, or else 0."""
    return {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}.get(dtype.name, 0)


@dataclass(frozen=True)
class Packed:
    """A caller's bytes that each hold several elements, the first in the low bits."""

    content: NDArray[np.uint8]
    dtype: np.dtype[Any]
    shape: Sequence[int]

    def unpacked(self) -> NDArray[Any]:
        bits = packed_bits(self.dtype)
        fields = self.content.reshape(-1, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & np.uint8(2**bits - 1)
        return fields.ravel()[: math.prod(self.shape)].view(self.dtype).reshape(self.shape)

    _ort_content = property(unpacked)  # the engine reads this attribute of a feed, at each run


def tensor_at(
    device: _engine.Memory | None, address: int, element_type: int | DTypeLike, shape: Sequence[int]
) -> NDArray[Any] | _engine.DeviceTensor:
    """Memory that the caller owns, and must keep alive: on a device, or else on the CPU."""
    dtype, sizes = dtype_of(element_type), [operator.index(size) for size in shape]
    if dtype.kind in "OSUT":
        raise ValueError("strings cannot be bound by their address")
    if min(sizes, default=1) <= 0:
        return np.empty(sizes, dtype)
    if not address:
        raise ValueError(f"the buffer for the shape {sizes} is a null pointer")
    if device:
        return device.wrap(_number_of(dtype), sizes, address)
    memory = (ctypes.c_char * (math.prod(sizes) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(sizes)


class OrtValue:
    """A tensor, in numpy's memory or a device's, or a sequence, map or empty optional that a run gave."""

    __slots__ = ("_declared_type", "_ort_content")

    def __init__(self, content: Any, declared_type: str = "") -> None:
        self._ort_content = content  # the engine reads this attribute of a feed
        self._declared_type = declared_type

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """On the CPU, shares the array's memory if that is dense and in the machine's byte order."""
        device = memory_named(device_type, device_id, vendor_id)
        if not isinstance(numpy_obj, np.ndarray):
            raise TypeError(f"expected a numpy array, not {type(numpy_obj)}")
        number = _number_of(numpy_obj.dtype)
        if device:
            tensor = device.allocate(number, numpy_obj.shape)
            tensor.assign(numpy_obj)
            return cls(tensor)
        native = numpy_obj.dtype if numpy_obj.dtype.isnative else numpy_obj.dtype.newbyteorder()
        return cls(np.require(np.asarray(numpy_obj), native, ["C", "A"]))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], onnx_element_type: int) -> Self:
        """Reads the array's bits as another type of the same size, or unpacks narrower elements from it."""
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise ValueError(f"elements of {data.dtype} cannot be read as {dtype}, whose size differs")
        if packed_bits(dtype) and data.dtype != dtype:
            return cls(Packed(np.ascontiguousarray(data).view(np.uint8), dtype, data.shape).unpacked())
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: "OrtMemoryInfo | None" = None,
    ) -> Self:
        """A tensor of zeros, or of empty strings."""
        dtype = dtype_of(element_type)
        array = np.full(shape, "", object) if dtype.kind in "OSUT" else np.zeros(shape, dtype)
        if memory_info:
            device_type, device_id = memory_info.name, memory_info.device_id
        return cls.ortvalue_from_numpy(array, device_type, device_id, vendor_id)

    @classmethod
    def from_dlpack(cls, data: Any) -> Self:
        """Shares the memory of a tensor of another library, or of its DLPack capsule."""
        return cls.ortvalue_from_numpy(
            np.from_dlpack(data if hasattr(data, "__dlpack__") else _Capsule(data))
        )

    def __dlpack__(self, **options: Any) -> Any:
        if self._on_device():
            raise BufferError(f"a tensor on '{self.device_name()}' cannot be shared: numpy() copies it")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return (
            np.array(self.numpy(), dtype, copy=copy) if copy is not None else np.asarray(self.numpy(), dtype)
        )

    def __repr__(self) -> str:
        return f"OrtValue({self._ort_content!r})"

    def numpy(self) -> NDArray[Any]:
        """The tensor itself, or a copy of one on a device."""
        if self._on_device():
            copied: NDArray[Any] = self._ort_content.numpy()
            return copied
        if not isinstance(self._ort_content, np.ndarray):
            raise RuntimeError(f"the value is no tensor, but {self.data_type()}")
        return self._ort_content

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the tensor with as many elements of the same type."""
        if self._on_device():
            given = content_of(data) if isinstance(data, OrtValue) else data
            self._ort_content.assign(given.reshape(self.shape()) if isinstance(given, np.ndarray) else given)
            return
        target, source = self.numpy(), np.asarray(data)
        if source.size != target.size or _number_of(source.dtype) != self.element_type():
            raise RuntimeError(f"{source.dtype}{source.shape} cannot overwrite {target.dtype}{target.shape}")
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        return list((self._on_device() or self.numpy()).shape)

    def data_type(self) -> str:
        """ONNX's spelling, such as "tensor(float)"."""
        return f"tensor({_ONNX_NAMES[self.element_type() - 1]})" if self.is_tensor() else self._declared_type

    def element_type(self) -> int:
        """The number in onnx.TensorProto.DataType."""
        return tensor.element_type if (tensor := self._on_device()) else _number_of(self.numpy().dtype)

    def data_ptr(self) -> int:
        return tensor.address if (tensor := self._on_device()) else self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * dtype_of(self.element_type()).itemsize

    def device_name(self) -> str:
        return memory_name(tensor.provider) if (tensor := self._on_device()) else "cpu"

    def has_value(self) -> bool:
        return self._ort_content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._ort_content, np.ndarray | _engine.DeviceTensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._ort_content, list) and "seq(tensor(" in self._declared_type

    def is_sparse_tensor(self) -> bool:
        return False

    def _on_device(self) -> _engine.DeviceTensor | None:
        return self._ort_content if isinstance(self._ort_content, _engine.DeviceTensor) else None


def content_of(value: OrtValue) -> Any:
    if not isinstance(value, OrtValue):
        raise TypeError(f"expected an OrtValue, not {type(value)}")
    return value._ort_content


@dataclass
class _Capsule:
    """numpy takes a DLPack capsule only from an object that offers it."""

    capsule: Any

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU


@dataclass(frozen=True)
class OrtDevice:
    """The CPU, or a provider's memory."""

    _type: int = 0
    _id: int = 0

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        return cls(1, device_id) if memory_named(ort_device_name, device_id, vendor_id) else cls()

    def device_id(self) -> int:
        return self._id

    def device_type(self) -> int:
        """0 for the CPU, and 1 for any other."""
        return self._type


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType

    def __post_init__(self) -> None:
        memory_named(self.name, self.device_id)


class OrtArenaCfg:
    """Changes nothing: Lissom sizes its arenas from a plan, and does not grow them by a policy."""

    def __init__(self, *settings: Any) -> None: ...


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena_config: OrtArenaCfg | None) -> None:
    """Changes nothing: all sessions share one allocator."""
