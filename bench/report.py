"""The tables of `python -m bench`. A ratio is a peer's figure over the first engine's, so more is better."""

from collections.abc import Callable, Mapping, Sequence
from statistics import geometric_mean

from bench.applications import Application
from bench.corpus import ALL_CASES
from bench.measure import Result
from bench.tables import Rows
from lissom.cli.terminal import printable

Results = dict[str, dict[str, Result]]  # by case, then by engine
ByThreads = Mapping[int, Results]

MEAN = "geometric mean"
TITLES = {"lissom": "Lissom", "ort": "ORT", "openvino": "OpenVINO", "llama": "llama.cpp"}


def progress(case: str, threads: int, results: dict[str, Result]) -> str:
    times = (f"{engine} {r.problem or number(r.latency * 1e3) + ' ms'}" for engine, r in results.items())
    return f"{case}, {thread_count(threads)}: {', '.join(times)}"


def latency(results: ByThreads, floors: Mapping[str, float | None]) -> Rows:
    """`floors` are in seconds, for the first thread count."""
    names, *rest = _columns(results, "ms", lambda result: result.latency * 1e3)
    cells = [number(f * 1e3) if (f := floors.get(case)) else "" for case in next(iter(results.values()))]
    return _rows([names, ["floor, ms", *cells, ""], *rest])


def first_result(results: ByThreads) -> Rows:
    return _rows(_columns(results, "ms", lambda result: result.first_result * 1e3))


def memory(results: ByThreads) -> Rows:
    return _rows(_columns(results, "MB", lambda result: max(result.peak_memory, 1) / 1e6))


def _columns(results: ByThreads, unit: str, measure: Callable[[Result], float]) -> list[list[str]]:
    """The cases; then, for each thread count, the first engine's figures and each peer's ratios."""
    cases = next(iter(results.values()))
    first, *peers = next(iter(cases.values()))
    columns = [["case", *(case + "*" * ALL_CASES[case].random_weights for case in cases), MEAN]]
    for threads, by_case in results.items():
        ours = [by_engine[first] for by_engine in by_case.values()]
        figures = [result.problem or number(measure(result)) for result in ours]
        columns.append([f"{TITLES[first]} {unit}, {thread_count(threads)}", *figures, ""])
        for peer in peers:
            theirs = [by_engine[peer] for by_engine in by_case.values()]
            columns.append([ratio_title(peer, threads), *_ratios(ours, theirs, measure)])
    return columns


def _ratios(ours: list[Result], theirs: list[Result], measure: Callable[[Result], float]) -> list[str]:
    """A cell for each case, and one for the mean of those that both engines got right."""
    cells, ratios = [], []
    for a, b in zip(ours, theirs, strict=True):
        if a.problem or b.problem:
            cells.append(b.problem)
        else:
            ratios.append(measure(b) / measure(a))
            cells.append(f"{ratios[-1]:.2f}×")
    coverage = f" ({len(ratios)} cases)" * (len(ratios) < len(cells))
    return [*cells, f"{geometric_mean(ratios):.2f}×{coverage}" if ratios else ""]


def _rows(columns: list[list[str]]) -> Rows:
    return [list(row) for row in zip(*columns, strict=True)]


def problems(results: ByThreads) -> list[str]:
    return [
        f"- {case}, {thread_count(threads)}: {engine} {result.problem}: {printable(result.detail[:200])}"
        for threads, by_case in results.items()
        for case, by_engine in by_case.items()
        for engine, result in by_engine.items()
        if result.problem
    ]


def applications(times: Sequence[tuple[Application, float, float]]) -> Rows:
    """From the seconds of Lissom and of ONNX Runtime."""
    rows = [["application", "Lissom", "ORT", "times as fast"]]
    for application, ours, theirs in times:
        figures = (number(application.figure(seconds)) for seconds in (ours, theirs))
        rows.append([application.title, *figures, f"{theirs / ours:.2f}×"])
    return rows


def ratio_title(peer: str, threads: int) -> str:
    return f"{TITLES[peer]}, {thread_count(threads)}"


def thread_count(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")
