"""OrtValue and its kin: values as objects, on the CPU or on a device."""

from lissom.values.adapter_format import AdapterFormat
from lissom.values.device import OrtDevice, OrtDeviceVendorId
from lissom.values.element_types import dtype_of
from lissom.values.ort_value import OrtValue, content_of, copy_tensors
from lissom.values.sparse import OrtSparseFormat, SparseTensor
from lissom.values.vector import OrtValueVector

__all__ = [
    "AdapterFormat",
    "OrtDevice",
    "OrtDeviceVendorId",
    "OrtSparseFormat",
    "OrtValue",
    "OrtValueVector",
    "SparseTensor",
    "content_of",
    "copy_tensors",
    "dtype_of",
]
