"""InferenceSession, and the records that it returns."""

import copy
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lissom import background
from lissom.io_binding import IOBinding
from lissom.options import RunOptions, SessionOptions
from lissom.placement import Part, Placement, placement_from
from lissom.providers import CPU_PROVIDER, Providers, requests_in
from lissom.session_base import SessionBase
from lissom.values import OrtValue


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the model declares it. A free dimension is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    producer_version: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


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


class InferenceSession(SessionBase):
    """A loaded model, from a path or from the bytes of a file. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            raise TypeError(f"sess_options must be a lissom.SessionOptions, not {type(options)}")
        super().__init__(path_or_bytes, options, requests_in(providers, provider_options))
        # Streaming clients ask for these on every call.
        self._inputs = [NodeArg(*fields) for fields in self._session.inputs()]
        self._outputs = [NodeArg(*fields) for fields in self._session.outputs()]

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
        if self._autotuner:
            self._autotune(input_feed, run_options)
        return self._session.run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        outputs = self.run(output_names, input_dict_ort_values, run_options)
        names = output_names or [output.name for output in self._outputs]
        types = self._output_types
        return [OrtValue(output, types[name]) for output, name in zip(outputs, names, strict=True)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self, run_options)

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
        names, feeds = copy.copy(output_names), dict(input_feed)
        self._session.require_inputs(feeds | (run_options._adapter_tensors() if run_options else {}))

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

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs.copy()

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs.copy()

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs for which the model has a default."""
        return [NodeArg(*fields) for fields in self._session.overridable_inputs()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._session.metadata())

    def end_profiling(self) -> str:
        """Writes the trace that `enable_profiling` asked for, and returns its path, or "" if it did not."""
        return self._session.end_trace()

    def get_profiling_start_time_ns(self) -> int:
        return self._session.trace_start_time()

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """Those that run at least one node, in order, and last the CPU."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        session = self._session
        in_use: dict[str, dict[str, str]] = (
            session.placement()["providers"] if session.has_providers() else {}
        )
        return in_use | {CPU_PROVIDER: {}}

    def get_provider_graph_assignment_info(self) -> Sequence[Part]:
        return self.placement().assignments()

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Loads the model again. If that fails, the session stays as it was."""
        self._place(requests_in(providers, provider_options))

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        self._session.set_dynamic_options(dict(options))

    def disable_fallback(self) -> None:
        """Changes nothing: a run that fails on a provider raises, and is never repeated on the CPU."""

    def enable_fallback(self) -> None:
        """Changes nothing: see disable_fallback()."""

    # What follows is Lissom's own.

    def profile(self, input_feed: Mapping[str, Any]) -> list[StepProfile]:
        """Runs once, and returns the steps in the order of execution."""
        self._autotune(input_feed)
        steps = (StepProfile(*fields) for fields in self._session.profile(input_feed))
        return [step._replace(nodes=distinct_nodes(step.nodes)) for step in steps]

    def operators(self) -> list[str]:
        """The operator of each node that is left after rewrites, subgraphs included, in order."""
        return self._session.operators()

    def trim(self) -> None:
        """Frees the plans and working memory that earlier runs left for later ones."""
        self._session.trim()

    def placement(self) -> Placement:
        """What runs where, and why, with the transfers of the last run."""
        return placement_from(self._session.placement(), self._choice)
