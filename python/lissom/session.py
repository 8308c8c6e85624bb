"""InferenceSession."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lissom import providers as all_providers
from lissom.errors import EPFail
from lissom.io_binding import IOBinding
from lissom.memory_info import OrtMemoryInfo
from lissom.options import RunOptions, SessionOptions
from lissom.placement import Part, Placement
from lissom.providers import CPU_PROVIDER, OrtEpDevice, Providers
from lissom.session_handle import ModelMetadata, NodeArg, SessionHandle
from lissom.values import OrtDevice, OrtValue, OrtValueVector
from lissom.values.device import device_named
from lissom.values.element_types import ElementType

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg", "Session", "StepProfile", "distinct_nodes"]


class StepProfile(NamedTuple):
    """One executed step of a profiled run."""

    op: str
    """The operator that ran, after fusion."""
    nodes: tuple[str, ...]
    """The model's nodes that it stands for."""
    shapes: str
    flops: float
    start: float
    """Seconds since the run began."""
    seconds: float
    bytes: float
    """What its node must at least read and write. A node of several steps counts them in its first."""
    weight_bytes: float
    integer: bool
    """Whether its operations are products of bytes."""
    provider: str
    parallel_seconds: float
    """The part of `seconds` in loops that several threads may share."""
    tasks: int
    """Into how many pieces the longest such loop is split, or 1 if there is none."""


def distinct_nodes(names: Sequence[str]) -> tuple[str, ...]:
    """Each once. The casts that the engine puts around a float16 node have that node's name."""
    return tuple(dict.fromkeys(names))


class _FromHandle:
    """A private attribute of ONNX Runtime's sessions that clients read. A subclass may also assign it."""

    def __init__(self, member: str) -> None:
        self._member = member

    def __get__(self, session: "Session | None", owner: type | None = None) -> Any:
        if session is None:
            return self
        found = getattr(session._sess, self._member)
        return found() if callable(found) else found


class Session:
    """What a loaded model can do. Any number of threads may run it at once."""

    _sess: SessionHandle

    _inputs_meta = _FromHandle("inputs_meta")
    _outputs_meta = _FromHandle("outputs_meta")
    _overridable_initializers = _FromHandle("overridable_initializers")
    _model_meta = _FromHandle("model_meta")
    _sess_options = _sess_options_initial = _FromHandle("session_options")
    _profiling_start_time_ns = _FromHandle("get_profiling_start_time_ns")
    _providers = _FromHandle("get_providers")
    _provider_options = _FromHandle("get_provider_options")

    def __init__(self, enable_fallback: bool = True) -> None:
        self._enable_fallback = enable_fallback
        self._fallback_providers = [CPU_PROVIDER]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them for None.

        A tensor is an array, a sequence a list, a map a dict, and an empty optional None. Dense arrays
        are read in place; nested lists and scalars are converted to the input's type.
        """
        handle = self._sess
        try:
            return (handle if handle.autotuner else handle.engine).run(output_names, input_feed, run_options)
        except EPFail as error:
            self._fall_back(error)
        return handle.run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        try:
            return list(self._sess.run_with_ort_values(input_dict_ort_values, output_names, run_options))
        except EPFail as error:
            self._fall_back(error)
        return list(self._sess.run_with_ort_values(input_dict_ort_values, output_names, run_options))

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: OrtValueVector,
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        """Replaces the content of `fetches` with the named outputs, each on its device."""
        self._sess.run_with_ortvaluevector(
            run_options, feed_names, feeds, fetch_names, fetches, fetch_devices
        )

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        self._sess.run_with_iobinding(iobinding._iobinding, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, error)`, with an empty list
        and the message if the run fails. The input arrays must not change until then. A missing input
        raises ValueError at once.
        """
        self._sess.run_async(output_names, input_feed, callback, user_data, run_options)

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """A tensor of zeros. Any session may use it."""
        device = device_named(device_type, device_id, vendor_id)
        return self._sess.create_ortvalue_from_shape_and_type(shape, element_type, device)

    def get_inputs(self) -> list[NodeArg]:
        return self._sess.inputs_meta.copy()

    def get_outputs(self) -> list[NodeArg]:
        return self._sess.outputs_meta.copy()

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs for which the model has a default."""
        return self._sess.overridable_initializers

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """Where a run reads each input without a copy."""
        return self._sess.input_meminfos

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """Where a run computes each output."""
        return self._sess.output_meminfos

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        """The first that reads each input."""
        return self._sess.input_epdevices

    def get_modelmeta(self) -> ModelMetadata:
        return self._sess.model_meta

    def end_profiling(self) -> str:
        """Writes the trace that `enable_profiling` asked for, and returns its path, or "" if it did not."""
        return self._sess.end_profiling()

    def get_profiling_start_time_ns(self) -> int:
        return self._sess.get_profiling_start_time_ns

    def get_session_options(self) -> SessionOptions:
        return self._sess.session_options

    def get_providers(self) -> list[str]:
        """Those that run at least one node, in order, and last the CPU."""
        return self._sess.get_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._sess.get_provider_options()

    def get_provider_graph_assignment_info(self) -> Sequence[Part]:
        return self._sess.get_provider_graph_assignment_info()

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Loads the model again. If that fails, the session stays as it was."""
        self._sess.initialize_session(providers, provider_options)

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        self._sess.set_ep_dynamic_options(options)

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Frees the graph that a provider has captured for runs with this `gpu_graph_id`, if any."""
        self._sess.release_captured_graph(graph_annotation_id)

    def get_tuning_results(self) -> list[dict[str, Any]]:
        """An empty list: neither the CPU nor a plug-in has operators that are tuned through this call."""
        return self._sess.get_tuning_results()

    def set_tuning_results(
        self, results: Sequence[Mapping[str, Any]], *, error_on_invalid: bool = False
    ) -> None:
        """Each result is a warning or an error, as it is for ONNX Runtime's CPU and plug-ins."""
        self._sess.set_tuning_results(results, error_on_invalid)

    def enable_fallback(self) -> None:
        """The first run that raises EPFail then moves the session to the CPU, and is repeated there."""
        self._enable_fallback = True

    def disable_fallback(self) -> None:
        self._enable_fallback = False

    def _fall_back(self, error: EPFail) -> None:
        if not self._enable_fallback:
            raise error
        warnings.warn(f"{error.reason}. The session moves to {self._fallback_providers[0]}.", stacklevel=3)
        self.set_providers(self._fallback_providers)
        self.disable_fallback()


class InferenceSession(Session):
    """A model that is loaded from a path, or from the bytes of a file."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        """Of ONNX Runtime's further keywords, only `enable_fallback` has an effect."""
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            raise TypeError(f"sess_options must be a lissom.SessionOptions, not {type(options)}")
        super().__init__(bool(int(kwargs.get("enable_fallback", all_providers.forgiving))))
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._sess = SessionHandle(options, os.fspath(path_or_bytes), self._model_path is not None)
        self._sess.initialize_session(providers, provider_options)

    # What follows is Lissom's own.

    def profile(self, input_feed: Mapping[str, Any]) -> list[StepProfile]:
        """Runs once, and returns the steps in the order of execution."""
        self._sess.autotune(input_feed)
        steps = (StepProfile(*fields) for fields in self._sess.engine.profile(input_feed))
        return [step._replace(nodes=distinct_nodes(step.nodes)) for step in steps]

    def operators(self) -> list[str]:
        """The operator of each node that is left after rewrites, subgraphs included, in order."""
        return self._sess.engine.operators()

    def trim(self) -> None:
        """Frees the plans and working memory that earlier runs left for later ones."""
        self._sess.engine.trim()

    def placement(self) -> Placement:
        """What runs where, and why, with the transfers of the last run."""
        return self._sess.placement()
