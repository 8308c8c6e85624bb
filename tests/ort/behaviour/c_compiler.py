"""The compile API in the shape of the Python package's ModelCompiler."""

import ctypes as c
from types import SimpleNamespace

from ort.abi import FAIL, Handle, Size

_WRITE = c.CFUNCTYPE(Handle, Handle, Handle, Size)
_PLACE = c.CFUNCTYPE(Handle, Handle, c.c_char_p, Handle, Handle, c.POINTER(Handle))


def external_info(filepath, file_offset, byte_size):
    return SimpleNamespace(filepath=filepath, file_offset=file_offset, byte_size=byte_size)


class ModelCompiler:
    def __init__(
        self,
        api,
        options,
        source,
        embed_compiled_data_into_model=False,
        external_initializers_file_path=None,
        flags=0,
        graph_optimization_level=None,
        get_initializer_location_func=None,
    ):
        self.api, self._source = api, source
        self.handle = handle = api.CreateModelCompilationOptionsFromSessionOptions(
            api.env, options.handle, Handle
        )
        if isinstance(source, bytes):
            api.ModelCompilationOptions_SetInputModelFromBuffer(handle, source, len(source))
        else:
            api.ModelCompilationOptions_SetInputModelPath(handle, source)
        api.ModelCompilationOptions_SetEpContextEmbedMode(handle, embed_compiled_data_into_model)
        api.ModelCompilationOptions_SetFlags(handle, flags)
        if graph_optimization_level:
            api.ModelCompilationOptions_SetGraphOptimizationLevel(handle, int(graph_optimization_level))
        if path := external_initializers_file_path:
            api.ModelCompilationOptions_SetOutputModelExternalInitializersFile(handle, path, 1024)
        if get_initializer_location_func:
            self._place = _PLACE(self._reporting(self._placer(get_initializer_location_func)))
            api.ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc(handle, self._place, None)

    def __del__(self):
        self.api.ReleaseModelCompilationOptions(self.handle)

    def _reporting(self, function):
        def reported(_state, *arguments):
            try:
                function(*arguments)
            except Exception as error:
                return self.api.CreateStatus(FAIL, str(error))

        return reported

    def _placer(self, place):
        api = self.api

        def call(name, value, source, out):
            described = source and external_info(
                c.string_at(api.ExternalInitializerInfo_GetFilePath(source)).decode(),
                api.ExternalInitializerInfo_GetFileOffset(source),
                api.ExternalInitializerInfo_GetByteSize(source),
            )
            chosen = place(name.decode(), SimpleNamespace(numpy=lambda: api.array(value)), described)
            out[0] = chosen and api.CreateExternalInitializerInfo(*vars(chosen).values(), Handle)

        return call

    def compile_to_file(self, path=None):
        if path:
            self.api.ModelCompilationOptions_SetOutputModelPath(self.handle, path)
        self.api.CompileModel(self.api.env, self.handle)

    def compile_to_bytes(self):
        api, buffer, size = self.api, Handle(), Size()
        api.ModelCompilationOptions_SetOutputModelBuffer(
            self.handle, api.allocator, c.byref(buffer), c.byref(size)
        )
        api.CompileModel(api.env, self.handle)
        content = c.string_at(buffer, size.value)
        api.AllocatorFree(api.allocator, buffer)
        return content

    def compile_to_stream(self, write):
        callback = _WRITE(self._reporting(lambda start, size: write(c.string_at(start, size))))
        self.api.ModelCompilationOptions_SetOutputModelWriteFunc(self.handle, callback, None)
        self.api.CompileModel(self.api.env, self.handle)


def compatibility_functions(api):
    def text(pointer):
        return pointer and api.take_text(pointer)

    return SimpleNamespace(
        get_compatibility_info_from_model=lambda path, name: text(
            api.GetCompatibilityInfoFromModel(path, name, api.allocator, Handle)
        ),
        get_compatibility_info_from_model_bytes=lambda content, name: text(
            api.GetCompatibilityInfoFromModelBytes(content, len(content), name, api.allocator, Handle)
        ),
    )
