"""Printing: styled on a terminal, plain and unabridged in a pipe. Text from a model stays text."""

from collections.abc import Collection, Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold", "lissom": "bold"}


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def say(text: str = "", style: str = "") -> None:
    Console().print(Text(printable(text), style), soft_wrap=True)


def complain(kind: str, text: str) -> None:
    lines = "\n".join(map(printable, text.split("\n")))
    Console(stderr=True).print(Text.assemble((f"{kind}: ", _STYLES[kind]), lines), soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: Collection[str] = ()) -> None:
    """Prints a table after an empty line. The columns whose headers are in `numeric` align right."""
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        if header in numeric:
            grid.add_column(header, justify="right", no_wrap=True)
        else:
            grid.add_column(header, overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    console.print()
    if console.is_terminal:
        console.print(grid)
        return
    for line in console.render_lines(grid, console.options.update_width(1 << 16), pad=False):
        print("".join(segment.text for segment in line).rstrip())
