"""The settings of a session and of a run, as ONNX Runtime names them."""

import copy
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from lissom import _engine, providers
from lissom.compiled.context_data import ReadFunction, engine_reader
from lissom.enums import NamedInt
from lissom.errors import BadConfigEntry, InvalidArgument
from lissom.providers import OrtEpDevice, OrtExecutionProviderDevicePolicy, Request
from lissom.providers.selection import Delegate, requests_by
from lissom.values import OrtValue


class GraphOptimizationLevel(NamedInt):
    """ORT_DISABLE_ALL runs each node as the model spells it. Every other level applies all rewrites."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(NamedInt):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(NamedInt):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(kw_only=True, slots=True, eq=False)
class SessionOptions:
    """How a session is made. Changing them later does not change the session."""

    intra_op_num_threads: int = 0
    """The most threads that one run uses. 0 means default_thread_count()."""
    use_per_session_threads: bool = True
    """False ignores intra_op_num_threads, and follows set_global_thread_pool_sizes()."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1
    """3 or more silences warnings. -1 follows set_default_logger_severity()."""
    logid: str = ""
    enable_profiling: bool = False
    """Traces every run into a JSON file. See InferenceSession.end_profiling()."""
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    """Where to save the model after folding and before fusion, as ONNX that any runtime can run."""
    memory_limit: int = 0
    """The most bytes that the session may hold in weights, working memory and outputs. 0 means no limit."""
    copy_files: bool = True
    """False leaves embedding tables and the like in the mapped files, which then must not change."""

    # These steer parts of ONNX Runtime that Lissom has no need of, and change nothing.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_verbosity_level: int = 0

    # What the methods below add, except for providers, whose plug-ins a session first has to find.
    _added: _engine.SessionOptions = field(default_factory=_engine.SessionOptions, init=False, repr=False)
    _borrowed_files: list[bytes] = field(default_factory=list, init=False, repr=False)
    _requests: list[Request] = field(default_factory=list, init=False, repr=False)
    _policy: OrtExecutionProviderDevicePolicy | None = field(default=None, init=False, repr=False)
    _delegate: Delegate | None = field(default=None, init=False, repr=False)
    _load_cancelled: bool = field(default=False, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the inputs' free dimensions that have this name."""
        self._added.add_dimension(name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fixes the inputs' free dimensions that have this denotation, such as "DATA_BATCH"."""
        self._added.add_denoted_dimension(denotation, size)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the model's initializer of this name, if it has one. Sessions read the value in place."""
        self._added.add_initializer(name, value.numpy())

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Replaces initializers that the model must have with copies. Their external data need not exist."""
        for name, value in zip(names, values, strict=True):
            self._added.add_external_initializer(name, value.numpy())

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Gives the contents of all the model's external data files."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._borrowed_files.append(bytes(buffer)[:length])
            self._added.add_external_file(name, self._borrowed_files[-1])

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> None:
        """Loads a library of custom operators that was built for ONNX Runtime."""
        self._added.register_library(os.fsencode(path))

    def add_provider(self, provider_name: str, provider_options: Mapping[str, Any]) -> None:
        """Appends to the providers of a session that is given none itself."""
        self._requests.append(Request.of(provider_name, provider_options))

    def add_provider_for_devices(
        self, ep_devices: Sequence[OrtEpDevice], ep_options: Mapping[str, Any]
    ) -> None:
        """The same for devices from get_ep_devices(), all of one provider."""
        names = {device.ep_name for device in ep_devices}
        if len(names) != 1:
            raise ValueError(f"the devices must belong to one provider, not to {sorted(names)}")
        self._requests.append(Request.of(names.pop(), ep_options, ep_devices))

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """Chooses a device by its kind, for a session that names no provider."""
        self._policy, self._delegate = OrtExecutionProviderDevicePolicy(policy), None

    def set_provider_selection_policy_delegate(self, delegate: Delegate) -> None:
        """Lets `delegate(devices, model_metadata, runtime_metadata, most)` pick them instead."""
        if not callable(delegate):
            raise TypeError(f"the delegate must be a function, not {type(delegate)}")
        self._policy, self._delegate = None, delegate

    def set_load_cancellation_flag(self, value: bool) -> None:
        """While it is set, from any thread, loading with these options ends in ModelLoadCanceled."""
        self._load_cancelled = bool(value)

    def has_providers(self) -> bool:
        return bool(self._requests) or self._policy is not None or self._delegate is not None

    def set_ep_context_data_read_func(self, read_func: ReadFunction, max_data_size: int) -> None:
        """Providers then call `read_func(name, buffer)` in place of reading their context files."""
        _engine.read_contexts_with(self._added, engine_reader(read_func, max_data_size))

    def clear_ep_context_data_read_func(self) -> None:
        _engine.read_contexts_with(self._added, None)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """A session honours, ignores or refuses each key: see docs/migration.md. Providers read all."""
        _add_entry(self._added.add_entry, str(key), str(value))

    def get_session_config_entry(self, key: str) -> str:
        return _found(self._added.find_entry(key), key, "SessionOptions")

    def _snapshot(self) -> Self:
        """A copy that later changes do not reach."""
        snapshot = copy.copy(self)
        snapshot._added, snapshot._requests = copy.copy(self._added), self._requests.copy()
        return snapshot

    def _for_engine(self) -> _engine.SessionOptions:
        options = copy.copy(self._added)
        options.set_attributes(
            threads=operator.index(self.intra_op_num_threads),
            own_threads=bool(self.use_per_session_threads),
            optimization_level=int(self.graph_optimization_level),
            log_level=operator.index(self.log_severity_level),
            log_id=self.logid,
            optimized_model_path=os.fsencode(self.optimized_model_filepath),
            trace_prefix=os.fsencode(self.profile_file_prefix) if self.enable_profiling else None,
            memory_limit=str(self.memory_limit),
            copy_files=bool(self.copy_files),
        )
        return options

    def _own_requests(self, model: bytes | None, is_path: bool) -> list[Request]:
        """Those that were added, or else those that the delegate picks for the model, if there is one yet."""
        if self._requests or not self._delegate:
            return self._requests
        metadata = None if model is None else _engine.read_metadata(model, is_path, self._for_engine())
        return requests_by(self._delegate, metadata)

    def _with_providers(self, model: bytes | None = None, is_path: bool = False) -> _engine.SessionOptions:
        """The result of _for_engine(), with the options' own providers."""
        options = self._for_engine()
        self._choose_providers(options, self._own_requests(model, is_path), forgiving=False)
        return options

    def _choose_providers(
        self, options: _engine.SessionOptions, requests: Sequence[Request], forgiving: bool
    ) -> None:
        """Adds the requests, or else the policy, to the result of _for_engine()."""
        if self._policy not in (None, OrtExecutionProviderDevicePolicy.DEFAULT) and not requests:
            providers.locate(providers.installed_packages())
            options.set_policy(int(self._policy or 0))
        providers.locate(request.name for request in requests if not request.handles)
        for request in requests:
            options.add_provider(request)
        if forgiving and options.find_entry("lissom.may_skip_providers") is None:
            options.add_entry("lissom.may_skip_providers", "1")


class LoraAdapter:
    """The tensors of an .onnx_adapter file. See RunOptions.add_active_adapter()."""

    def __init__(self) -> None:
        self._loaded: _engine.Adapter | None = None

    def Load(self, path: str | os.PathLike[str]) -> None:
        self._loaded = _engine.Adapter(os.fsencode(path))


class RunOptions(_engine.RunOptions):
    """Setting `terminate`, from any thread, ends the runs that were given these options."""

    only_execute_path_to_fetches = False

    def add_active_adapter(self, adapter: LoraAdapter) -> None:
        """Feeds the adapter's tensors to each run with these options."""
        if adapter._loaded:
            self._add_adapter(adapter._loaded)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Providers read these at the start and the end of each run."""
        _add_entry(self._add_entry, key, value)

    def get_run_config_entry(self, key: str) -> str:
        return _found(self._find_entry(key), key, "RunOptions")


def _add_entry(add: Callable[[str, str], None], key: str, value: str) -> None:
    try:
        add(key, value)
    except InvalidArgument as error:
        raise BadConfigEntry(*error.args) from None


def _found(value: str | None, key: str, owner: str) -> str:
    if value is None:
        raise RuntimeError(f"{owner} does not have configuration with key: {key}")
    return value
