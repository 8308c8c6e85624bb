"""`lissom explain`."""

import collections
from typing import TYPE_CHECKING, Annotated

import typer

from lissom import workbench
from lissom.cli import job, terminal

if TYPE_CHECKING:
    from lissom.placement import Part
    from lissom.workbench.explanation import Explanation


def explain(
    model: job.Model,
    providers: Annotated[
        list[str],
        typer.Option(
            "--provider",
            "-p",
            metavar="NAME",
            help="Such as webgpu, or auto. Several, in order of preference.",
        ),
    ],
    inputs: job.Inputs = None,
    options: job.ProviderOptions = None,
    config: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A configuration entry of the session.")
    ] = None,
    dims: job.Dims = None,
    shapes: job.Shapes = None,
    threads: job.Threads = 0,
    seconds: Annotated[float, typer.Option(min=0, help="How long to time each side.")] = 1.0,
    top: job.Top = 12,
    as_json: job.Json = False,
) -> None:
    """Show what a provider runs of a model, what crosses to the CPU, what it declines, and the time."""
    wanted = job.with_options(providers, options)
    feeds = job.gathered(inputs, dims, shapes)
    report = workbench.explain(
        model, wanted, feeds, threads=threads, config=job.pairs(config), seconds=seconds
    )
    if as_json:
        return terminal.print_json(report)
    placed = sum(len(part.nodes) for part in report.parts)
    parts = terminal.counted(len(report.parts), "part")
    on_cpu = sum(len(group.nodes) for group in report.declined)
    if report.choice:
        terminal.say(f"auto chose {report.choice.provider}: {report.choice.reason}")
    if report.parts:
        terminal.say(
            f"{model}: {terminal.counted(placed, 'node')} in {parts} on "
            f"{', '.join(report.providers[:-1])}, and {on_cpu} on the CPU"
        )
    else:
        terminal.say(f"{model}: all of it runs on the CPU")
    job.say_made_up(report.made_up)
    _show_placement(report, top)
    _show_times(report)
    terminal.agreements(report.outputs, None)


def _operators(part: "Part") -> str:
    counts = collections.Counter(node.op_type for node in part.nodes)
    return ", ".join(f"{count} {op}" for op, count in counts.most_common(4)) + (
        ", ..." if len(counts) > 4 else ""
    )


def _show_placement(report: "Explanation", top: int) -> None:
    size, duration = terminal.size, terminal.duration
    parts = [
        (
            str(number),
            part.ep_name,
            "compiled" if part.compiled else "kernels",
            str(len(part.nodes)),
            size(part.bytes_in),
            size(part.bytes_out),
            duration(part.seconds),
            _operators(part),
        )
        for number, part in enumerate(report.parts, 1)
    ]
    if parts:
        headers = "part", "provider", "as", "nodes", "in", "out", "time", "operators"
        terminal.table(headers, terminal.abridged(parts, top), headers[3:7])

    transfers = [
        (
            each.value,
            "to the device" if each.to_device else "to the CPU",
            size(each.bytes),
            duration(each.seconds),
        )
        for each in sorted(report.transfers, key=lambda each: -each.bytes)
    ]
    if transfers:
        total = f"{terminal.counted(len(transfers), 'transfer')} in each run", ""
        figures = (
            size(sum(t.bytes for t in report.transfers)),
            duration(sum(t.seconds for t in report.transfers)),
        )
        columns = "value", "copied", "size", "time, with waiting"
        terminal.table(columns, [*terminal.abridged(transfers, top), (*total, *figures)], columns[2:])

    declined = [(group.op, str(len(group.nodes)), group.reason, group.nodes[0]) for group in report.declined]
    if declined:
        terminal.table(("on the CPU", "nodes", "why", "such as"), terminal.abridged(declined, top), ["nodes"])


def _show_times(report: "Explanation") -> None:
    rows = [
        (name, *map(terminal.duration, (timing.load, timing.first_run, timing.run)))
        for name, timing in (("as placed", report.timing), ("CPU alone", report.cpu_timing))
    ]
    headers = "time", "load", "first run", "later runs"
    terminal.table(headers, rows, headers[1:])
    if report.parts:
        ratio = report.timing.run / report.cpu_timing.run
        how = f"{ratio:.2f} times slower" if ratio > 1 else f"{1 / ratio:.2f} times faster"
        terminal.say(f"As placed, it is {how} than on the CPU alone.")
