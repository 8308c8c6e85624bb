"""The settings of a session and of a run, as ONNX Runtime names them."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Self

from lissom import _engine, providers
from lissom.environment import effective_severity, shows_warnings
from lissom.providers import CPU_PROVIDER, OrtEpDevice, OrtExecutionProviderDevicePolicy, Request
from lissom.values import OrtValue


class GraphOptimizationLevel(IntEnum):
    """ORT_DISABLE_ALL runs each node as the model spells it. Every other level applies all rewrites."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(kw_only=True, slots=True, eq=False)
class SessionOptions:
    """How a session is made. Changing them later does not change the session."""

    intra_op_num_threads: int = 0
    """The most threads that one run uses. 0 means default_thread_count()."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1
    """3 or more silences warnings. -1 follows set_default_logger_severity()."""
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
    use_per_session_threads: bool = True
    log_verbosity_level: int = 0
    logid: str = ""

    _dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _denoted_dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    _required_initializers: list[str] = field(default_factory=list, init=False, repr=False)
    _external_files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    _libraries: list[_engine.CustomOperators] = field(default_factory=list, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _requests: list[Request] = field(default_factory=list, init=False, repr=False)
    _policy: OrtExecutionProviderDevicePolicy | None = field(default=None, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the inputs' free dimensions that have this name."""
        self._dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fixes the inputs' free dimensions that have this denotation, such as "DATA_BATCH"."""
        self._denoted_dimensions[denotation] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the model's initializer of this name, if it has one. Each session copies the value."""
        self._initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """The same for several, which the model must have. Their external data then need not exist."""
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)
            self._required_initializers.append(name)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Gives the contents of all the model's external data files."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._external_files[name] = bytes(buffer)[:length]

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> None:
        """Loads a library of custom operators that was built for ONNX Runtime."""
        self._libraries.append(_engine.CustomOperators(os.fsencode(path)))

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
        self._policy = OrtExecutionProviderDevicePolicy(policy)

    def has_providers(self) -> bool:
        return bool(self._requests) or self._policy is not None

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Providers read these too. Unknown keys change nothing, but are errors under `lissom.`."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key, "SessionOptions")

    def _snapshot(self) -> Self:
        """A copy that later changes do not reach."""
        snapshot = copy.copy(self)
        for name in SessionOptions.__slots__:
            if isinstance(held := getattr(self, name), dict | list):
                setattr(snapshot, name, held.copy())
        return snapshot

    def _own_requests(self) -> list[Request]:
        return self._requests or (providers.requests_by_policy(self._policy) if self._policy else [])

    def _providers_for(self, requests: Sequence[Request], forgiving: bool) -> _engine.Providers | None:
        if not self._entries and all(request.name == CPU_PROVIDER for request in requests):
            return None
        providers.locate(request.name for request in requests if not request.handles)
        config = {"lissom.may_skip_providers": "1"} if forgiving else {}
        config |= self._config()
        return _engine.Providers(requests, config, effective_severity(self.log_severity_level))

    def _config(self) -> dict[str, str]:
        return {str(key): str(value) for key, value in self._entries.items()}

    def _for_engine(self) -> _engine.Options:
        trace_prefix = self.profile_file_prefix or "onnxruntime_profile_"
        return _engine.Options(
            threads=self.intra_op_num_threads,
            rewrite=self.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
            dimensions=self._dimensions,
            denoted_dimensions=self._denoted_dimensions,
            initializers=self._initializers,
            optional_initializers=self._initializers.keys() - self._required_initializers,
            external_files=self._external_files,
            config=self._config(),
            custom_operators=self._libraries,
            optimized_model_path=os.fsencode(self.optimized_model_filepath),
            trace_prefix=os.fsencode(trace_prefix if self.enable_profiling else ""),
            warns=shows_warnings(self.log_severity_level),
            memory_limit=str(self.memory_limit),
            copy_files=self.copy_files,
        )


class LoraAdapter:
    """The tensors of an .onnx_adapter file. See RunOptions.add_active_adapter()."""

    def __init__(self) -> None:
        self._tensors: dict[str, Any] = {}

    def Load(self, path: str | os.PathLike[str]) -> None:
        self._tensors = _engine.read_adapter(os.fsencode(path))


class RunOptions(_engine.RunControl):
    """Setting `terminate`, from any thread, ends the runs that were given these options."""

    def __init__(self) -> None:
        super().__init__()
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._adapters: dict[str, Any] = {}

    def add_active_adapter(self, adapter: LoraAdapter) -> None:
        """Feeds the adapter's tensors to each run with these options."""
        self._adapters |= adapter._tensors

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Providers read these at the start and the end of each run."""
        self._entries[key] = value
        self._set_entries(self._entries)

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key, "RunOptions")


def with_adapters(feeds: Mapping[str, Any], options: RunOptions | None) -> Mapping[str, Any]:
    adapters = getattr(options, "_adapters", None)
    return {**feeds, **adapters} if adapters else feeds


def _entry(entries: dict[str, str], key: str, owner: str) -> str:
    if key not in entries:
        raise RuntimeError(f"{owner} does not have configuration with key: {key}")
    return entries[key]
