"""What runs where in a session, and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lissom.providers import CPU_PROVIDER


@dataclass(frozen=True)
class PlacedNode:
    name: str
    domain: str
    op_type: str
    reason: str
    """Of a node on the CPU: why no provider runs it."""


@dataclass(frozen=True)
class Part:
    """Nodes that one provider runs without the CPU between them. The figures are of the last run."""

    ep_name: str
    compiled: bool
    """Into one program. Otherwise each node is a kernel."""
    nodes: list[PlacedNode]
    bytes_in: int = 0
    bytes_out: int = 0
    seconds: float = 0.0
    """A provider that works asynchronously spends its time in the next transfer instead."""

    def get_nodes(self) -> list[PlacedNode]:
        return self.nodes


@dataclass(frozen=True)
class Transfer:
    """A copy between a device's memory and the host's."""

    value: str
    provider: str
    to_device: bool
    bytes: int
    seconds: float


@dataclass(frozen=True)
class Trial:
    """How one candidate of `providers=["auto"]` fared."""

    provider: str
    device: str
    seconds: float | None
    """Its best run."""
    problem: str = ""
    """Why it was ruled out, whatever its time."""


@dataclass(frozen=True)
class Choice:
    provider: str
    reason: str
    trials: list[Trial]


@dataclass(frozen=True)
class Placement:
    parts: list[Part]
    cpu_nodes: list[PlacedNode]
    """Before the CPU's own fusions. Empty for a session that asked for no provider."""
    transfers: list[Transfer]
    """Of the last run."""
    choice: Choice | None = None
    """What `providers=["auto"]` chose, once it has."""

    def assignments(self) -> Sequence[Part]:
        """The parts, and the CPU's nodes as one more."""
        return [*self.parts, Part(CPU_PROVIDER, False, self.cpu_nodes)] if self.cpu_nodes else self.parts


# ONNX Runtime's names.
OrtEpAssignedNode, OrtEpAssignedSubgraph = PlacedNode, Part


def placement_from(fields: dict[str, Any], choice: Choice | None) -> Placement:
    parts = [
        Part(provider, compiled, [PlacedNode(*node) for node in nodes], *figures)
        for provider, compiled, nodes, *figures in fields["parts"]
    ]
    cpu_nodes = [PlacedNode(*node) for node in fields["cpu_nodes"]]
    return Placement(parts, cpu_nodes, [Transfer(*transfer) for transfer in fields["transfers"]], choice)
