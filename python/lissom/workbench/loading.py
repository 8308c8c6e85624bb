"""Sessions that tell what they do: the model's graph at each stage, the rewrites, and the values of a run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from lissom import _engine
from lissom.options import SessionOptions
from lissom.providers import Providers
from lissom.session import InferenceSession, ModelMetadata, NodeArg, distinct_nodes
from lissom.workbench import models

OnValue: TypeAlias = Callable[[str, Any], Any]
"""Gets a value's name and a copy of it. The run goes on with the array that it returns, if any."""


class Node(NamedTuple):
    name: str
    """Its own, or else its first output's."""
    domain: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    origins: tuple[str, ...]
    """The model's nodes that it stands for."""
    depth: int
    """How many branches and loops surround it."""
    supported: bool


@dataclass(frozen=True)
class Outline:
    """A model as the engine has it: local functions are inlined, and Constant nodes are constants."""

    ir_version: int
    opsets: dict[str, int]
    metadata: ModelMetadata
    inputs: list[NodeArg]
    overridable: list[NodeArg]
    outputs: list[NodeArg]
    nodes: list[Node]
    parameters: dict[str, int]
    """The number of stored elements of each type."""
    cast_types: list[str]
    """The 16-bit floating-point types that nodes cast to."""

    def get_inputs(self) -> list[NodeArg]:
        return self.inputs

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self.overridable

    def producers(self) -> dict[str, Node]:
        """Leaves out the engine's own casts and transfers, whose result has the name of their input."""
        return {
            name: node for node in self.nodes for name in node.outputs if name and name not in node.inputs[:1]
        }


class Rewrite(NamedTuple):
    name: str
    node: str
    declined: str
    """The reason, or nothing if it was applied."""


@dataclass
class Log:
    """Of loading a model. Its keys are the stages read, resolve, simplify and lower, as far as they went."""

    outlines: dict[str, Outline] = field(default_factory=dict)
    rewrites: dict[str, list[Rewrite]] = field(default_factory=dict)
    _pending: list[Rewrite] = field(default_factory=list)

    def _end_stage(self, stage: str, fields: dict[str, Any]) -> None:
        self.outlines[stage] = _outline(fields)
        self.rewrites[stage], self._pending = self._pending, []

    def _note_rewrite(self, *fields: str) -> None:
        self._pending.append(Rewrite(*fields))


@dataclass(frozen=True)
class Setup:
    """A model, and how Lissom is to run it."""

    path: Path
    threads: int = 0
    rewrite: bool = True
    providers: Providers = ()
    config: Mapping[str, str] = field(default_factory=dict)

    def load(self, log: Log | None = None) -> InferenceSession:
        if log is None:
            return self._load(lambda _: None)
        return self._load(lambda options: _engine.follow_loading(options, log._end_stage, log._note_rewrite))

    def watch(
        self, on_value: OnValue, names: Sequence[str] = (), survivors: bool = False
    ) -> InferenceSession:
        """Shows the named values, and with `survivors` all others that no rewrite hides."""
        return self._load(lambda options: _engine.watch_values(options, list(names), survivors, on_value))

    def _load(self, amend: Callable[[_engine.SessionOptions], None]) -> InferenceSession:
        class Amended(SessionOptions):
            def _for_engine(self, *arguments: Any, **keywords: Any) -> _engine.SessionOptions:
                amend(options := super()._for_engine(*arguments, **keywords))
                return options

        level = models.options(self.threads, self.rewrite).graph_optimization_level
        options = Amended(intra_op_num_threads=self.threads, graph_optimization_level=level)
        for entry in self.config.items():
            options.add_session_config_entry(*entry)
        return InferenceSession(self.path, options, self.providers or None)


def read_outline(path: Path) -> Outline:
    """Only reads the file, so the model's operators need not be supported."""

    class EnoughError(Exception):
        pass

    class FirstStage(Log):
        def _end_stage(self, stage: str, fields: dict[str, Any]) -> None:
            super()._end_stage(stage, fields)
            raise EnoughError

    log = FirstStage()
    with suppress(EnoughError):
        Setup(path).load(log)
    return log.outlines["read"]


def _outline(fields: dict[str, Any]) -> Outline:
    values: dict[str, Any] = {
        key: [NodeArg(*value) for value in fields[key]] for key in ("inputs", "overridable", "outputs")
    }
    nodes = (Node(*node) for node in fields["nodes"])
    values["nodes"] = [node._replace(origins=distinct_nodes(node.origins)) for node in nodes]
    values["metadata"] = ModelMetadata(**fields["metadata"])
    return Outline(**fields | values)
