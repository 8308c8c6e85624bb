"""Running a model through ONNX Runtime's C ABI, in a process that ends soon: nothing is released."""

import ctypes as c
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lissom.values import dtype_of

_Handle = c.c_void_p
_Size = c.c_size_t
_TENSOR, _SEQUENCE = 1, 2
_STRING = 8
_ONNX_TYPES = [*range(24), 25, 26, 24]  # by the ABI's numbers
_PACKED_BITS = {21: 4, 22: 4, 23: 4, 24: 2, 25: 2}


class LibraryError(Exception):
    """A function of the library reported a failure."""


class Library:
    def __init__(self, path: Path, slot_list: Path) -> None:
        """`slot_list` is the ort_api.def that belongs to it."""
        names = re.findall(r"^ORT_\w+\([^,]+, (\w+),", slot_list.read_text(), re.MULTILINE)
        get_base = c.CDLL(str(path)).OrtGetApiBase
        get_base.restype = c.POINTER(c.CFUNCTYPE(c.POINTER(_Handle), c.c_uint32))
        self._slots = dict(zip(names, get_base()[0](1)[: len(names)], strict=True))
        self._allocator = self._get(_Handle, "GetAllocatorWithDefaultOptions")
        self._environment = self._get(_Handle, "CreateEnv", 2, None)

    def load(self, model: Path) -> _Handle:
        path = c.c_wchar_p(str(model)) if os.name == "nt" else os.fsencode(model)
        session: _Handle = self._get(_Handle, "CreateSession", self._environment, path, None)
        return session

    def run(self, session: _Handle, feeds: Mapping[str, np.ndarray], outputs: Sequence[str]) -> list[Any]:
        """Gives arrays, lists, dicts and None, as InferenceSession.run does."""
        inputs = (_Handle * len(feeds))(*map(self._tensor, feeds.values()))
        results = (_Handle * len(outputs))()
        fed = _texts(list(feeds)), inputs, _Size(len(feeds))
        self._call("Run", session, None, *fed, _texts(outputs), _Size(len(outputs)), results)
        return [self._content(_Handle(result)) for result in results]

    def _call(self, name: str, *arguments: Any) -> None:
        if status := c.CFUNCTYPE(_Handle)(self._slots[name])(*arguments):
            message = c.CFUNCTYPE(c.c_char_p, _Handle)(self._slots["GetErrorMessage"])(status)
            raise LibraryError(message.decode(errors="backslashreplace"))

    def _get(self, kind: Any, name: str, *arguments: Any) -> Any:
        """For a function whose last parameter is its result."""
        result = kind()
        self._call(name, *arguments, c.byref(result))
        return result

    def _tensor(self, array: np.ndarray) -> _Handle:
        is_text = array.dtype.kind in "OUS"
        number = _STRING if is_text else _number_of(array.dtype)
        shape = (c.c_int64 * array.ndim)(*array.shape), _Size(array.ndim)
        value: _Handle = self._get(_Handle, "CreateTensorAsOrtValue", self._allocator, *shape, number)
        if is_text:
            self._call("FillStringTensor", value, _texts(array.ravel().tolist()), _Size(array.size))
            return value
        content = array.tobytes()
        if bits := _PACKED_BITS.get(number):
            unpacked = np.unpackbits(np.frombuffer(content, np.uint8)[:, None], 1, bits, "little")
            content = np.packbits(unpacked, bitorder="little").tobytes()
        c.memmove(self._get(_Handle, "GetTensorMutableData", value), content, len(content))
        return value

    def _content(self, value: _Handle) -> Any:
        if not value or not self._get(c.c_int, "HasValue", value).value:
            return None
        kind = self._get(c.c_int, "GetValueType", value).value
        if kind == _TENSOR:
            return self._array(value)
        count = self._get(_Size, "GetValueCount", value).value
        parts = [
            self._content(self._get(_Handle, "GetValue", value, i, self._allocator)) for i in range(count)
        ]
        return parts if kind == _SEQUENCE else dict(zip(parts[0].tolist(), parts[1].tolist(), strict=True))

    def _array(self, value: _Handle) -> np.ndarray:
        number, sizes = c.c_int(), c.POINTER(c.c_int64)()
        describe = "GetTensorElementTypeAndShapeDataReference"
        rank = self._get(_Size, describe, value, c.byref(number), c.byref(sizes)).value
        shape = [sizes[axis] for axis in range(rank)]
        count = int(np.prod(shape))
        if number.value == _STRING:
            return np.array([self._text(value, _Size(i)) for i in range(count)], object).reshape(shape)
        size = self._get(_Size, "GetTensorSizeInBytes", value).value
        content = np.frombuffer(
            c.string_at(self._get(_Handle, "GetTensorMutableData", value), size), np.uint8
        )
        if bits := _PACKED_BITS.get(number.value):
            unpacked = np.unpackbits(content, count=count * bits, bitorder="little")
            content = np.packbits(unpacked.reshape(count, bits), 1, "little")
        return content.view(dtype_of(_ONNX_TYPES[number.value])).reshape(shape)

    def _text(self, value: _Handle, index: _Size) -> str:
        length = self._get(_Size, "GetStringTensorElementLength", value, index)
        text = c.create_string_buffer(length.value)
        self._call("GetStringTensorElement", value, length, index, text)
        return text.raw.decode(errors="surrogateescape")


def _number_of(dtype: np.dtype[Any]) -> int:
    return next(number for number in range(1, len(_ONNX_TYPES)) if dtype_of(_ONNX_TYPES[number]) == dtype)


def _texts(texts: Sequence[str | bytes]) -> Any:
    encoded = [text.encode(errors="surrogateescape") if isinstance(text, str) else text for text in texts]
    return (c.c_char_p * len(encoded))(*encoded)
