"""lissom diff"""

from typing import TYPE_CHECKING, Annotated

import typer

from lissom import workbench
from lissom.cli import job, terminal

if TYPE_CHECKING:
    from lissom.workbench.divergence import Difference, Divergence, NotANumber


def diff(
    model: job.Model,
    inputs: job.Inputs = None,
    against: Annotated[
        str,
        typer.Option(
            metavar="REFERENCE",
            help="no-rewrite, onnxruntime, a provider, or a model such as the float original.",
        ),
    ] = "no-rewrite",
    dims: job.Dims = None,
    shapes: job.Shapes = None,
    threads: job.Threads = 0,
    providers: job.Providers = None,
    options: job.ProviderOptions = None,
    rewrite: Annotated[
        bool | None, typer.Option(help="Fold, merge and fuse nodes.", show_default="unless against a model")
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, help="The relative error to allow.", show_default="by the model's precision"),
    ] = None,
    top: job.Top = 10,
    as_json: job.Json = False,
) -> None:
    """Find the first node that differs from a reference, the one that hurts most, and the first NaN.

    A node's own error is what it adds when it has the reference's inputs. The
    status is 3 if a value differs or an output holds a NaN. `lissom run
    --fetch` shows any value.
    """
    with terminal.progress() as progress:
        given = job.gathered(inputs, dims, shapes)
        report = workbench.diff(
            model,
            given,
            against=against,
            rewrite=rewrite,
            threads=threads,
            providers=job.with_options(providers, options),
            tolerance=tolerance,
            progress=progress,
        )
    if as_json:
        terminal.print_json(report)
    else:
        compared = terminal.counted(len(report.values), "value")
        terminal.say(f"{report.model} against {report.against}: {compared} compared")
        job.say_made_up(report.made_up)
        terminal.agreements(report.outputs, report.tolerance)
        _print_ranking(report, top)
        terminal.say()
        for line in _findings(report):
            terminal.say(line, "bold")
    raise typer.Exit(0 if report.ok else terminal.FOUND_FAULT)


def _print_ranking(report: "Divergence", top: int) -> None:
    from lissom.workbench.divergence import ranked

    notable = ranked(report.values)
    rows = [
        (
            value.node + f" (trip {value.trip})" * bool(value.trip),
            value.operator,
            terminal.error_size(value.own),
            terminal.error_size(value.total) if value.total else "-",
            "-" if value.effect is None else f"{value.effect:.1e}",
        )
        for value in notable
    ]
    headers = ("node", "operator", "own error", "total error", "effect on outputs")
    columns = 4 + any(value.effect is not None for value in notable)
    if rows:
        terminal.table(
            headers[:columns], terminal.abridged([row[:columns] for row in rows], top), headers[2:]
        )


def _place(found: "Difference") -> str:
    others = f", which stands for {terminal.some(found.nodes)}" * (len(found.nodes) > 1)
    return f"{found.node} ({found.operator}{others})" + f" in trip {found.trip}" * bool(found.trip)


def _findings(report: "Divergence") -> list[str]:
    lines = []
    if first := report.first:
        lines.append(
            f"First to diverge: {_place(first)}, by {terminal.error_size(first.own)} in '{first.value}'."
        )
        if len(first.nodes) > 1:
            lines.append("No single one of those nodes diverges when they run apart.")
    if not first and not all(output.within(report.tolerance) for output in report.outputs):
        lines.append("The outputs differ, but no node diverges by itself.")
        if report.first_drift:
            lines.append(
                f"Small errors have grown past {report.tolerance:g} at {_place(report.first_drift)}."
            )
    if not lines:
        largest = max((value.own.relative_error for value in report.values), default=0)
        lines.append(f"Nothing diverges: the largest error that a node adds is {largest:.1e}.")
    if (worst := report.worst) and worst.effect is not None:
        lines.append(f"Hurts most: {_place(worst)}, which alone moves the outputs by {worst.effect:.1e}.")
    return [*lines, *([_describe_nan(report.first_nan)] if report.first_nan else [])]


def _describe_nan(nan: "NotANumber") -> str:
    source = f"{nan.node} ({nan.operator})" if nan.node else "the input"
    fate = "" if nan.reaches_output else " No output holds one."
    return f"First NaN: {source}, in {nan.count} of the {nan.size} elements of '{nan.value}'.{fate}"
