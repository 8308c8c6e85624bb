"""Runs of a model in which each value is held against a reference's."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lissom.session import InferenceSession
from lissom.workbench import agreement, peer
from lissom.workbench.agreement import Agreement
from lissom.workbench.loading import Node, OnValue, Outline, Setup
from lissom.workbench.precision import FLOAT16_SUFFIX
from lissom.workbench.progress import Progress

_MOST_EFFECTS = 256  # each takes a run

Key: TypeAlias = tuple[str, int]
"""A value's name in the reference, and how often a loop had computed it before."""


class Nans(NamedTuple):
    value: str
    number: int
    size: int


@dataclass
class Pass:
    """What one run of the model showed, in the order of execution."""

    agreements: dict[Key, Agreement] = field(default_factory=dict)
    ties: set[Key] = field(default_factory=set)
    """Quantised values that differ only as rounding near the middle between two codes explains."""
    kept: dict[Key, Any] = field(default_factory=dict)
    first_nans: Nans | None = None
    outputs: list[Any] = field(default_factory=list)

    def diverges(self, key: Key, tolerance: float) -> bool:
        return not self.agreements[key].within(tolerance) and not (tolerance and key in self.ties)


@dataclass
class Matcher:
    subject: Setup
    ours: Outline
    reference: Setup
    theirs: Outline
    on_onnxruntime: bool
    feeds: dict[str, Any]
    apart: Sequence[str] = ()
    """If any: the only values to see, each of which then ends a fusion or a provider's part."""

    def __post_init__(self) -> None:
        self.producers = self.ours.producers()
        self._counterparts = _counterparts(self.ours, self.theirs)
        self._expected: dict[Key, Any] = {}

    def load_reference(self, values: Collection[str]) -> list[Any]:
        """Keeps the counterparts of these values of ours, and returns the reference's outputs."""
        names = {self._counterparts[name] for name in values if name in self._counterparts}
        self._expected = {}
        if self.on_onnxruntime:
            outputs, found = peer.run_with_values(
                self.reference.path, self.feeds, names, self.reference.threads
            )
            self._expected = {(name, 0): value for name, value in found.items()}
            return outputs
        trips = _Trips()

        def keep(name: str, value: Any) -> None:
            if name in names:
                self._expected[trips.key(name)] = value

        if self.reference.providers:
            return self._watch(self.reference, keep).run(None, self.feeds)
        return self.reference.watch(keep, survivors=True).run(None, self.feeds)

    def measure(self, isolated: bool, keep_above: float | None = None, also: Sequence[str] = ()) -> Pass:
        """If `isolated`, each value is replaced with the reference's. Random numbers always are.

        Values with an error above `keep_above` are kept. `also` names values to see even inside a fusion.
        """
        result, trips = Pass(), _Trips()

        def see(name: str, value: Any) -> np.ndarray | None:
            result.first_nans = result.first_nans or nans_in(name, value)
            key = self._counterparts.get(name, ""), trips.key(name)[1]
            if key not in self._expected:
                return None
            if is_random(self.producers[name]):
                return _in_place_of(value, self._expected[key])
            expected = _unrounded(self._expected[key], value)
            found = result.agreements[key] = agreement.measure(key[0], value, expected)
            if _is_tie(self.producers[name], value, found):
                result.ties.add(key)
            if keep_above is not None and result.diverges(key, keep_above):
                result.kept[key] = value
            return _in_place_of(value, expected) if isolated else None

        result.outputs = self._watch(self.subject, see, also).run(None, self.feeds)
        return result

    def effects(self, isolated: Pass, progress: Progress) -> dict[Key, float]:
        """Runs the reference once with each kept value in place of its own, and measures its outputs."""
        kept = isolated.kept
        suspects = [key for key in kept if _in_place_of(self._expected[key], kept[key]) is not None]
        suspects.sort(key=lambda key: -isolated.agreements[key].relative_error)
        del suspects[_MOST_EFFECTS:]
        if not suspects:
            return {}
        planted, trips = None, _Trips()

        def plant(name: str, value: Any) -> np.ndarray | None:
            return _in_place_of(value, kept[key]) if (key := trips.key(name)) == planted else None

        session = replace(self.reference, rewrite=True).watch(plant, sorted({name for name, _ in suspects}))
        expected = session.run(None, self.feeds)
        effects = {}
        for done, planted in enumerate(suspects):
            progress("weighing each difference", done, len(suspects))
            trips = _Trips()
            pairs = zip(session.run(None, self.feeds), expected, strict=True)
            effects[planted] = max(agreement.measure("", *pair).relative_error for pair in pairs)
        return effects

    def inside(self, nodes: Collection[str]) -> list[str]:
        """The values that these nodes compute, if they are several."""
        return [name for name, node in self.producers.items() if node.name in nodes] if len(nodes) > 1 else []

    def _watch(self, setup: Setup, on_value: OnValue, also: Sequence[str] = ()) -> InferenceSession:
        if not self.apart:
            return setup.watch(on_value, also, survivors=True)
        # A lone node is never worth its transfers, and would be left to the CPU.
        return replace(setup, config={"lissom.keep_small_parts": "1"}).watch(on_value, self.apart)


def is_random(node: Node) -> bool:
    return node.op.startswith(("Random", "Bernoulli", "Multinomial"))


def _is_tie(node: Node, value: Any, found: Agreement) -> bool:
    rounds = "QuantizeLinear" in node.op or node.op.startswith("QLinear")
    return rounds and found.max_error == 1 and 0 < found.unequal <= max(1, value.size // 1000)


def nans_in(name: str, value: Any) -> Nans | None:
    number, size = _count_nans(value)
    return Nans(name, number, size) if number else None


def _count_nans(value: Any) -> tuple[int, int]:
    if isinstance(value, list | dict):
        counts = [_count_nans(item) for item in (value.values() if isinstance(value, dict) else value)]
        return sum(number for number, _ in counts), sum(size for _, size in counts)
    array = np.asarray(value)
    return int(np.count_nonzero(array != array)) if agreement.is_float(array) else 0, array.size


def float16_twins(ours: Outline, theirs: Outline) -> dict[str, str]:
    """For each value that `quantize` has moved to float16, its name in the original."""
    known = theirs.producers()
    return {
        name: original
        for name, node in ours.producers().items()
        if name not in known
        and node.op != "Cast"
        and (original := name.removesuffix(FLOAT16_SUFFIX)) in known
    }


def _counterparts(ours: Outline, theirs: Outline) -> dict[str, str]:
    """For each of our values, the reference's that it should equal.

    Where only our model quantises a value and dequantises it again, the result of that is what its readers
    get. The value itself may lack a Relu that quantising implies. A value that `quantize` has moved to
    float16 stands for the original, in place of any cast that restores its name.
    """
    known = theirs.producers()
    pairs = {name: name for name in ours.producers() if name in known}
    for twin, original in float16_twins(ours, theirs).items():
        pairs.pop(original, None)
        pairs[twin] = original
    readers = defaultdict(list)
    for node in ours.nodes:
        for name in node.inputs:
            readers[name].append(node)
    for name in list(pairs):
        if not readers[name] or any(node.op != "QuantizeLinear" for node in readers[name]):
            continue
        restored = [
            node.outputs[0]
            for rounding in readers[name]
            for node in readers[rounding.outputs[0]]
            if node.op == "DequantizeLinear" and node.outputs[0] not in known
        ]
        if restored:
            del pairs[name]
            pairs |= dict.fromkeys(restored, name)
    return pairs


def _unrounded(expected: Any, value: Any) -> Any:
    """The reference's value, with our float32 elements wherever they round to its float16 ones.

    ONNX Runtime shows a value in float16, where it may overflow, but goes on with it in float32.
    """
    if not (isinstance(value, np.ndarray) and isinstance(expected, np.ndarray)):
        return expected
    if (value.dtype, expected.dtype, value.shape) != (np.float32, np.float16, expected.shape):
        return expected
    with np.errstate(over="ignore"):
        return np.where(value.astype(np.float16) == expected, value, expected)


def _in_place_of(value: Any, other: Any) -> np.ndarray | None:
    """`other`, if it can replace the value in a run."""
    if not (isinstance(value, np.ndarray) and isinstance(other, np.ndarray) and value.shape == other.shape):
        return None
    if value.dtype != other.dtype and not (agreement.is_float(value) and agreement.is_float(other)):
        return None
    with np.errstate(over="ignore"):
        return other.astype(value.dtype, copy=False)


class _Trips:
    """Tells apart the values that a loop computes under one name."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def key(self, name: str) -> Key:
        self._counts[name] += 1
        return name, self._counts[name] - 1
