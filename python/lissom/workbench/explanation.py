"""What providers make of a model: the parts, what crosses between them, what they decline, and the time."""

import collections
import statistics
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lissom.options import SessionOptions
from lissom.placement import Choice, Part, Transfer
from lissom.providers import Providers
from lissom.session import InferenceSession
from lissom.workbench import agreement, models
from lissom.workbench.agreement import Agreement
from lissom.workbench.feeds import Feeds, blaming_made_up, gather

_MOST_RUNS = 100


@dataclass(frozen=True)
class Declined:
    """The nodes of one operator that stay on the CPU for one reason."""

    op: str
    reason: str
    nodes: list[str]


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    load: float
    first_run: float
    run: float
    """The median of the later runs."""


@dataclass(frozen=True)
class Explanation:
    providers: list[str]
    """Those that run a node, and the CPU."""
    parts: list[Part]
    transfers: list[Transfer]
    declined: list[Declined]
    """The largest group first."""
    timing: Timing
    cpu_timing: Timing
    """Of the same model on the CPU alone."""
    outputs: list[Agreement]
    """With the CPU's."""
    made_up: list[str]
    choice: Choice | None


def explain(
    model: models.Source,
    providers: Providers,
    feeds: Feeds = None,
    *,
    threads: int = 0,
    config: Mapping[str, str] | None = None,
    seconds: float = 1.0,
) -> Explanation:
    """Runs the model on `providers` and on the CPU alone, each for about `seconds` after its first run.

    `config` holds the session's configuration entries.
    """
    path = models.locate(model)

    def load(options: SessionOptions, wanted: Providers | None) -> tuple[InferenceSession, float]:
        started = time.perf_counter()
        return InferenceSession(path, options, wanted), time.perf_counter() - started

    options = models.options(threads)
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, value)
    session, loading = load(options, providers)
    reference, cpu_loading = load(models.options(threads), None)
    values, made_up = gather(reference, feeds)
    with blaming_made_up(values, made_up):
        expected, cpu_timing = _measure(reference, values, cpu_loading, seconds)
        outputs, timing = _measure(session, values, loading, seconds)

    placement = session.placement()
    groups = collections.defaultdict(list)
    for node in placement.cpu_nodes:
        groups[node.op_type, node.reason].append(node.name)
    declined = [
        Declined(*key, nodes) for key, nodes in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]
    names = [output.name for output in session.get_outputs()]
    agreements = agreement.measure_all(names, outputs, expected)
    return Explanation(
        session.get_providers(),
        placement.parts,
        placement.transfers,
        declined,
        timing,
        cpu_timing,
        agreements,
        made_up,
        placement.choice,
    )


def _measure(
    session: InferenceSession, feeds: dict[str, Any], load: float, budget: float
) -> tuple[list[Any], Timing]:
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) <= _MOST_RUNS):
        started = time.perf_counter()
        outputs = session.run(None, feeds)
        times.append(time.perf_counter() - started)
    return outputs, Timing(load, times[0], statistics.median(times[1:]))
