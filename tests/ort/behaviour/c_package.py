"""The C ABI in the shape of the Python package, so that one test can run through both.

Each method is one call of the table, and decides nothing.
"""

import ctypes as c
import functools
from types import SimpleNamespace

from ort.abi import Handle, Size
from ort.behaviour.c_compiler import ModelCompiler, compatibility_functions, external_info
from ort.behaviour.c_packages import PackageContext, PackageOptions

_CALLBACK = c.CFUNCTYPE(None, Handle, Handle, Size, Handle)


class _Object:
    """Setting an attribute calls its entry in `setters`."""

    def __init__(self, api, handle, **setters):
        vars(self).update(api=api, handle=handle, setters=setters, kept=[])

    def __setattr__(self, name, value):
        self.setters[name](self.handle, value)
        vars(self)[name] = value


class Value:
    def __init__(self, api, handle, array=None):
        self.api, self.handle, self._array = api, handle, array

    def numpy(self):
        return self.api.array(self.handle)

    def data_ptr(self):
        return self.api.GetTensorData(self.handle, Handle)

    def has_value(self):
        return bool(self.api.HasValue(self.handle, c.c_int))


def _view(api, array):
    return Value(api, api.view(array) if array.size else api.tensor(array), array)


class SessionOptions(_Object):
    def __init__(self, api):
        super().__init__(
            api,
            api.CreateSessionOptions(Handle),
            intra_op_num_threads=api.SetIntraOpNumThreads,
            graph_optimization_level=api.SetSessionGraphOptimizationLevel,
            log_severity_level=api.SetSessionLogSeverityLevel,
            optimized_model_filepath=api.SetOptimizedModelFilePath,
            profile_file_prefix=lambda *_: None,
            enable_profiling=lambda handle, _: api.EnableProfiling(handle, self.profile_file_prefix),
        )

    def add_session_config_entry(self, key, value):
        self.api.AddSessionConfigEntry(self.handle, key, value)

    def get_session_config_entry(self, key):
        buffer = c.create_string_buffer(256)
        self.api.GetSessionConfigEntry(self.handle, key, buffer, c.byref(Size(len(buffer))))
        return buffer.value.decode()

    def add_free_dimension_override_by_name(self, name, size):
        self.api.AddFreeDimensionOverrideByName(self.handle, name, size)

    def add_free_dimension_override_by_denotation(self, denotation, size):
        self.api.AddFreeDimensionOverride(self.handle, denotation, size)

    def add_initializer(self, name, value):
        self.kept.append(value)
        self.api.AddInitializer(self.handle, name, value.handle)

    def add_external_initializers(self, names, values):
        self.kept.append(values)
        self.api.AddExternalInitializers(self.handle, names, [each.handle for each in values], len(names))

    def add_external_initializers_from_files_in_memory(self, names, buffers, lengths):
        self.kept.append(buffers)
        contents, sizes = (c.c_char_p * len(names))(*buffers), (Size * len(names))(*lengths)
        self.api.AddExternalInitializersFromFilesInMemory(self.handle, names, contents, sizes, len(names))

    def add_provider(self, name, options):
        keys, values = list(options), list(options.values())
        self.api.SessionOptionsAppendExecutionProvider(self.handle, name, keys, values, len(keys))


class LoraAdapter:
    def __init__(self, api):
        self.api = api

    def Load(self, path):
        self.handle = self.api.CreateLoraAdapter(path, None, Handle)


class RunOptions(_Object):
    def __init__(self, api):
        super().__init__(
            api,
            api.CreateRunOptions(Handle),
            terminate=lambda handle, on: (api.RunOptionsSetTerminate if on else api.RunOptionsUnsetTerminate)(
                handle
            ),
            log_severity_level=api.RunOptionsSetRunLogSeverityLevel,
        )

    def add_run_config_entry(self, key, value):
        self.api.AddRunConfigEntry(self.handle, key, value)

    def get_run_config_entry(self, key):
        return c.string_at(self.api.GetRunConfigEntry(self.handle, key)).decode()

    def add_active_adapter(self, adapter):
        self.api.RunOptionsAddActiveLoraAdapter(self.handle, adapter.handle)


class IOBinding:
    def __init__(self, api, session):
        self.api, self.handle, self._kept = api, api.CreateIoBinding(session.handle, Handle), [session]
        self.clear_binding_inputs = functools.partial(api.ClearBoundInputs, self.handle)
        self.clear_binding_outputs = functools.partial(api.ClearBoundOutputs, self.handle)
        self.synchronize_inputs = functools.partial(api.SynchronizeBoundInputs, self.handle)
        self.synchronize_outputs = functools.partial(api.SynchronizeBoundOutputs, self.handle)

    def bind_ortvalue_input(self, name, value):
        self._kept.append(value)
        self.api.BindInput(self.handle, name, value.handle)

    def bind_ortvalue_output(self, name, value):
        self._kept.append(value)
        self.api.BindOutput(self.handle, name, value.handle)

    def bind_output(self, name):
        self.api.BindOutputToDevice(self.handle, name, self.api.cpu)

    def get_outputs(self):
        values, count = self.api.GetBoundOutputValues(self.handle, self.api.allocator, Handle, Size)
        return [Value(self.api, handle) for handle in c.cast(values, c.POINTER(Handle))[:count]]


def _handle_of(options):
    return options and options.handle


class InferenceSession:
    _calls = []  # noqa: RUF012  # what asynchronous runs refer to, which may outlive their session

    def __init__(self, api, source, options=None):
        self.api, self.handle, self._options = api, None, options
        if isinstance(source, bytes):
            self.handle = api.CreateSessionFromArray(
                api.env, source, len(source), _handle_of(options), Handle
            )
        else:
            self.handle = api.CreateSession(api.env, source, _handle_of(options), Handle)

    def __del__(self):
        self.api.ReleaseSession(self.handle)

    def get_inputs(self):
        api = self.api
        types = [
            api.SessionGetInputTypeInfo(self.handle, i, Handle)
            for i in range(api.SessionGetInputCount(self.handle, Size))
        ]
        return [
            SimpleNamespace(shape=api.shape(api.CastTypeInfoToTensorInfo(each, Handle))) for each in types
        ]

    def run(self, names, feeds, options=None):
        values = self.api.run(self.handle, feeds, names, options=_handle_of(options))
        arrays = [self.api.array(value) for value in values]
        for value in values:
            self.api.ReleaseValue(value)
        return arrays

    def run_async(self, names, feeds, callback, user_data, options=None):
        api, outputs = self.api, (Handle * len(names))()

        @_CALLBACK
        def report(_state, _outputs, count, status):
            error = c.string_at(api.GetErrorMessage(status)).decode() if status else ""
            callback([api.array(value) for value in outputs[:count]], user_data, error)

        self._calls.append((report, outputs, options))
        inputs = [api.tensor(feed) for feed in feeds.values()]
        api.RunAsync(
            self.handle,
            _handle_of(options),
            list(feeds),
            inputs,
            len(feeds),
            names,
            len(names),
            outputs,
            report,
            None,
        )
        for value in inputs:
            api.ReleaseValue(value)

    def io_binding(self):
        return IOBinding(self.api, self)

    def run_with_iobinding(self, binding, options=None):
        self.api.RunWithBinding(self.handle, _handle_of(options), binding.handle)

    def end_profiling(self):
        return self.api.take_text(self.api.SessionEndProfiling(self.handle, self.api.allocator, Handle))


def c_package(api):
    def allocated_bytes():
        return int(c.string_at(api.GetKeyValue(api.AllocatorGetStats(api.allocator, Handle), "InUse")))

    classes = SessionOptions, RunOptions, LoraAdapter, InferenceSession, ModelCompiler
    return SimpleNamespace(
        **{each.__name__: functools.partial(each, api) for each in classes},
        OrtValue=SimpleNamespace(ortvalue_from_numpy=functools.partial(_view, api)),
        set_default_logger_severity=functools.partial(api.UpdateEnvWithCustomLogLevel, api.env),
        allocated_bytes=allocated_bytes,
        api=api,
        ModelPackageContext=functools.partial(PackageContext, api),
        ModelPackageOptions=functools.partial(PackageOptions, api),
        OrtExternalInitializerInfo=external_info,
        capi=SimpleNamespace(onnxruntime_pybind11_state=compatibility_functions(api)),
    )
