"""The tables. Figures are the first engine's, and a ratio above 1 means that it is ahead."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from bench.language.measure import Result
from bench.measure import best_third
from bench.report import TITLES, number, thread_count
from bench.tables import Rows
from lissom.cli.terminal import printable

Results = dict[tuple[str, int], dict[str, Result]]  # by model and thread count, then by engine


def progress(model: str, threads: int, engine: str, result: Result) -> str:
    start = f"{model}, {thread_count(threads)}, {engine}"
    if result.problem:
        return f"{start} {result.problem}: {printable(result.detail[:300])}"
    rates = [f"prompt {number(1 / _prompt(result))}/s"] if result.prompts else []
    rates += [f"at {context} {number(1 / _step(result, context))}/s" for context in result.steps]
    checked = "" if result.distance is None else f", logits within {result.distance:.1%}"
    return f"{start}: {', '.join([*rates, number(_megabytes(result))])} MB{checked}"


def prefill(results: Results, engines: Sequence[str]) -> Rows:
    rows = [["model", "threads", *_titles(engines, "tokens/s")]]
    for (model, threads), by_engine in results.items():
        rows.append([f"{model}*", str(threads), *_cells(by_engine, engines, _prompt, rate=True)])
    return rows


def decoding(results: Results, engines: Sequence[str], sizes: Mapping[str, Mapping[int, float]]) -> Rows:
    """`sizes` has the bytes that a token needs, by model and context."""
    ours = "MB a token", "memory, GB/s", "share of it"
    rows = [["model", "threads", "context", *_titles(engines, "tokens/s"), *ours]]
    for (model, threads), by_engine in results.items():
        for context, size in sizes[model].items():
            step, first = partial(_step, context=context), by_engine.get(engines[0])
            reading = ["", ""]
            if first and not first.problem:
                bandwidth = _bandwidth(results, threads)
                reading = [number(bandwidth / 1e9), f"{size / step(first) / bandwidth:.0%}"]
            cells = _cells(by_engine, engines, step, rate=True)
            rows.append([f"{model}*", str(threads), str(context), *cells, number(size / 1e6), *reading])
    return rows


def memory(results: Results, engines: Sequence[str]) -> Rows:
    rows = [["model", "threads", *_titles(engines, "MB")]]
    for (model, threads), by_engine in results.items():
        rows.append([f"{model}*", str(threads), *_cells(by_engine, engines, _megabytes, rate=False)])
    return rows


def _bandwidth(results: Results, threads: int) -> float:
    """The best of the whole run, since a disturbed measurement would flatter the engines."""
    return max(r.bandwidth for (_, count), each in results.items() if count == threads for r in each.values())


def _prompt(result: Result) -> float:
    return best_third(result.prompts)


def _step(result: Result, context: int) -> float:
    return best_third(result.steps[context])


def _megabytes(result: Result) -> float:
    return result.peak_memory / 1e6


def _titles(engines: Sequence[str], unit: str) -> list[str]:
    return [f"{TITLES[engines[0]]} {unit}", *(TITLES[peer] for peer in engines[1:])]


def _cells(
    results: Mapping[str, Result], engines: Sequence[str], cost: Callable[[Result], float], rate: bool
) -> list[str]:
    """The first engine's cost, or its inverse for a rate; then each peer's cost over it."""
    costs = {engine: cost(result) for engine, result in results.items() if not result.problem}
    cells = {engine: result.problem for engine, result in results.items()}
    if ours := costs.get(engines[0]):
        cells |= {peer: f"{theirs / ours:.2f}×" for peer, theirs in costs.items()}
        cells[engines[0]] = number(1 / ours if rate else ours)
    return [cells.get(engine, "") for engine in engines]
