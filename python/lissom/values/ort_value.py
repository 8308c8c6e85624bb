"""OrtValue. One class serves for both of ONNX Runtime's: its package's, and its extension module's."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lissom import _engine
from lissom.memory_info import OrtMemoryInfo
from lissom.providers import OrtSyncStream
from lissom.values import dlpack, tensors
from lissom.values.device import OrtDevice, device_named, memory_described, memory_name, memory_of
from lissom.values.element_types import (
    ElementType,
    dtype_of,
    is_text,
    number_of,
    onnx_name,
    packed_bits,
    stored_size,
)
from lissom.values.sparse import SparseHandle, SparseTensor
from lissom.values.tensors import Packed, Tensor


class OrtValue:
    """A tensor, in the CPU's memory or a device's, a sparse one, or what else a run gave."""

    def __init__(
        self, ortvalue: Any, numpy_obj: object = None, session: object = None, *, declared_type: str = ""
    ) -> None:
        """Shares the content of another OrtValue, or holds a result of the engine's. That keeps its own
        memory alive, so the value needs neither `numpy_obj` nor `session`.
        """
        self._ort_content: Any  # the engine reads this attribute of a feed
        self._declared_type: str
        if isinstance(ortvalue, OrtValue):
            self._ort_content, self._declared_type = ortvalue._ort_content, ortvalue._declared_type
        else:
            self._ort_content, self._declared_type = tensors.as_held(ortvalue), declared_type

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """On the CPU, shares the array's memory if that is dense, in the machine's byte order, and needs no
        packing.
        """
        return cls._in_memory(memory_of(device_named(device_type, device_id, vendor_id)), numpy_obj)

    @classmethod
    def _in_memory(cls, memory: _engine.Memory | None, numpy_obj: NDArray[Any]) -> Self:
        if not isinstance(numpy_obj, np.ndarray):
            raise TypeError(f"expected a numpy array, not {type(numpy_obj)}")
        number = number_of(numpy_obj.dtype)
        if memory:
            tensor = memory.allocate(number, numpy_obj.shape)
            tensor.assign(numpy_obj)
            return cls(tensor)
        native = numpy_obj.dtype if numpy_obj.dtype.isnative else numpy_obj.dtype.newbyteorder()
        return cls(np.require(np.asarray(numpy_obj), native, ["C", "A"]))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], onnx_element_type: int) -> Self:
        """Reads the array's bits as another type of the same size, or as packed elements of its shape."""
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise ValueError(f"elements of {data.dtype} cannot be read as {dtype}, whose size differs")
        if packed_bits(dtype) and data.dtype != dtype:
            storage = data.ravel().view(np.uint8)[: stored_size(dtype, data.size)]
            return cls(Packed(storage, dtype, data.shape))
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        """A tensor of zeros, or of empty strings."""
        dtype = dtype_of(element_type)
        array = np.full(shape, "", object) if is_text(dtype) else np.zeros(shape, dtype)
        if memory_info:
            return cls._in_memory(memory_described(memory_info), array)
        return cls.ortvalue_from_numpy(array, device_type, device_id, vendor_id)

    @classmethod
    def ortvalue_from_shape_and_type_for_memory_info(
        cls, shape: Sequence[int], element_type: ElementType, memory_info: OrtMemoryInfo
    ) -> Self:
        return cls.ortvalue_from_shape_and_type(shape, element_type, memory_info=memory_info)

    ortvalue_from_shape_and_onnx_type = ortvalue_from_shape_and_type
    ortvalue_from_shape_and_onnx_type_for_memory_info = ortvalue_from_shape_and_type_for_memory_info

    @classmethod
    def ort_value_from_sparse_tensor(cls, sparse_tensor: SparseTensor) -> Self:
        return cls(SparseHandle(sparse_tensor))

    def as_sparse_tensor(self) -> SparseTensor:
        if not isinstance(self._ort_content, SparseHandle):
            raise RuntimeError(f"the value is no sparse tensor, but {self.data_type() or 'empty'}")
        return SparseTensor(self._ort_content)

    @classmethod
    def from_dlpack(cls, data: Any) -> Self:
        """Shares the memory of a tensor of another library, or of its DLPack capsule."""
        return cls.ortvalue_from_numpy(dlpack.array_from(data))

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    def __dlpack__(self, **options: Any) -> Any:
        if self._on_device():
            raise BufferError(f"a tensor on '{self.device_name()}' cannot be shared: numpy() copies it")
        return dlpack.capsule_for(self.numpy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return (
            np.array(self.numpy(), dtype, copy=copy) if copy is not None else np.asarray(self.numpy(), dtype)
        )

    def __repr__(self) -> str:
        return f"OrtValue({self._ort_content!r})"

    def numpy(self) -> NDArray[Any]:
        """The tensor itself, or a copy of one that is packed or on a device."""
        return tensors.array_of(self._tensor())

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the tensor with as many elements of the same type."""
        tensors.overwrite(self._tensor(), data._tensor() if isinstance(data, OrtValue) else np.asarray(data))

    def shape(self) -> list[int]:
        if self.is_sparse_tensor():
            return self.as_sparse_tensor().dense_shape()
        return list(self._tensor().shape)

    def data_type(self) -> str:
        """ONNX's spelling, such as "tensor(float)"."""
        if self.is_sparse_tensor():
            return self.as_sparse_tensor().data_type()
        return f"tensor({onnx_name(self.element_type())})" if self.is_tensor() else self._declared_type

    def element_type(self) -> int:
        """The number in onnx.TensorProto.DataType."""
        if self.is_sparse_tensor():
            return self.as_sparse_tensor()._ort_content.element_type()
        return number_of(tensors.dtype_in(self._tensor()))

    def data_ptr(self) -> int:
        return tensors.address_of(self._tensor())

    def tensor_size_in_bytes(self) -> int:
        return stored_size(dtype_of(self.element_type()), math.prod(self._tensor().shape))

    def device_name(self) -> str:
        return memory_name(tensor.provider) if (tensor := self._on_device()) else "cpu"

    def has_value(self) -> bool:
        return self._ort_content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._ort_content, tensors.TENSORS)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._ort_content, list) and "seq(tensor(" in self._declared_type

    def is_sparse_tensor(self) -> bool:
        return isinstance(self._ort_content, SparseHandle)

    def _get_c_value(self) -> Self:
        return self

    _ortvalue = property(_get_c_value)

    def _tensor(self) -> Tensor:
        if not isinstance(self._ort_content, tensors.TENSORS):
            raise RuntimeError(f"the value is no tensor, but {self.data_type() or 'empty'}")
        return self._ort_content

    def _on_device(self) -> _engine.DeviceTensor | None:
        return self._ort_content if isinstance(self._ort_content, _engine.DeviceTensor) else None


def content_of(value: OrtValue) -> Any:
    if not isinstance(value, OrtValue):
        raise TypeError(f"expected an OrtValue, not {type(value)}")
    return value._ort_content


def copy_tensors(
    src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: OrtSyncStream | None = None
) -> None:
    """Copies each tensor into its counterpart, wherever the two lie. The copies follow the stream's earlier
    work, and are complete on return.
    """
    if len(src) != len(dst):
        raise RuntimeError(f"there are {len(src)} tensors to copy, but {len(dst)} to receive them")
    if stream is not None:
        stream._stream.wait()
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
