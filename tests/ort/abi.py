"""The C ABI through ctypes, with prototypes from the tables' .def files.

`ort.Name(...)` calls a slot and raises Status. A ctypes type among the arguments stands for a result of
that type, which the call returns. A list of str or of handles becomes an array.
"""

import ctypes as c
import functools
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from onnx import helper

from lissom.dropin.files import c_library

ROOT = Path(__file__).parents[2]
Handle, Size = c.c_void_p, c.c_size_t
FAIL, INVALID_ARGUMENT, NO_SUCH_FILE, INVALID_PROTOBUF, NOT_IMPLEMENTED, INVALID_GRAPH = 1, 2, 3, 7, 9, 10


class Slot(NamedTuple):
    name: str
    result: str
    parameters: list[str]
    stub: bool


def read_slots(file):
    text = re.sub(r"\n +", " ", (ROOT / "include/lissom" / file).read_text())
    return [
        Slot(name, result, [] if listed == "void" else re.split(r", (?![^(]*\))", listed), kind == "STUB")
        for kind, result, name, listed in re.findall(r"^ORT_(\w+)\(([^,]+), (\w+), \((.*)\)\)$", text, re.M)
    ]


SLOTS = read_slots("ort_api.def")
FURTHER_TABLES = {
    "EpApi": read_slots("ort_ep_api.def"),
    "InteropApi": read_slots("ort_interop_api.def"),
    "ModelEditorApi": read_slots("ort_editor_api.def"),
    "CompileApi": read_slots("ort_compile_api.def"),
    "ModelPackageApi": read_slots("ort_package_api.def"),
}
"""The slots of each table OrtName that GetName returns."""


def is_pointer(declaration):
    return bool(re.search(r"\*|(Ptr|Fn|Func|Function|Delegate)\b", declaration))


def _ctype(declaration):
    scalars = {"void": None, "size_t": Size, "int64_t": c.c_int64, "uint64_t": c.c_uint64, "bool": c.c_bool}
    return Handle if is_pointer(declaration) else scalars.get(declaration.split()[0], c.c_int)


class Status(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Api:
    def __init__(self, path):
        self.library = c.CDLL(str(path))
        self.library.OrtGetApiBase.restype = c.POINTER(Handle)
        base = self.library.OrtGetApiBase()
        self.get_api = c.CFUNCTYPE(c.POINTER(Handle), c.c_uint32)(base[0])
        self.version = c.CFUNCTYPE(c.c_char_p)(base[1])()
        self._add_table(self.get_api(31), SLOTS)
        for name, slots in FURTHER_TABLES.items():
            self._add_table(c.cast(getattr(self, f"Get{name}")(), c.POINTER(Handle)), slots)
        self.env = self.CreateEnv(3, "test", Handle)
        self.allocator = self.GetAllocatorWithDefaultOptions(Handle)
        self.cpu = self.CreateCpuMemoryInfo(0, 0, Handle)

    def _add_table(self, table, slots):
        """A slot whose name an earlier table has taken becomes further_Name."""
        for index, slot in enumerate(slots):
            function = c.CFUNCTYPE(_ctype(slot.result), *map(_ctype, slot.parameters))(table[index])
            name = f"further_{slot.name}" if hasattr(self, slot.name) else slot.name
            setattr(self, name, functools.partial(self._call, function, slot.result == "OrtStatusPtr"))

    def _call(self, function, reports, *arguments):
        results = []

        def convert(argument):
            if isinstance(argument, type):
                results.append(argument())
                return c.byref(results[-1])
            if isinstance(argument, str | Path):
                return os.fsencode(argument)
            if isinstance(argument, list) and argument and isinstance(argument[0], str):
                return (c.c_char_p * len(argument))(*map(str.encode, argument))
            return (Handle * len(argument))(*argument) if isinstance(argument, list) else argument

        returned = function(*map(convert, arguments))
        if reports:
            self.raise_status(returned)
        values = tuple(result.value for result in results)
        return returned if not values else values[0] if len(values) == 1 else values

    def raise_status(self, status):
        if status:
            error = Status(self.GetErrorCode(status), c.string_at(self.GetErrorMessage(status)).decode())
            self.ReleaseStatus(status)
            raise error

    def take_text(self, pointer):
        text = c.string_at(pointer).decode()
        self.AllocatorFree(self.allocator, pointer)
        return text

    def session(self, model, options=None):
        content = model.SerializeToString()
        return self.CreateSessionFromArray(self.env, content, len(content), options, Handle)

    def tensor(self, array):
        """A copy of an array of numbers or of str."""
        kind = 8 if array.dtype == object else helper.np_dtype_to_tensor_dtype(array.dtype)
        value = self.CreateTensorAsOrtValue(self.allocator, sizes(*array.shape), array.ndim, kind, Handle)
        if kind == 8:
            self.FillStringTensor(value, list(array.flat), array.size)
        elif array.size:
            c.memmove(self.GetTensorMutableData(value, Handle), array.tobytes(), array.nbytes)
        return value

    def view(self, array, kind=None, shape=None):
        kind = kind or helper.np_dtype_to_tensor_dtype(array.dtype)
        shape = shape or array.shape
        return self.CreateTensorWithDataAsOrtValue(
            self.cpu, array.ctypes.data, array.nbytes, sizes(*shape), len(shape), kind, Handle
        )

    def shape(self, info):
        shape = sizes(*[0] * self.GetDimensionsCount(info, Size))
        self.GetDimensions(info, shape, len(shape))
        return list(shape)

    def array(self, value):
        info = self.GetTensorTypeAndShape(value, Handle)
        kind, shape = self.GetTensorElementType(info, c.c_int), self.shape(info)
        count = self.GetTensorShapeElementCount(info, Size)
        self.ReleaseTensorTypeAndShapeInfo(info)
        if kind != 8:
            return np.frombuffer(self.content(value), helper.tensor_dtype_to_np_dtype(kind)).reshape(shape)
        joined, offsets = (
            c.create_string_buffer(self.GetStringTensorDataLength(value, Size)),
            (Size * count)(),
        )
        self.GetStringTensorContent(value, joined, len(joined), offsets, count)
        texts = [joined.raw[a:b].decode() for a, b in zip(offsets, [*offsets[1:], None], strict=True)]
        return np.array(texts, object).reshape(shape)

    def content(self, value):
        return c.string_at(self.GetTensorData(value, Handle), self.GetTensorSizeInBytes(value, Size))

    def run(self, session, feeds, names, given=None, options=None):
        """Takes arrays or handles, and returns handles."""
        inputs = [self.tensor(feed) if isinstance(feed, np.ndarray) else feed for feed in feeds.values()]
        outputs = (Handle * len(names))(*given or [])
        self.Run(session, options, list(feeds), inputs, len(feeds), names, len(names), outputs)
        return list(outputs)


def sizes(*numbers):
    return (c.c_int64 * len(numbers))(*numbers)


def refused(code, match):
    return pytest.raises(Status, match=match, check=lambda status: status.code == code)


def compile_c(source, output, *flags):
    """As strict C99, with nothing of ONNX Runtime's."""
    strict = "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    command = os.environ.get("CC", "cc"), *strict, f"-I{ROOT}/include", source, "-o", output, *flags
    subprocess.run(command, check=True)
    return output


@functools.cache
def lissom_api():
    return Api(c_library())
