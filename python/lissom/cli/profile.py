"""lissom profile"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lissom import workbench
from lissom.cli import job, terminal

if TYPE_CHECKING:
    from lissom.workbench.profiling.data import Profile, Step

_COSTS = ("time", "share", "GFLOP/s", "GB/s", "of peak")
_NUMERIC = {*_COSTS, "steps", "step"}


class View(StrEnum):
    operator = "operator"
    shape = "shape"
    step = "step"


def profile(
    model: job.Model,
    inputs: job.Inputs = None,
    dims: job.Dims = None,
    shapes: job.Shapes = None,
    threads: job.Threads = 0,
    providers: job.Providers = None,
    options: job.ProviderOptions = None,
    rewrite: job.Rewrite = True,
    runs: Annotated[
        int | None,
        typer.Option(
            "--runs", "-n", min=1, help="Runs to take each step's best time from.", show_default="0.5 s"
        ),
    ] = None,
    views: Annotated[
        list[View] | None,
        typer.Option(
            "--by", help="Which tables to print. `shape` adds up equal steps.", show_default="operator, step"
        ),
    ] = None,
    only: Annotated[list[str] | None, typer.Option("--op", help="Show only this operator.")] = None,
    top: job.Top = 25,
    in_order: Annotated[bool, typer.Option("--in-order", help="List all steps as they run.")] = False,
    trace: Annotated[Path | None, typer.Option(help="Write a .json trace, for ui.perfetto.dev.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write a page with a timeline and a roofline.")] = None,
    as_json: job.Json = False,
) -> None:
    """Show where a run's time goes, and how near each step comes to this machine's limits.

    "of peak" is the time that the measured peaks of arithmetic and memory would
    allow, over the time taken.
    """
    with terminal.progress() as progress:
        given = job.gathered(inputs, dims, shapes)
        report = workbench.profile(
            model,
            given,
            threads=threads,
            providers=job.with_options(providers, options),
            rewrite=rewrite,
            runs=runs,
            trace=trace,
            html=html,
            progress=progress,
        )
    if as_json:
        return terminal.print_json(report)

    total = sum(step.seconds for step in report.steps)
    _print_summary(report, total)
    shown = [step for step in report.steps if not only or step.operator in only]
    for view in views or [View.operator, View.step]:
        if view == View.step:
            _print_steps(shown, total, top, in_order)
        elif view == View.shape:
            _print_groups(shown, ("operator", "shapes"), lambda step: (step.label, step.shapes), total, top)
        else:
            _print_groups(shown, ("operator",), lambda step: (step.label,), total, top)
    if written := [str(path) for path in (trace, html) if path]:
        terminal.say()
        terminal.say(f"wrote {' and '.join(written)}")


def _print_summary(report: "Profile", total: float) -> None:
    job.say_started(report.model, report.load_seconds, report.first_run_seconds, report.threads)
    terminal.say(
        f"best of {report.runs}: a run takes {terminal.duration(report.run_seconds)}; "
        f"its {len(report.steps)} steps add up to {terminal.duration(total)} when each is timed, "
        f"{sum(step.flops for step in report.steps) / 1e9:.3g} GFLOP"
    )
    peaks = report.peaks
    cache, memory = (peaks.bandwidths[at].bytes_per_second / 1e9 for at in (0, -1))
    integers = f", {peaks.integer_operations / 1e9:.0f} in 8 bits" * any(s.integer for s in report.steps)
    terminal.say(
        f"measured peaks: {peaks.flops / 1e9:.0f} GFLOP/s{integers}; "
        f"{cache:.0f} GB/s from the L1 cache, {memory:.0f} from memory"
    )
    if scaling := report.scaling:
        line = f"serial share: {scaling.serial_share:.1%}"
        if scaling.narrowest_step is not None:
            step = report.steps[scaling.narrowest_step]
            line += f"; fewest tasks in a long step: {step.tasks}, in step {step.index} ({step.label})"
        terminal.say(line)


def _cost(steps: Sequence["Step"], total: float) -> tuple[str, ...]:
    seconds = sum(step.seconds for step in steps)

    def per_second(amount: float, form: str) -> str:
        return format(amount / seconds, form) if amount and seconds else "-"

    return (
        terminal.duration(seconds),
        f"{seconds / total:.1%}" if total else "-",
        per_second(sum(step.flops for step in steps) / 1e9, ".1f"),
        per_second(sum(step.bytes for step in steps) / 1e9, ".1f"),
        per_second(sum(step.least_seconds for step in steps), ".0%"),
    )


def _print_groups(
    shown: Sequence["Step"],
    headers: tuple[str, ...],
    key: Callable[["Step"], tuple[str, ...]],
    total: float,
    top: int,
) -> None:
    groups = defaultdict(list)
    for step in shown:
        groups[key(step)].append(step)
    ranked = sorted(groups.items(), key=lambda group: -sum(step.seconds for step in group[1]))
    listed = ranked[: top or None]
    if rest := [step for _, steps in ranked[len(listed) :] for step in steps]:
        listed.append(((f"({len(ranked) - top} more)",), rest))
    rows = [(*_cost(steps, total), str(len(steps)), *names) for names, steps in listed]
    terminal.table((*_COSTS, "steps", *headers), rows, _NUMERIC)


def _print_steps(shown: Sequence["Step"], total: float, top: int, in_order: bool) -> None:
    ranked = shown if in_order else sorted(shown, key=lambda step: -step.seconds)
    listed = ranked if in_order else ranked[: top or None]
    rows = [
        (*_cost([step], total), str(step.index), _operator(step), step.shapes, terminal.some(step.nodes))
        for step in listed
    ]
    if rest := ranked[len(listed) :]:
        rows.append((*_cost(rest, total), "", f"({len(rest)} more)"))
    terminal.table((*_COSTS, "step", "operator", "shapes", "nodes"), rows, _NUMERIC)


def _operator(step: "Step") -> str:
    """With the shares of its kernels, if it has a few."""
    if len(step.parts) == 1 or not step.seconds:
        return step.label
    shares = "+".join(f"{100 * part / step.seconds:.0f}" for part in step.parts)
    return (
        f"{step.operator} ({shares}%)"
        if len(step.parts) <= 4
        else f"{step.operator} ({len(step.parts)} kernels)"
    )
