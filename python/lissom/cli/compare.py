"""lissom compare"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from lissom import workbench
from lissom.cli import job, terminal

if TYPE_CHECKING:
    from lissom.workbench.comparison import Comparison, Figures

_NOISE = 1.05  # a smaller ratio is called a tie


def compare(
    model: job.Model,
    inputs: job.Inputs = None,
    dims: job.Dims = None,
    shapes: job.Shapes = None,
    threads: job.Threads = 0,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long to time each engine.")] = 1.0,
    starts: Annotated[int, typer.Option(min=1, help="Processes to take the best first result from.")] = 3,
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, help="The relative error to allow.", show_default="by the model's precision"),
    ] = None,
    as_json: job.Json = False,
) -> None:
    """Run a model on Lissom and on the installed ONNX Runtime: answers, latency, start-up and memory.

    The status is 3 if the answers differ, or if only ONNX Runtime can run the
    model.
    """
    with terminal.progress() as progress:
        given = job.gathered(inputs, dims, shapes)
        report = workbench.compare(
            model,
            given,
            threads=threads,
            seconds=seconds,
            starts=starts,
            tolerance=tolerance,
            progress=progress,
        )
    if as_json:
        terminal.print_json(report)
    else:
        terminal.say(f"{report.model} on {terminal.counted(report.threads, 'thread')}")
        job.say_made_up(report.made_up)
        if report.lissom:
            _print_figures(report.lissom, report.onnxruntime)
            terminal.agreements(report.outputs, None if report.random else report.tolerance)
        terminal.say()
        terminal.say(_verdict(report), "bold")
    raise typer.Exit(0 if report.ok else terminal.FOUND_FAULT)


def _ratio(ours: float, theirs: float, better: str, worse: str) -> str:
    if not ours or not theirs or 1 / _NOISE < theirs / ours < _NOISE:
        return "about the same"
    return f"{theirs / ours:.2f} times {better}" if ours < theirs else f"{ours / theirs:.2f} times {worse}"


def _print_figures(ours: "Figures", theirs: "Figures") -> None:
    def row(title: str, field: str, form: Callable[[float], str], *words: str) -> tuple[str, ...]:
        a, b = getattr(ours, field), getattr(theirs, field)
        return title, form(a), form(b), _ratio(a, b, *words)

    headers = "", f"Lissom {ours.version}", f"ONNX Runtime {theirs.version}", "Lissom is"
    rows = [
        row("latency, median", "median_seconds", terminal.duration, "as fast", "as slow"),
        row("latency, 90%", "slow_seconds", terminal.duration, "as fast", "as slow"),
        row("first result", "first_result_seconds", terminal.duration, "as fast", "as slow"),
        row("peak memory", "memory_bytes", terminal.size, "smaller", "larger"),
    ]
    terminal.table(headers, rows, headers[1:3])


def _verdict(report: "Comparison") -> str:
    if not report.lissom:
        return f"Lissom cannot run this model: {report.error}"
    speed = _ratio(report.lissom.median_seconds, report.onnxruntime.median_seconds, "as fast", "as slow")
    look = "`lissom diff --against onnxruntime` compares each node."
    if report.random and report.ok:
        return f"Lissom is {speed}. The model is random, so not all its answers were judged: {look}"
    limit = f"{report.tolerance:g}" + f" for this {report.precision} model" * (report.precision != "float32")
    if not report.ok:
        return f"The answers differ by more than {limit}. {look}"
    return f"The answers agree within {limit}, and Lissom is {speed}."
