"""Printing: styled on a terminal, plain and unabridged in a pipe. Text from a model stays text."""

import dataclasses
import json
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lissom.workbench.agreement import Agreement
from lissom.workbench.progress import Progress, silent

# Exit codes. 2 is for a command line that cannot be parsed.
FAILED = 1  # the work could not be done
FOUND_FAULT = 3  # it was done, and the report shows a fault: answers differ, say

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold", "lissom": "bold"}


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def size(count: float) -> str:
    """Of bytes, in powers of 1000."""
    return quantity(count, "B")


def quantity(count: float, unit: str = "") -> str:
    """Three digits and a prefix: 22.7 M, 1.36 GFLOP."""
    prefixes = ["", "k", "M", "G", "T", "P"]
    while abs(count) >= 999.5 and len(prefixes) > 1:
        count /= 1000
        del prefixes[0]
    return f"{count:.3g} {prefixes[0]}{unit}".rstrip()


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def some(names: Sequence[str]) -> str:
    return f"{names[0]} and {len(names) - 1} more" if len(names) > 1 else "".join(names)


def error_size(found: Agreement) -> str:
    return found.mismatch or (f"{found.unequal} unequal" if found.unequal else f"{found.relative_error:.1e}")


def abridged(rows: Sequence[Sequence[str]], most: int) -> list[Sequence[str]]:
    """The first rows of a table, or all for 0, and one that counts the rest."""
    return [*rows[:most], (f"({len(rows) - most} more)",)] if 0 < most < len(rows) - 1 else list(rows)


def say(text: str = "", style: str = "") -> None:
    Console().print(Text(printable(text), style), soft_wrap=True)


def complain(kind: str, text: str) -> None:
    lines = "\n".join(map(printable, text.split("\n")))
    Console(stderr=True).print(Text.assemble((f"{kind}: ", _STYLES[kind]), lines), soft_wrap=True)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: Collection[str] = (), spaced: bool = True
) -> None:
    """Prints a table, after an empty line if `spaced`. The columns named in `numeric` align right."""
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        if header in numeric:
            grid.add_column(Text(printable(header)), justify="right", no_wrap=True)
        else:
            grid.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if spaced:
        console.print()
    if console.is_terminal:
        console.print(grid)
        return
    for line in console.render_lines(grid, console.options.update_width(1 << 16), pad=False):
        print("".join(segment.text for segment in line).rstrip())


def agreements(outputs: Sequence[Agreement], tolerance: float | None) -> None:
    """Prints a table of the outputs that agree least."""
    ranked = sorted(outputs, key=lambda found: (found.within(math.inf), -found.relative_error))
    rows = [
        (
            found.name,
            error_size(found),
            f"{found.max_error:.1e}",
            f"{found.cosine:.6f}",
            "" if tolerance is None else "agrees" if found.within(tolerance) else "DIFFERS",
        )
        for found in ranked
    ]
    headers = "output", "relative error", "largest error", "cosine", ""
    table(headers, abridged(rows, 5), headers[1:4])


def print_json(report: Any) -> None:
    """Prints a dataclass in ASCII. Under --json nothing else goes to standard output."""
    print(json.dumps(_plain(report), indent=2))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None  # JSON has no such numbers
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@contextmanager
def progress() -> Iterator[Progress]:
    """Shows a tool's progress on standard error, if that is a terminal, and clears it afterwards."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield silent
        return
    from rich import progress as bars

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn()
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4) as display:

        def show(task: str, done: int = 0, total: int | None = None, /) -> None:
            if not display.tasks or display.tasks[0].description != printable(task):
                for old in display.task_ids:
                    display.remove_task(old)
                display.add_task(printable(task), total=total)
            display.update(display.task_ids[0], completed=done, total=total)

        yield show
