"""inspect: what a model holds, what it costs, and what the engine makes of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lissom import _engine
from lissom.errors import Error
from lissom.providers import Providers
from lissom.session import InferenceSession, ModelMetadata, NodeArg, StepProfile
from lissom.workbench import feeds, models
from lissom.workbench.loading import Log, Outline, Setup
from lissom.workbench.progress import Progress, silent


@dataclass(frozen=True)
class Operator:
    name: str
    """With its domain and "::" before it, unless that is ONNX's own."""
    nodes: int
    supported: bool


@dataclass(frozen=True)
class Fusion:
    operator: str
    parts: list[str]
    """The operators of the nodes that it replaces."""
    nodes: list[str]
    """The last node of each place where it does."""


@dataclass(frozen=True)
class NearMiss:
    """A fusion whose formula matched, and which was not made or not used."""

    fusion: str
    reason: str
    nodes: list[str]


@dataclass(frozen=True)
class Cost:
    """Of one run."""

    shapes: dict[str, list[int]]
    """Of the inputs and outputs that are tensors."""
    made_up: list[str]
    steps: int
    flops: float
    """Of products, convolutions, reductions and their like. A multiply-add is two."""
    flops_by_operator: dict[str, float]
    weight_bytes: int
    """Allocated at load for packed and copied constants, with the unused end of the last block."""
    working_bytes: int
    """Intermediate values and outputs."""


@dataclass(frozen=True)
class Inspection:
    model: str
    ir_version: int
    opsets: dict[str, int]
    metadata: ModelMetadata
    inputs: list[NodeArg]
    overridable_inputs: list[NodeArg]
    outputs: list[NodeArg]
    parameters: dict[str, int]
    """The number of stored elements of each type."""
    operators: list[Operator]
    nodes: dict[str, int]
    """How many are left after each stage: read, simplify and lower."""
    rewrites: dict[str, int]
    """How often each was applied."""
    fusions: list[Fusion]
    near_misses: list[NearMiss]
    cost: Cost | None
    load_error: str
    """Why Lissom cannot load the model, if so."""
    run_error: str
    """Why there is no cost, if the model loads."""
    ok: bool
    """It loads, and runs unless inputs had to be made up."""


def inspect(
    model: models.Source,
    inputs: feeds.Feeds = None,
    *,
    threads: int = 0,
    rewrite: bool = True,
    providers: Providers = (),
    progress: Progress = silent,
) -> Inspection:
    """Loads the model and runs it once. A model that Lissom cannot run is still described."""
    path = models.locate(model)
    log, session, cost, steps = Log(), None, None, list[StepProfile]()
    load_error = run_error = ""
    progress("loading")
    before = _engine.allocated_bytes()
    try:
        session = Setup(path, threads, rewrite, providers).load(log)
    except Error as error:
        if not log.outlines:
            raise
        load_error = error.reason
    weight_bytes = _engine.allocated_bytes() - before

    ok = session is not None
    if session:
        progress("running")
        made_up: list[str] = []
        try:
            values, made_up = feeds.gather(session, inputs)
            with feeds.blaming_made_up(values, made_up):
                cost, steps = _run(session, values, made_up, weight_bytes)
        except feeds.CannotMakeUpError as error:
            run_error = str(error)
        except Error as error:
            run_error, ok = "\n".join([error.reason, *getattr(error, "__notes__", ())]), bool(made_up)

    read, lowered = log.outlines["read"], log.outlines.get("lower")
    # A function is recognised again after float16 is promoted, or after a provider has declined it.
    events = dict.fromkeys(event for stage in log.rewrites.values() for event in stage)
    applied = (event.name for event in events if not event.declined)
    return Inspection(
        model=str(model),
        ir_version=read.ir_version,
        opsets={domain or "ai.onnx": version for domain, version in read.opsets.items()},
        metadata=read.metadata,
        inputs=read.inputs,
        overridable_inputs=read.overridable,
        outputs=session.get_outputs() if session else read.outputs,
        parameters=dict(Counter(read.parameters).most_common()),
        operators=_operators(read),
        nodes={stage: len(outline.nodes) for stage, outline in log.outlines.items() if stage != "resolve"},
        rewrites=dict(Counter(applied).most_common()),
        fusions=_fusions(read, lowered) if lowered else [],
        near_misses=_near_misses(log, lowered, steps) if lowered else [],
        cost=cost,
        load_error=load_error,
        run_error=run_error,
        ok=ok,
    )


def _run(
    session: InferenceSession, values: dict[str, Any], made_up: list[str], weight_bytes: int
) -> tuple[Cost, list[StepProfile]]:
    before = _engine.allocated_bytes()
    outputs = session.run(None, values)
    working_bytes = _engine.allocated_bytes() - before
    named = values | {
        value.name: output for value, output in zip(session.get_outputs(), outputs, strict=True)
    }
    shapes = {name: list(value.shape) for name, value in named.items() if isinstance(value, np.ndarray)}
    steps = session.profile(values)
    flops: dict[str, float] = defaultdict(float)
    for step in steps:
        flops[step.op] += step.flops
    ranked = {op: count for op, count in sorted(flops.items(), key=lambda item: -item[1]) if count}
    return Cost(shapes, made_up, len(steps), sum(ranked.values()), ranked, weight_bytes, working_bytes), steps


def _operators(outline: Outline) -> list[Operator]:
    counts = Counter((f"{n.domain}::{n.op}" if n.domain else n.op, n.supported) for n in outline.nodes)
    return [Operator(name, count, supported) for (name, supported), count in counts.most_common()]


def _grouped(entries: Iterable[tuple[Any, str]]) -> list[tuple[Any, list[str]]]:
    """The nodes under each key, with the largest group first."""
    groups = defaultdict(list)
    for key, node in dict.fromkeys(entries):
        groups[key].append(node)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _fusions(read: Outline, lowered: Outline) -> list[Fusion]:
    ops = {node.name: node.op for node in read.nodes}
    found = (
        ((node.op, tuple(ops[name] for name in node.origins if name in ops)), node.name)
        for node in lowered.nodes
        if len(node.origins) > 1
    )
    return [Fusion(op, list(parts), nodes) for (op, parts), nodes in _grouped(found)]


def _near_misses(log: Log, lowered: Outline, steps: list[StepProfile]) -> list[NearMiss]:
    events = log.rewrites["lower"]
    taken = {event.node for event in events if not event.declined}  # by this rewrite or by another
    found = [((event.name, event.declined), event.node) for event in events if event.node not in taken]
    ran = {step.nodes for step in steps}
    ran_apart = {name for nodes in ran - {node.origins for node in lowered.nodes} for name in nodes}
    found += [
        ((node.op, "its guards fail at these shapes, so its parts run"), node.name)
        for node in lowered.nodes
        if len(node.origins) > 1 and node.origins not in ran and ran_apart.intersection(node.origins)
    ]
    return [NearMiss(fusion, reason, nodes) for (fusion, reason), nodes in _grouped(found)]
