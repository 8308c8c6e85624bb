"""Publishes the saved results, and writes them into the manual: python -m bench.figures

In a page, the text between `<!-- figures: TOPIC -->` and `<!-- end -->` is generated.
"""

import re
import textwrap
from pathlib import Path

from bench import plot, report, tables
from bench.cache import ROOT
from bench.tables import Table
from lissom.workbench import files

PAGES = ROOT / "README.md", ROOT / "docs" / "performance.md"
PICTURE = ROOT / "docs" / "speed.svg"
BLOCK = re.compile(r"(<!-- figures: (?P<topic>[\w-]+)(?P<folded> folded)? -->\n).*?(<!-- end -->)", re.DOTALL)


def updated(page: str, folder: Path = tables.PUBLISHED) -> str:
    """The page's text, with its blocks generated from the tables in the folder."""

    def block(match: re.Match[str]) -> str:
        if match["topic"] == "headline":
            return f"{match[1]}{_headline(folder)}\n{match[4]}"
        shown = [_shown(table, bool(match["folded"])) for table in _tables(match["topic"], folder)]
        return "\n\n".join([match[1].rstrip(), *shown, match[4]])

    return BLOCK.sub(block, page)


def _tables(topic: str, folder: Path) -> list[Table]:
    if not (found := tables.load(topic, folder)):
        raise FileNotFoundError(f"a page shows the topic '{topic}', but {folder / topic} has no table")
    return found


def _shown(table: Table, folded: bool) -> str:
    caption = f"{table.machine}. {table.software}."
    body = tables.markdown([[cell.replace("*", r"\*") for cell in row] for row in table.rows])
    if folded:
        return f"<details><summary>{caption}</summary>\n\n{body}\n\n</details>"
    return f"*{caption}*\n\n{body}"


def _headline(folder: Path) -> str:
    def ratios(table: Table, threads: int = 1) -> dict[str, float]:
        return table.column(report.ratio_title("ort", threads))

    def mean(table: Table, threads: int = 1) -> str:
        return f"{ratios(table, threads)[report.MEAN]:.1f}"

    def cpu(table: Table) -> str:
        return f"{table.machine.partition(',')[0]} with `{table.variant}`"

    latencies = _tables("latency", folder)
    start, memory = _tables("first-result", folder)[0], _tables("memory", folder)[0]
    claims = []
    for table in latencies:
        cases = [ratio for n in (1, 2) for case, ratio in ratios(table, n).items() if case != report.MEAN]
        speed = f"Lissom is {mean(table)} times as fast on one thread, and {mean(table, 2)} times on two."
        lowest = f" The lowest ratio for a model is {min(cases):.2f}." if cases else ""
        claims.append(f"On {cpu(table)}, {speed}{lowest}")
    claims.append(f"On {cpu(start)}, Lissom gives its first result {mean(start)} times sooner.")
    claims.append(f"On {cpu(memory)}, ONNX Runtime needs {mean(memory)} times as much memory.")
    bullets = [textwrap.fill(claim, 118, initial_indent="- ", subsequent_indent="  ") for claim in claims]
    count = len(ratios(latencies[0])) - 1
    return "\n".join(
        [f"Compared with ONNX Runtime, as geometric means over {count} real models:", "", *bullets]
    )


def main() -> None:
    for saved in sorted(tables.SAVED.glob("*/*.csv")):
        target = tables.PUBLISHED / saved.relative_to(tables.SAVED)
        target.parent.mkdir(exist_ok=True)
        with files.replacing(target) as path:
            path.write_bytes(saved.read_bytes())
        saved.unlink()
        print(f"published {target.relative_to(ROOT)}")
    for page in PAGES:
        with files.replacing(page) as path:
            path.write_text(updated(page.read_text("utf-8")), "utf-8")
    plot.draw(tables.load("latency")[0], PICTURE)


if __name__ == "__main__":
    main()
