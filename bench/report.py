"""The results as Markdown tables, which read well in a terminal too."""

import platform
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

import lissom
from bench.applications import Application
from bench.corpus import ALL_CASES
from bench.measure import Result
from lissom.cli.terminal import printable

Results = dict[str, dict[str, Result]]  # by case, then by engine

_MEASURES: dict[str, Callable[[Result], float]] = {
    "latency, ms": lambda result: result.latency * 1e3,
    "first result, ms": lambda result: result.first_result * 1e3,
    "peak memory, MB": lambda result: max(result.peak_memory, 1) / 1e6,
}


def machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = names[0] if names else platform.machine()
    return f"{cpu}, {lissom.default_thread_count()} cores, {lissom.instruction_set()}"


def progress(case: str, threads: int, results: dict[str, Result]) -> str:
    times = (f"{engine} {r.problem or _number(r.latency * 1e3) + ' ms'}" for engine, r in results.items())
    return f"{case}, {thread_count(threads)}: {', '.join(times)}"


def tables(results: Results, engines: Sequence[str], threads: int, floors: Mapping[str, float | None]) -> str:
    """A table for each measure. A ratio is a peer's figure over the first engine's, so more is better."""
    ours, *peers = engines
    parts = [f"## {thread_count(threads)}"]
    for title, measure in _MEASURES.items():
        rows = [[title, *engines, *(f"{peer} / {ours}" for peer in peers)]]
        ratios: dict[str, list[float]] = {peer: [] for peer in peers}
        for case, by_engine in results.items():
            row = [label(case)]
            row += [by_engine[engine].problem or _number(measure(by_engine[engine])) for engine in engines]
            for peer in peers:
                if by_engine[ours].problem or by_engine[peer].problem:
                    row.append("")
                else:
                    ratios[peer].append(measure(by_engine[peer]) / measure(by_engine[ours]))
                    row.append(f"{ratios[peer][-1]:.2f}")
            rows.append(row)
        if peers:
            means = [f"{geometric_mean(r):.2f} ({len(r)} cases)" if r else "" for r in ratios.values()]
            rows.append(["geometric mean", *[""] * len(engines), *means])
        if title.startswith("latency"):
            cells = ["floor", *(_number(f * 1e3) if (f := floors.get(case)) else "" for case in results), ""]
            rows = [[row[0], cell, *row[1:]] for row, cell in zip(rows, cells, strict=False)]
        parts.append(markdown(rows))
    notes = ["- *: random weights"] if any(ALL_CASES[case].random_weights for case in results) else []
    notes += [
        f"- {case}: {engine} {result.problem}: {printable(result.detail[:200])}"
        for case, by_engine in results.items()
        for engine, result in by_engine.items()
        if result.problem
    ]
    return "\n\n".join([*parts, "\n".join(notes)]).rstrip()


def applications(times: Sequence[tuple[Application, float, float]]) -> str:
    """From the seconds of Lissom and of ONNX Runtime."""
    rows = [["application, 1 thread", "lissom", "ort", "times as fast"]]
    for application, ours, theirs in times:
        figures = (_number(application.figure(seconds)) for seconds in (ours, theirs))
        rows.append([application.title, *figures, f"{theirs / ours:.2f}"])
    return f"## Applications\n\n{markdown(rows)}"


def speed_ratios(results: Results, ours: str, peer: str) -> dict[str, float]:
    pairs = {case: (by_engine[ours], by_engine[peer]) for case, by_engine in results.items()}
    return {case: b.latency / a.latency for case, (a, b) in pairs.items() if not a.problem and not b.problem}


def label(case: str) -> str:
    return case + "*" * ALL_CASES[case].random_weights


def thread_count(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def markdown(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    header, *body = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in rows)
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *body))
