"""simplify: the same model in fewer nodes, as standard ONNX."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from lissom import _engine
from lissom.errors import Error
from lissom.session import InferenceSession
from lissom.workbench import agreement, feeds, models
from lissom.workbench.agreement import Agreement
from lissom.workbench.errors import InputError
from lissom.workbench.loading import read_outline
from lissom.workbench.precision import Precision
from lissom.workbench.progress import Progress, silent
from lissom.workbench.staging import staging, stored_files

Sizes: TypeAlias = Mapping[str, int | Sequence[int]]
"""The size of a named free dimension, or the shape of an input."""


@dataclass(frozen=True)
class SimplifyReport:
    output: Path | None
    """None if the answers changed, in which case nothing is written."""
    same: bool | None
    """None if that was not checked, or if the model itself answers differently each time."""
    agreement: list[Agreement]
    made_up: list[str]
    operators_before: dict[str, int]
    """The nodes of each operator, with those of subgraphs. A Constant counts as the tensor that it is."""
    operators_after: dict[str, int]
    rewrites: dict[str, int]
    """How often each fired. Folding, merging and dropping unused nodes are not listed."""
    bytes_before: int
    bytes_after: int
    seconds: float
    """Without the check."""


def simplify(
    model: models.Source,
    output: str | os.PathLike[str],
    inputs: feeds.Feeds = None,
    *,
    fix: Sizes | None = None,
    freeze: bool = False,
    check: bool = True,
    tolerance: float | None = None,
    threads: int = 0,
    progress: Progress = silent,
) -> SimplifyReport:
    """Writes the model with constants folded, equal nodes merged and idle ones dropped, at its own opset.

    `fix` fixes free dimensions, and `freeze` turns the inputs that have defaults into constants. The check
    runs both models on `inputs`, each node as it is spelt. The default tolerance follows the model's types.
    """
    path, output = models.locate(model), Path(output)
    sources = stored_files(path)
    sizes = {name: _shape(name, value) for name, value in (fix or {}).items()}
    with staging(output, [*sources, *feeds.as_inputs(inputs).files()]) as stage:
        progress("simplifying")
        started = time.perf_counter()
        before, after, rewrites = _engine.simplify(os.fsencode(path), os.fsencode(stage.model), sizes, freeze)
        seconds, size = time.perf_counter() - started, stage.size()
        same: bool | None = None
        agreements: list[Agreement] = []
        made_up: list[str] = []
        if check:
            progress("checking the answers")
            if tolerance is None:
                # One engine runs both, so quantisation excuses no difference.
                tolerance = Precision.of(read_outline(path)).node_tolerance
            same, agreements, made_up = _check(path, stage.model, inputs, tolerance, threads)
        if same is not False:
            stage.commit()
    return SimplifyReport(
        output=None if same is False else output,
        same=same,
        agreement=agreements,
        made_up=made_up,
        operators_before=before,
        operators_after=after,
        rewrites=rewrites,
        bytes_before=sum(source.stat().st_size for source in sources),
        bytes_after=size,
        seconds=seconds,
    )


def _shape(name: str, value: int | Sequence[int]) -> list[int]:
    sizes = [int(size) for size in value] if isinstance(value, Sequence) else [int(value)]
    if not all(0 <= size < 1 << 62 for size in sizes):
        raise InputError(f"'{name}' cannot be fixed at {value}")
    return sizes


def _check(
    original: Path, simplified: Path, inputs: feeds.Feeds, tolerance: float, threads: int
) -> tuple[bool | None, list[Agreement], list[str]]:
    theirs, ours = (InferenceSession(path, models.options(threads, False)) for path in (original, simplified))
    values, made_up = feeds.gather(ours, inputs)
    try:
        with feeds.blaming_made_up(values, made_up):
            expected, actual = theirs.run(None, values), ours.run(None, values)
    except Error as error:
        error.add_note("nothing was written, as the answers could not be checked. --no-check does without")
        raise
    names = [value.name for value in theirs.get_outputs()]
    agreements = agreement.measure_all(names, actual, expected)
    differing = [name for name, found in zip(names, agreements, strict=True) if not found.within(tolerance)]
    if not differing:
        return True, agreements, made_up
    again = agreement.measure_all(names, theirs.run(None, values), expected)
    random = all(not found.within(0) for found in again if found.name in differing)
    return None if random else False, agreements, made_up
