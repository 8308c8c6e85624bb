"""What a profile holds."""

from dataclasses import dataclass
from typing import Literal

from lissom.workbench.peaks import Peaks


@dataclass(frozen=True)
class Step:
    """The work of one node that is left after rewrites."""

    index: int
    operator: str
    provider: str
    """Empty for the CPU. A provider's steps have only their time."""
    nodes: list[str]
    """The model's nodes that it stands for."""
    node_operators: list[str]
    shapes: str
    seconds: float
    """Its best time."""
    parts: list[float]
    """The same for each of its kernels, such as a copy and then a product."""
    serial_seconds: float
    """The part of `seconds` outside the loops that threads share."""
    tasks: int
    """Into how many pieces its longest kernel is split, and so the most threads that it can keep busy."""
    flops: float
    integer: bool
    """Whether those are products of bytes."""
    bytes: float
    """Its inputs and outputs, each counted once."""
    weight_bytes: float
    least_seconds: float
    """What the machine's peaks would allow, but no more than `seconds`."""
    limit: Literal["arithmetic", "memory", ""]
    """The peak that decides that."""

    @property
    def label(self) -> str:
        return (
            f"{self.operator} on {self.provider.removesuffix('ExecutionProvider')}"
            if self.provider
            else self.operator
        )


@dataclass(frozen=True)
class Scaling:
    """What keeps the CPU's steps from gaining by more threads. Steps are split for the threads at hand."""

    serial_share: float
    """The share of their time in which only one thread can work."""
    fewest_tasks: int | None
    """Among the long steps, which take at least 1% of that time and 50 µs. None if no step is long."""
    narrowest_step: int | None
    """The index of the longest step that has so few."""

    @classmethod
    def of(cls, steps: list[Step]) -> "Scaling":
        own = [step for step in steps if not step.provider]
        total = sum(step.seconds for step in own)
        serial_share = sum(step.serial_seconds for step in own) / total if total else 0.0
        long_steps = [step for step in own if step.seconds >= max(0.01 * total, 50e-6)]
        if not long_steps:
            return cls(serial_share, None, None)
        narrowest = min(long_steps, key=lambda step: (step.tasks, -step.seconds))
        return cls(serial_share, narrowest.tasks, narrowest.index)


@dataclass(frozen=True)
class Profile:
    model: str
    instruction_set: str
    threads: int
    inputs: dict[str, list[int]]
    """The shapes of those that are tensors."""
    made_up: list[str]
    load_seconds: float
    first_run_seconds: float
    runs: int
    run_seconds: float
    """The best of the runs in which no step was timed."""
    peaks: Peaks
    scaling: Scaling | None
    """None with one thread, for which nothing is split."""
    steps: list[Step]
