"""The lower of ONNX Runtime's two layers of sessions and bindings, which clients reach through `_sess`."""

import contextlib
import copy
import os
import stat
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lissom import _engine, background, errors, providers
from lissom.errors import Error
from lissom.memory_info import OrtMemoryInfo
from lissom.options import RunOptions, SessionOptions
from lissom.placement import Choice, Part, Placement, placement_from
from lissom.providers import AUTO, CPU_PROVIDER, OrtEpDevice, Providers, Request, requests_in
from lissom.providers.autotuning import Autotuner
from lissom.values import OrtDevice, OrtValue, OrtValueVector, content_of
from lissom.values.device import memory_of
from lissom.values.element_types import ElementType
from lissom.values.tensors import Packed, tensor_at

_WEBGPU = "WebGpuExecutionProvider"


class _CopiedShape:
    """A field that gives a new list each time, since clients write their sizes into it."""

    def __get__(self, argument: Any, owner: type | None = None) -> list[int | str | None]:
        # On the class this raises, which tells dataclass that the field has no default.
        return list(argument._sizes)

    def __set__(self, argument: object, sizes: Iterable[int | str | None]) -> None:
        object.__setattr__(argument, "_sizes", tuple(sizes))


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the model declares it. A free dimension is its name, or None."""

    name: str
    type: str
    shape: _CopiedShape = _CopiedShape()

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass
class ModelMetadata:
    producer_name: str
    producer_version: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _is_pipe(path: str | bytes) -> bool:
    with contextlib.suppress(OSError, ValueError):  # the engine words these
        return stat.S_ISFIFO(os.stat(path).st_mode)
    return False


class SessionHandle:
    """Holds the engine's session, which other providers, or the first run under `auto`, replace."""

    engine: _engine.Session
    session_options: SessionOptions
    inputs_meta: list[NodeArg]
    outputs_meta: list[NodeArg]

    def __init__(
        self, options: SessionOptions, model: str | bytes, is_path: bool, reads_config: bool = False
    ) -> None:
        """initialize_session() loads the model."""
        self.session_options, self._given_options = options._snapshot(), options
        self._model, self._is_path = os.fsencode(model), is_path
        if is_path and _is_pipe(model):  # which cannot be mapped, nor read again
            with open(model, "rb") as pipe:
                self._model, self._is_path = pipe.read(), False
        self.autotuner: Autotuner | None = None
        self._choice: Choice | None = None
        self._memories: dict[OrtDevice, _engine.Memory | None] = {}

    def initialize_session(
        self,
        names: Providers | None,
        provider_options: Sequence[Mapping[str, Any]] | None,
        disabled_optimizers: Iterable[str] = (),
    ) -> None:
        """Loads the model, also again. If that fails, the session stays as it was."""
        options = self.session_options
        requests = requests_in(names, provider_options) or options._own_requests(self._model, self._is_path)
        if any(request.name == AUTO for request in requests):
            autotuner = Autotuner(options, requests, self._load)
            self.engine = autotuner.on_cpu
        else:
            autotuner = None
            self.engine = self._load(options, requests, providers.forgiving)
        self.autotuner, self._choice = autotuner, None
        # Streaming clients ask for these on every call.
        self.inputs_meta = [NodeArg(*fields) for fields in self.engine.inputs()]
        self.outputs_meta = [NodeArg(*fields) for fields in self.engine.outputs()]
        self._output_types = {output.name: output.type for output in self.outputs_meta}

    @property
    def overridable_initializers(self) -> list[NodeArg]:
        return [NodeArg(*fields) for fields in self.engine.overridable_inputs()]

    @property
    def model_meta(self) -> ModelMetadata:
        return ModelMetadata(**self.engine.metadata())

    @property
    def input_meminfos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo._of(memory) for memory, _ in self.engine.locations(of_inputs=True)]

    @property
    def output_meminfos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo._of(memory) for memory, _ in self.engine.locations(of_inputs=False)]

    @property
    def input_epdevices(self) -> list[OrtEpDevice]:
        return [providers.device_from(device) for _, device in self.engine.locations(of_inputs=True)]

    def run(
        self, names: Sequence[str] | None, feeds: Mapping[str, Any], run_options: RunOptions | None
    ) -> list[Any]:
        self.autotune(feeds, run_options)
        return self.engine.run(names, feeds, run_options)

    def run_with_ort_values(
        self, feeds: Mapping[str, OrtValue], names: Sequence[str] | None, run_options: RunOptions | None
    ) -> OrtValueVector:
        outputs = self.run(names, feeds, run_options)
        names = names or [output.name for output in self.outputs_meta]
        return OrtValueVector(map(self._output_value, names, outputs))

    def run_with_iobinding(self, binding: "SessionIOBinding", run_options: RunOptions | None) -> None:
        if binding._handle is not self:
            raise ValueError("the IOBinding belongs to another session")
        if self.autotuner:
            self.autotune({name: bound for name, bound, _ in binding._bound.inputs()}, run_options)
        try:
            binding._bound.run(self.engine, run_options)
        except Error as error:
            raise errors._through_binding(error) from None

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: OrtValueVector,
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        binding = SessionIOBinding(self)
        for name, value in zip(feed_names, feeds, strict=True):
            binding.bind_ortvalue_input(name, value)
        for name, device in zip(fetch_names, fetch_devices, strict=True):
            binding.bind_output(name, device)
        self.run_with_iobinding(binding, run_options)
        outputs = dict(zip(dict.fromkeys(fetch_names), binding.get_outputs(), strict=True))
        fetches[:] = [outputs[name] for name in fetch_names]

    def run_async(
        self,
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None,
    ) -> None:
        names, feeds = copy.copy(names), dict(feeds)
        self.engine.require_inputs(feeds | (run_options._adapter_tensors() if run_options else {}))

        def work() -> None:
            try:
                outputs, error = self.run(names, feeds, run_options), ""
            except Exception as failure:
                outputs, error = [], str(failure)
            try:
                callback(outputs, user_data, error)
            except Exception:
                sys.excepthook(*sys.exc_info())

        background.submit(work)

    def is_webgpu_graph_capture_enabled(self) -> bool:
        return self._webgpu_option("enableGraphCapture") == "1"

    def webgpu_context_id(self) -> int:
        """-1 if WebGPU runs no node."""
        return int(self._webgpu_option("deviceId") or 0) if _WEBGPU in self.get_providers() else -1

    def end_profiling(self) -> str:
        return self.engine.end_trace()

    @property
    def get_profiling_start_time_ns(self) -> int:
        return self.engine.trace_start_time()

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        engine = self.engine
        in_use: dict[str, dict[str, str]] = engine.placement()["providers"] if engine.has_providers() else {}
        return in_use | {CPU_PROVIDER: {}}

    def get_provider_graph_assignment_info(self) -> Sequence[Part]:
        return self.placement().assignments()

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        self.engine.set_dynamic_options(dict(options))

    def release_captured_graph(self, graph_annotation_id: int) -> None:
        self.engine.release_captured_graph(graph_annotation_id)

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: ElementType, device: OrtDevice
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device)

    create_ortvalue_from_shape_and_onnx_type = create_ortvalue_from_shape_and_type

    def get_tuning_results(self) -> list[dict[str, Any]]:
        return []

    def set_tuning_results(self, results: Sequence[Mapping[str, Any]], error_on_invalid: bool) -> None:
        for result in results:
            problem = f"the tuning results for {result['ep']} fit no provider of this session"
            if error_on_invalid:
                raise RuntimeError(problem)
            if self.session_options._for_engine().shows_warnings():
                warnings.warn(problem, stacklevel=3)

    def placement(self) -> Placement:
        return placement_from(self.engine.placement(), self._choice)

    def autotune(self, feeds: Mapping[str, Any], run_options: RunOptions | None = None) -> None:
        """Lets `auto` choose, if it has yet to."""
        if autotuner := self.autotuner:
            adapters = run_options._adapter_tensors() if run_options else {}
            self.engine, self._choice = autotuner.decide({**feeds, **adapters})
            self.autotuner = None

    def _load(
        self, options: SessionOptions, requests: Sequence[Request], forgiving: bool = False
    ) -> _engine.Session:
        completed = options._for_engine()
        options._choose_providers(completed, requests, forgiving)
        self._check_not_cancelled()
        loaded = _engine.Session(self._model, self._is_path, completed)
        self._check_not_cancelled()
        return loaded

    def _check_not_cancelled(self) -> None:
        if self._given_options._load_cancelled:  # which another thread sets
            raise errors.error_of(errors.ModelLoadCanceled, "loading was cancelled")

    def _webgpu_option(self, key: str) -> str | None:
        options = self.get_provider_options().get(_WEBGPU)
        entry = self.session_options._added.find_entry(f"ep.{_WEBGPU.lower()}.{key}")
        return None if options is None else options.get(key, entry)

    def _output_value(self, name: str, content: Any) -> OrtValue:
        return OrtValue(content, declared_type=self._output_types.get(name, ""))

    def _memory_of(self, device: OrtDevice) -> _engine.Memory | None:
        """Decoders bind dozens of tensors for each token, and finding a device searches for packages."""
        if device not in self._memories:
            self._memories[device] = memory_of(device)
        return self._memories[device]


class SessionIOBinding:
    """What an IOBinding holds as `_iobinding`. It takes devices as objects, and not by their names."""

    def __init__(self, handle: SessionHandle) -> None:
        self._handle = handle
        self._bound = _engine.IoBinding()

    def bind_input(self, name: str, source: Any, *buffer: Any) -> None:
        """Takes what a run does as a feed, or else a device, an element type, a shape and an address."""
        try:
            self._bound.bind_input(
                self._handle.engine, name, self._buffer(source, *buffer) if buffer else source
            )
        except Error as error:
            raise errors._through_binding(error) from None

    def bind_ortvalue_input(self, name: str, value: OrtValue) -> None:
        self.bind_input(name, content_of(value))

    def bind_output(self, name: str, device: OrtDevice, *buffer: Any) -> None:
        """A buffer is an element type, a shape and an address."""
        if buffer:
            self._bound.bind_output(name, OrtValue(self._buffer(device, *buffer)))
        else:
            self._bound.bind_output_to(name, self._handle._memory_of(device))

    def bind_ortvalue_output(self, name: str, value: OrtValue) -> None:
        content_of(value)
        if value.is_tensor():
            self._bound.bind_output(name, value)
        else:
            self._bound.bind_output_to(name, None)

    def get_outputs(self) -> OrtValueVector:
        return OrtValueVector(
            bound or self._handle._output_value(name, made) for name, bound, made in self._bound.outputs()
        )

    def copy_outputs_to_cpu(self) -> list[Any]:
        contents = map(content_of, self.get_outputs())
        return [
            each.numpy() if isinstance(each, Packed | _engine.DeviceTensor) else copy.deepcopy(each)
            for each in contents
        ]

    def clear_binding_inputs(self) -> None:
        self._bound.clear_inputs()

    def clear_binding_outputs(self) -> None:
        self._bound.clear_outputs()

    def synchronize_inputs(self) -> None:
        self._handle.engine.synchronize()

    synchronize_outputs = synchronize_inputs

    def _buffer(
        self, device: OrtDevice, element_type: ElementType, shape: Sequence[int], address: int
    ) -> Any:
        return tensor_at(self._handle._memory_of(device), address, element_type, shape)
