"""The C ABI's sparse tensors in the shape of the Python package's, which borrow their numbers."""

import ctypes as c
from types import SimpleNamespace

import numpy as np
from onnx import helper

from ort.abi import Handle, Size, sizes

COO, CSR_INNER, CSR_OUTER, BLOCKS = range(4)


def shape_arguments(shape):
    return sizes(*shape), len(shape)


class SparseTensor:
    """Also stands for the OrtValue that holds it."""

    def __init__(self, api, handle, *kept):
        self.api, self.handle, self._kept = api, handle, kept

    @classmethod
    def _of(cls, api, shape, values, use, fill, indices, *arguments):
        """Strings cannot be borrowed, so they are copied."""
        if values.dtype.kind == "U":
            handle = api.CreateSparseTensorAsOrtValue(api.allocator, *shape_arguments(shape), 8, Handle)
            fill(handle, api.cpu, *shape_arguments(values.shape), values.ravel().tolist(), *arguments)
        else:
            shapes = *shape_arguments(shape), *shape_arguments(values.shape)
            kind = helper.np_dtype_to_tensor_dtype(values.dtype)
            handle = api.CreateSparseTensorWithValuesAsOrtValue(
                api.cpu, values.ctypes.data, *shapes, kind, Handle
            )
            use(handle, *arguments)
        return cls(api, handle, values, indices)

    @classmethod
    def sparse_coo_from_numpy(cls, api, shape, values, indices, _device):
        listed = indices.ctypes.data, indices.size
        return cls._of(api, shape, values, api.UseCooIndices, api.FillSparseTensorCoo, indices, *listed)

    @classmethod
    def sparse_csr_from_numpy(cls, api, shape, values, inner, outer, _device):
        listed = inner.ctypes.data, inner.size, outer.ctypes.data, outer.size
        return cls._of(
            api, shape, values, api.UseCsrIndices, api.FillSparseTensorCsr, (inner, outer), *listed
        )

    @classmethod
    def blocksparse_from_numpy(cls, api, shape, values, indices, _device):
        calls = api.UseBlockSparseIndices, api.FillSparseTensorBlockSparse
        return cls._of(
            api, shape, values, *calls, indices, *shape_arguments(indices.shape), indices.ctypes.data
        )

    @property
    def format(self):
        return self.api.GetSparseTensorFormat(self.handle, c.c_int)

    def dense_shape(self):
        return self.api.shape(self.api.GetTensorTypeAndShape(self.handle, Handle))

    def values(self):
        api = self.api
        info = api.GetSparseTensorValuesTypeAndShape(self.handle, Handle)
        if api.GetTensorElementType(info, c.c_int) != 8:
            return self._array(info, api.GetSparseTensorValues(self.handle, Handle))
        texts = []
        for i in range(api.GetTensorShapeElementCount(info, Size)):
            text = c.create_string_buffer(api.GetStringTensorElementLength(self.handle, i, Size))
            api.GetStringTensorElement(self.handle, len(text), i, text)
            texts.append(text.raw.decode())
        return np.array(texts, object).reshape(api.shape(info))

    def get_coo_data(self):
        return self._view(indices=COO)

    def get_csrc_data(self):
        return self._view(inner=CSR_INNER, outer=CSR_OUTER)

    def get_blocksparse_data(self):
        return self._view(indices=BLOCKS)

    def _view(self, **kinds):
        def indices(kind):
            _, address = self.api.GetSparseTensorIndices(self.handle, kind, Size, Handle)
            array = self._array(self.api.GetSparseTensorIndicesTypeShape(self.handle, kind, Handle), address)
            return lambda: array

        return SimpleNamespace(**{name: indices(kind) for name, kind in kinds.items()})

    def _array(self, info, address):
        dtype = helper.tensor_dtype_to_np_dtype(self.api.GetTensorElementType(info, c.c_int))
        size = self.api.GetTensorShapeElementCount(info, Size) * dtype.itemsize
        return np.frombuffer(c.string_at(address, size), dtype).reshape(self.api.shape(info))
