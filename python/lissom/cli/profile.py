"""lissom profile"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import Annotated

import typer

from lissom.cli import job, terminal
from lissom.session import StepProfile

_NUMERIC = {"time", "share", "GFLOP/s", "steps", "step"}
_SECONDS = 0.5  # for the runs, unless their number is given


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
    top: Annotated[int, typer.Option(min=0, help="The most rows of a table; 0 for all.")] = 25,
    in_order: Annotated[bool, typer.Option("--in-order", help="List all steps as they run.")] = False,
) -> None:
    """Show where a run's time goes, by operator and by step."""
    started = job.start(model, inputs, dims, shapes, threads, rewrite)
    best: dict[tuple[int, str, str], StepProfile] = {}
    whole = []
    for _ in _repeat(runs):
        whole.append(started.time_run())
        steps = started.session.profile(started.feeds)
        for position, step in enumerate(steps):
            key = position, step.op, step.shapes  # a random or data-dependent model may change its steps
            if key not in best or step.seconds < best[key].seconds:
                best[key] = step
    steps = [best[position, step.op, step.shapes] for position, step in enumerate(steps)]
    total = sum(step.seconds for step in steps)
    terminal.say(
        f"best of {len(whole)}: a run takes {terminal.duration(min(whole))}; "
        f"its {len(steps)} steps add up to {terminal.duration(total)} when each is timed, "
        f"{sum(step.flops for step in steps) / 1e9:.3g} GFLOP"
    )

    shown = [(position, step) for position, step in enumerate(steps) if not only or step.op in only]
    for view in views or [View.operator, View.step]:
        if view == View.step:
            _print_steps(shown, total, top, in_order)
        elif view == View.shape:
            _print_groups(shown, ("operator", "shapes"), lambda step: (step.op, step.shapes), total, top)
        else:
            _print_groups(shown, ("operator",), lambda step: (step.op,), total, top)


def _repeat(runs: int | None) -> Iterator[int]:
    deadline = time.perf_counter() + _SECONDS
    done = 0
    while done < runs if runs else done < 3 or time.perf_counter() < deadline:
        yield done
        done += 1


def _cost(steps: Sequence[StepProfile], total: float) -> tuple[str, str, str]:
    """Their time, share and GFLOP/s."""
    seconds, flops = sum(step.seconds for step in steps), sum(step.flops for step in steps)
    speed = f"{flops / seconds / 1e9:.1f}" if flops and seconds else "-"
    return terminal.duration(seconds), f"{seconds / total:.1%}" if total else "-", speed


def _print_groups(
    shown: Sequence[tuple[int, StepProfile]],
    headers: tuple[str, ...],
    key: Callable[[StepProfile], tuple[str, ...]],
    total: float,
    top: int,
) -> None:
    groups = defaultdict(list)
    for _, step in shown:
        groups[key(step)].append(step)
    ranked = sorted(groups.items(), key=lambda group: -sum(step.seconds for step in group[1]))
    listed = ranked[: top or None]
    if rest := [step for _, steps in ranked[len(listed) :] for step in steps]:
        listed.append(((f"({len(ranked) - top} more)",), rest))
    rows = [(*_cost(steps, total), str(len(steps)), *names) for names, steps in listed]
    terminal.table(("time", "share", "GFLOP/s", "steps", *headers), rows, _NUMERIC)


def _print_steps(shown: Sequence[tuple[int, StepProfile]], total: float, top: int, in_order: bool) -> None:
    ranked = shown if in_order else sorted(shown, key=lambda entry: -entry[1].seconds)
    listed = ranked if in_order else ranked[: top or None]
    rows: list[tuple[str, ...]] = [
        (*_cost([step], total), str(position), step.op, step.shapes, _nodes(step))
        for position, step in listed
    ]
    if rest := [step for _, step in ranked[len(listed) :]]:
        rows.append((*_cost(rest, total), "", f"({len(rest)} more)"))
    terminal.table(("time", "share", "GFLOP/s", "step", "operator", "shapes", "nodes"), rows, _NUMERIC)


def _nodes(step: StepProfile) -> str:
    return f"{step.nodes[0]} and {len(step.nodes) - 1} more" if len(step.nodes) > 1 else "".join(step.nodes)
