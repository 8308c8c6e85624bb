"""diff: the first node whose result differs from a reference's, the node that hurts most, and the first NaN.

Errors spread, so each value is measured twice: in a plain run, and in one where each value is replaced
with the reference's as soon as it has been measured. The second shows what each node adds by itself.
"""

import os
from dataclasses import dataclass, replace
from typing import Any

from lissom.providers import AUTO, Providers, requests_in
from lissom.workbench import agreement, feeds, models, peer
from lissom.workbench.agreement import Agreement
from lissom.workbench.errors import InputError
from lissom.workbench.loading import Log, Node, Outline, Setup, read_outline
from lissom.workbench.precision import Precision
from lissom.workbench.progress import Progress, silent
from lissom.workbench.value_matching import Key, Matcher, Pass, float16_twins, is_random, nans_in

NO_REWRITE = "no-rewrite"
ONNXRUNTIME = "onnxruntime"


@dataclass(frozen=True)
class Difference:
    """Of one value from the reference's."""

    value: str
    node: str
    operator: str
    nodes: list[str]
    """All the model's nodes that ran as one to compute it."""
    trip: int
    """In a loop, counted from 0."""
    diverges: bool
    """Its own error passes the tolerance, and is more than a rare tie in rounding."""
    own: Agreement
    """When the node has the reference's inputs."""
    total: Agreement | None
    """With all that came before. None inside a fusion."""
    effect: float | None
    """Against another model: the relative error of the outputs if only this value were wrong."""


@dataclass(frozen=True)
class NotANumber:
    value: str
    node: str
    """Empty for an input."""
    operator: str
    count: int
    size: int
    reaches_output: bool


@dataclass(frozen=True)
class Divergence:
    model: str
    against: str
    made_up: list[str]
    tolerance: float
    """Of the outputs."""
    node_tolerance: float
    """Of a node's own error."""
    outputs: list[Agreement]
    first: Difference | None
    """The first value whose own error passes the tolerance."""
    worst: Difference | None
    """The value with the largest effect, or else the diverging one with the largest own error."""
    first_drift: Difference | None
    """If there is none and yet the outputs differ: where the sum of small errors passes the tolerance."""
    first_nan: NotANumber | None
    values: list[Difference]
    """In the order of execution."""
    ok: bool


def diff(
    model: models.Source,
    inputs: feeds.Feeds = None,
    *,
    against: models.Source = NO_REWRITE,
    providers: Providers = (),
    rewrite: bool | None = None,
    threads: int = 0,
    tolerance: float | None = None,
    progress: Progress = silent,
) -> Divergence:
    """Compares each value that the model computes on `providers` with that of the same name in a reference.

    `against` is "no-rewrite", "onnxruntime", the name of a provider, or another model, such as the
    original of a quantised one. Rewrites are on, except on the CPU against another model. The default
    tolerance follows the types of both models.
    """
    if against == AUTO or any(request.name == AUTO for request in requests_in(providers, None)):
        raise InputError("name a provider: what 'auto' chooses may change from run to run")
    path = models.locate(model)
    kind = _kind_of(against)
    subject = Setup(
        path, threads, kind != "model" or bool(providers) if rewrite is None else rewrite, providers
    )
    if kind == "provider":
        reference = replace(subject, providers=[str(against)])
    else:
        reference = Setup(models.locate(against) if kind == "model" else path, threads, rewrite=False)

    progress("running the model")
    log = Log()
    session = subject.load(log)
    values, made_up = feeds.gather(session, inputs)
    with feeds.blaming_made_up(values, made_up):
        outputs = session.run(None, values)
    ours = log.outlines["read"]
    theirs = read_outline(reference.path) if kind == "model" else ours
    if kind == ONNXRUNTIME:
        peer.require_numpy_types(ours)
    if tolerance is None:
        precision = Precision.of(ours, theirs)
        # Errors that float16 explains are no fault, but their effects tell which nodes to keep in float32.
        tolerance, node_tolerance, notable = (
            precision.tolerance,
            precision.node_tolerance,
            agreement.TOLERANCE,
        )
    else:
        node_tolerance = notable = tolerance
    # What a provider fuses cannot be seen into, so then each node runs by itself.
    apart = bool(providers) or kind == "provider"
    running = log.outlines["simplify" if apart else "lower"].producers()
    names = sorted(running.keys() & ours.producers().keys()) if apart else []
    matcher = Matcher(subject, ours, reference, theirs, kind == ONNXRUNTIME, values, names)
    producers = matcher.producers | running

    progress("running the reference")
    with feeds.blaming_made_up(values, made_up):
        expected = matcher.load_reference(running)
    progress("comparing values")
    total = matcher.measure(isolated=False)
    own = matcher.measure(isolated=True, keep_above=notable if kind == "model" else None)
    if any(map(is_random, ours.nodes)):
        outputs = total.outputs  # of the run that had the reference's random numbers
    elif kind == "provider":
        expected = reference.load().run(None, values)  # in whole parts, as the model's own outputs are
    agreements = _compare_outputs(ours, outputs, theirs, expected)

    known, effects = (
        _in_their_terms(producers, float16_twins(ours, theirs), theirs),
        matcher.effects(own, progress),
    )
    found = [
        replace(
            _difference(key, known[key[0]], own, node_tolerance),
            total=total.agreements.get(key),
            effect=effects.get(key),
        )
        for key in own.agreements
    ]
    faulty = [one for one in found if one.diverges]
    agrees = all(one.within(tolerance) for one in agreements)
    drifted = (one for one in found if one.total and not one.total.within(tolerance))

    progress("looking inside fusions")
    first_nan = _first_nan(matcher, total, producers, nans_in("", outputs) is not None)
    return Divergence(
        model=str(model),
        against=str(against),
        made_up=made_up,
        tolerance=tolerance,
        node_tolerance=node_tolerance,
        outputs=agreements,
        first=_narrowed(matcher, faulty[0], node_tolerance) if faulty else None,
        worst=next(iter(ranked(found)), None),
        first_drift=None if faulty or agrees else next(drifted, None),
        first_nan=first_nan,
        values=found,
        ok=agrees and not faulty and not (first_nan and first_nan.reaches_output),
    )


def ranked(values: list[Difference]) -> list[Difference]:
    """Those that diverge or have an effect, the most severe first."""
    return sorted((one for one in values if one.diverges or one.effect), key=_severity, reverse=True)


def _severity(difference: Difference) -> tuple[bool, float, float]:
    return bool(difference.own.mismatch), difference.effect or 0, difference.own.relative_error


def _kind_of(against: models.Source) -> str:
    if not isinstance(against, str):
        return "model"
    if against in (NO_REWRITE, ONNXRUNTIME):
        return against
    if against.startswith("hf://") or os.path.splitext(against)[1] or os.path.isfile(against):
        return "model"
    return "provider"


def _compare_outputs(
    ours: Outline, actual: list[Any], theirs: Outline, expected: list[Any]
) -> list[Agreement]:
    names = [value.name for value in ours.outputs]
    by_name = {value.name: result for value, result in zip(theirs.outputs, expected, strict=True)}
    if by_name.keys() & names:
        shared = ((name, result) for name, result in zip(names, actual, strict=True) if name in by_name)
        return [agreement.measure(name, result, by_name[name]) for name, result in shared]
    if len(actual) != len(expected):
        raise InputError("the models' outputs have neither a name nor their number in common")
    return agreement.measure_all(names, actual, expected)


def _in_their_terms(producers: dict[str, Node], twins: dict[str, str], theirs: Outline) -> dict[str, Node]:
    """A quantiser's own nodes mean nothing to the user, who knows the original's."""
    names = {node.name for node in theirs.nodes}
    originals = theirs.producers()
    producers = producers | {original: producers[twin] for twin, original in twins.items()}
    return {
        name: node if node.name in names else originals.get(name, node) for name, node in producers.items()
    }


def _difference(key: Key, node: Node, own: Pass, tolerance: float) -> Difference:
    diverges = own.diverges(key, tolerance)
    return Difference(
        key[0], node.name, node.op, list(node.origins), key[1], diverges, own.agreements[key], None, None
    )


def _narrowed(matcher: Matcher, fused: Difference, tolerance: float) -> Difference:
    """The node at fault among those that ran as one, unless they are right when they run apart."""
    inner = matcher.inside(fused.nodes)
    if not inner:
        return fused
    matcher.load_reference({name for value in inner for name in (value, *matcher.producers[value].inputs)})
    own = matcher.measure(isolated=True, also=inner)
    for key in own.agreements:
        if key[0] in inner and own.diverges(key, tolerance):
            return _difference(key, matcher.producers[key[0]], own, tolerance)
    return fused


def _first_nan(
    matcher: Matcher, total: Pass, producers: dict[str, Node], in_output: bool
) -> NotANumber | None:
    for name, value in matcher.feeds.items():
        if given := nans_in(name, value):
            return NotANumber(name, "", "", given.number, given.size, in_output)
    if not (nans := total.first_nans):
        return None
    node = producers[nans.value]
    if inner := matcher.inside(node.origins):
        closer = matcher.measure(isolated=False, also=inner).first_nans
        if closer and closer.value in inner:
            nans, node = closer, matcher.producers[closer.value]
    return NotANumber(nans.value, node.name, node.op, nans.number, nans.size, in_output)
