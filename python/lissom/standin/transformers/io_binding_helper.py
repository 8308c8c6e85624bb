"""Conversions between the types that a session names, as in `tensor(float)`, and those of the frameworks.

PyTorch is imported only by the methods that return or take its types.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from lissom import InferenceSession, NodeArg


class _Type(NamedTuple):
    onnx: int
    numpy: type | None = None
    torch: str | None = None


_TYPES = {
    "tensor(float)": _Type(1, np.float32, "float32"),
    "tensor(uint8)": _Type(2, np.uint8, "uint8"),
    "tensor(int8)": _Type(3, np.int8, "int8"),
    "tensor(uint16)": _Type(4, np.uint16, "uint16"),
    "tensor(int16)": _Type(5, np.int16, "int16"),
    "tensor(int32)": _Type(6, np.int32, "int32"),
    "tensor(int64)": _Type(7, np.int64, "int64"),
    "tensor(string)": _Type(8),
    "tensor(bool)": _Type(9, bool, "bool"),
    "tensor(float16)": _Type(10, np.float16, "float16"),
    "tensor(double)": _Type(11, np.float64, "float64"),
    "tensor(uint32)": _Type(12, np.uint32, "uint32"),
    "tensor(uint64)": _Type(13, np.uint64, "uint64"),
    "tensor(complex64)": _Type(14, np.complex64, "complex64"),
    "tensor(complex128)": _Type(15, np.complex128, "complex128"),
    "tensor(bfloat16)": _Type(16, torch="bfloat16"),
    "tensor(float8e4m3fn)": _Type(17, torch="float8_e4m3fn"),
    "tensor(float8e4m3fnuz)": _Type(18, torch="float8_e4m3fnuz"),
    "tensor(float8e5m2)": _Type(19, torch="float8_e5m2"),
    "tensor(float8e5m2fnuz)": _Type(20, torch="float8_e5m2fnuz"),
    "tensor(uint4)": _Type(21, torch="uint4"),
    "tensor(int4)": _Type(22, torch="int4"),
    "tensor(float4e2m1)": _Type(23),
}


class TypeHelper:
    """Each method raises ValueError for a name or a type that has no counterpart."""

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_inputs(), name, "input")

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_outputs(), name, "output")

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return _counterpart(ort_type, "numpy")

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> Any:
        return _counterpart(ort_type, "onnx")

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        return getattr(torch, _counterpart(ort_type, "torch"))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        for name, known in _TYPES.items():
            if known.numpy and known.numpy == numpy_type:
                return TypeHelper.ort_type_to_torch_type(name)
        raise ValueError(f"{numpy_type} has no counterpart in torch")

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        for known in _TYPES.values():
            if known.numpy and f"torch.{known.torch}" == str(torch_type):
                return known.numpy
        raise ValueError(f"{torch_type} has no counterpart in numpy")

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _converted_types(ort_session, TypeHelper.ort_type_to_numpy_type)

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _converted_types(ort_session, TypeHelper.ort_type_to_onnx_type)

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _converted_types(ort_session, TypeHelper.ort_type_to_torch_type)


def _type_of(values: Iterable[NodeArg], name: str, role: str) -> str:
    for value in values:
        if value.name == name:
            return value.type
    raise ValueError(f"the model has no {role} '{name}'")


def _counterpart(ort_type: str, framework: str) -> Any:
    found = getattr(_TYPES.get(ort_type), framework, None)
    if found is None:
        raise ValueError(f"{ort_type} has no counterpart in {framework}")
    return found


def _converted_types(session: InferenceSession, convert: Callable[[str], Any]) -> dict[str, Any]:
    return {value.name: convert(value.type) for value in (*session.get_inputs(), *session.get_outputs())}
