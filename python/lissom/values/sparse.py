"""SparseTensor, as ONNX Runtime's package has it and as its extension module does."""

import operator
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lissom import _engine
from lissom.enums import NamedInt
from lissom.errors import as_runtime_errors
from lissom.values.device import OrtDevice
from lissom.values.element_types import onnx_name


class OrtSparseFormat(NamedInt):
    ORT_SPARSE_UNDEFINED = 0
    ORT_SPARSE_COO = 1
    ORT_SPARSE_CSRC = 2
    ORT_SPARSE_BLOCK_SPARSE = 4


class _View:
    def __init__(self, tensor: _engine.SparseTensor) -> None:
        self._tensor = tensor


class SparseCooView(_View):
    def indices(self) -> NDArray[np.int64]:
        """For each value its flat position, or its row and its column."""
        return _read_only(self._tensor.indices())


class SparseCsrView(_View):
    def inner(self) -> NDArray[np.int64]:
        """The column of each value."""
        return _read_only(self._tensor.indices())

    def outer(self) -> NDArray[np.int64]:
        """Where each row's values start, and the last one's end."""
        return _read_only(self._tensor.row_starts())


class SparseBlockSparseView(_View):
    def indices(self) -> NDArray[np.int32]:
        """The blocks' rows, and their columns."""
        return _read_only(self._tensor.indices())


class _Sparse:
    """A tensor in the CPU's memory, of which only some elements are stored. It shares the arrays that it is
    made of, unless they need converting.
    """

    def __init__(self, sparse_tensor: "_Sparse | _engine.SparseTensor") -> None:
        if isinstance(sparse_tensor, _Sparse):
            sparse_tensor = sparse_tensor._ort_content
        if not isinstance(sparse_tensor, _engine.SparseTensor):
            raise ValueError(f"expected a SparseTensor, not {type(sparse_tensor)}")
        self._ort_content: _engine.SparseTensor = sparse_tensor  # the engine reads this attribute of a feed

    @classmethod
    def sparse_coo_from_numpy(
        cls, dense_shape: Iterable[int], values: NDArray[Any], coo_indices: ArrayLike, ort_device: OrtDevice
    ) -> Self:
        indices = np.asarray(coo_indices, np.int64)
        return cls._made_by(_engine.SparseTensor.coo, ort_device, dense_shape, values, indices)

    @classmethod
    def sparse_csr_from_numpy(
        cls,
        dense_shape: Iterable[int],
        values: NDArray[Any],
        inner_indices: ArrayLike,
        outer_indices: ArrayLike,
        ort_device: OrtDevice,
    ) -> Self:
        indices = np.asarray(inner_indices, np.int64), np.asarray(outer_indices, np.int64)
        return cls._made_by(_engine.SparseTensor.csr, ort_device, dense_shape, values, *indices)

    @classmethod
    def blocksparse_from_numpy(
        cls, dense_shape: Iterable[int], values: NDArray[Any], indices: ArrayLike, ort_device: OrtDevice
    ) -> Self:
        places = np.asarray(indices, np.int32)
        return cls._made_by(_engine.SparseTensor.blocks, ort_device, dense_shape, values, places)

    @classmethod
    def _made_by(cls, make: Any, device: OrtDevice, shape: Iterable[int], *parts: NDArray[Any]) -> Self:
        if device.device_type() != OrtDevice.cpu():
            raise RuntimeError(f"sparse tensors lie in the CPU's memory, not on {device}")
        with as_runtime_errors():
            return cls(make(list(map(operator.index, shape)), *parts))

    def values(self) -> NDArray[Any]:
        return _read_only(self._ort_content.values())

    def as_coo_view(self) -> SparseCooView:
        return SparseCooView(self._in_format(OrtSparseFormat.ORT_SPARSE_COO))

    def as_csrc_view(self) -> SparseCsrView:
        return SparseCsrView(self._in_format(OrtSparseFormat.ORT_SPARSE_CSRC))

    def as_blocksparse_view(self) -> SparseBlockSparseView:
        return SparseBlockSparseView(self._in_format(OrtSparseFormat.ORT_SPARSE_BLOCK_SPARSE))

    get_coo_data, get_csrc_data, get_blocksparse_data = as_coo_view, as_csrc_view, as_blocksparse_view

    def to_cuda(self, ort_device: OrtDevice) -> Self:
        """Fails, as in ONNX Runtime's package for the CPU."""
        raise RuntimeError("sparse tensors lie in the CPU's memory: plug-ins take only dense ones")

    def dense_shape(self) -> list[int]:
        return self._ort_content.shape()

    def data_type(self) -> str:
        return f"sparse_tensor({onnx_name(self._ort_content.element_type())})"

    def device_name(self) -> str:
        return "cpu"

    def __deepcopy__(self, memo: object) -> Self:
        return self  # nothing can be changed through it

    def _format(self) -> OrtSparseFormat:
        return OrtSparseFormat(self._ort_content.format())

    def _in_format(self, wanted: OrtSparseFormat) -> _engine.SparseTensor:
        if self._format() != wanted:
            raise RuntimeError(f"the tensor's format is {self._format().name}, not {wanted.name}")
        return self._ort_content


class SparseHandle(_Sparse):
    """The extension module's, which is what a run returns."""

    @property
    def format(self) -> OrtSparseFormat:
        return self._format()


class SparseTensor(_Sparse):
    """The package's. Its format is a method, and not an attribute."""

    def format(self) -> OrtSparseFormat:
        return self._format()

    def _get_c_tensor(self) -> SparseHandle:
        return SparseHandle(self)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
