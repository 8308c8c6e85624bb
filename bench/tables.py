"""The benchmarks' results, as tables in files.

A table is TOPIC/VARIANT.csv, where the variant is usually the instruction set. Its first lines are comments
that say where it was measured. Benchmarks save into SAVED, and `make figures` moves that to PUBLISHED.
"""

import csv
import platform
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import lissom
from bench.cache import ROOT
from lissom.workbench import files

SAVED = ROOT / "build" / "results"
PUBLISHED = ROOT / "bench" / "results"

Rows = list[list[str]]  # the first has the columns' titles


@dataclass(frozen=True)
class Table:
    variant: str
    machine: str
    software: str
    rows: Rows

    def column(self, title: str) -> dict[str, float]:
        """The number that starts each cell, by the row's first cell. Cells without one are left out."""
        header, *body = self.rows
        numbers = {row[0]: re.match(r"[\d.]+", row[header.index(title)]) for row in body}
        return {name: float(number[0]) for name, number in numbers.items() if number}


def measured_here(rows: Rows, peers: Sequence[str] = ()) -> Table:
    return Table(lissom.instruction_set(), machine(), software(peers), rows)


def machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = names[0] if names else platform.machine()
    return f"{cpu}, {lissom.instruction_set()}, {lissom.default_thread_count()} cores"


def software(peers: Sequence[str] = ()) -> str:
    """Lissom's version, and those of the peers' packages."""
    found = [f"Lissom {lissom.__version__}"]
    with suppress(OSError, subprocess.CalledProcessError):  # outside a checkout, or without git
        command = ["git", "--git-dir", str(ROOT / ".git"), "rev-parse", "--short", "HEAD"]
        commit = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True)
        found[0] += f" at commit {commit.strip()}"
    found += [f"{peer} {metadata.version(peer)}" for peer in peers]
    return ", ".join(found)


def save(topic: str, table: Table, folder: Path = SAVED) -> None:
    (folder / topic).mkdir(parents=True, exist_ok=True)
    with (
        files.replacing(folder / topic / f"{table.variant}.csv") as path,
        path.open("w", encoding="utf-8", newline="") as file,
    ):
        file.write(f"# machine: {table.machine}\n# software: {table.software}\n")
        csv.writer(file, lineterminator="\n").writerows(table.rows)


def load(topic: str, folder: Path = PUBLISHED) -> list[Table]:
    """The topic's tables: those for AVX-512 first, and the others by name."""
    paths = sorted((folder / topic).glob("*.csv"), key=lambda path: ("512" not in path.stem, path.stem))
    return [_read(path) for path in paths]


def _read(path: Path) -> Table:
    where, versions, *lines = path.read_text("utf-8").splitlines()
    return Table(
        path.stem,
        where.removeprefix("# machine: "),
        versions.removeprefix("# software: "),
        list(csv.reader(lines)),
    )


def markdown(rows: Rows) -> str:
    """Padded, so that it reads well in a terminal too. Columns of numbers are aligned to the right."""
    columns: Rows = []
    for header, *body in zip(*rows, strict=True):
        width = max(3, *map(len, [header, *body]))
        numeric = bool(columns) and any(cell[:1].isdigit() for cell in body)
        rule = ":".rjust(width, "-") if numeric else "-" * width
        columns.append(
            [cell.rjust(width) if numeric else cell.ljust(width) for cell in (header, rule, *body)]
        )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
