"""`lissom slim`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lissom.cli import terminal
from lissom.workbench import feeds, files
from lissom.workbench.progress import Progress

if TYPE_CHECKING:
    from lissom.slim import Report

_SMALL_COMPONENT = 0.01  # of the library


def slim(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...", help="Models, and required_operators.config files.", show_default=False
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Where lib, include and bin go.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another platform, such as linux-aarch64 or osx-arm64.")
    ] = None,
    isa: Annotated[
        list[str] | None,
        typer.Option(metavar="SET,SET", help="Only these instruction sets, besides the portable one."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Link in seconds, for a tenth more in size.")
    ] = False,
    features: Annotated[
        list[str] | None,
        typer.Option(
            "--with",
            metavar="FEATURE",
            help="Also keep saving, custom-operators, adapters, model-editor, compile-api, "
            "sparse-tensors, or another feature that the manual lists.",
        ),
    ] = None,
    write_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a required_operators.config. Needs no -o.")
    ] = None,
    inputs: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.npz", help="Check with these, not made-up inputs.")
    ] = None,
    dims: Annotated[
        list[str] | None, typer.Option("--dim", metavar="NAME=N", help="A free dimension of made-up inputs.")
    ] = None,
    build_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to compile, in place of the user's cache.")
    ] = None,
    jobs: Annotated[
        int, typer.Option("--jobs", "-j", min=0, help="Compilers at once; 0 suits the machine.")
    ] = 0,
    json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Build a C library and a runner that hold only what some models need."""
    from lissom.slim import Plan, build
    from lissom.slim.checks import Trial

    if not output and not write_config:
        raise typer.BadParameter("give -o DIR to build, or --write-config FILE", param_hint="--output")
    trial = Trial(inputs or [], feeds.parse_dims(dims or []))
    with _progress() as progress:
        plan = Plan.of(sources, _items(features) or [], progress)
        if write_config:
            for model in plan.models:
                files.check_output(write_config, model)
            with files.replacing(write_config) as draft:
                draft.write_bytes(plan.config())
        if not output:
            return
        report = build(
            plan,
            output,
            target=target,
            isas=_items(isa),
            quick=quick,
            trial=trial,
            build_folder=build_dir,
            jobs=jobs,
            progress=progress,
        )
    if json:
        terminal.print_json(report)
    else:
        _show(report)
    if not report.library:
        terminal.complain("error", f"a check failed, so nothing was written to {output}")
        raise typer.Exit(terminal.FOUND_FAULT)


def _items(options: list[str] | None) -> list[str] | None:
    return [item for option in options for item in option.replace(",", " ").split()] if options else None


@contextmanager
def _progress() -> Iterator[Progress]:
    """A build is long enough to report in a log too: there it has a line every ten seconds."""
    last_task, last_time = "", 0.0

    def log(task: str, done: int = 0, total: int | None = None, /) -> None:
        nonlocal last_task, last_time
        if task != last_task or time.monotonic() > last_time + 10:
            print(f"{task}: {done} of {total}" if total and done else task, file=sys.stderr, flush=True)
            last_task, last_time = task, time.monotonic()

    with terminal.progress() as bar:
        yield bar if sys.stderr.isatty() else log


def _show(report: "Report") -> None:
    terminal.say(f"{len(report.operators)} operators: {', '.join(report.operators)}")
    terminal.say(f"features: {', '.join(report.features) or 'none'}")
    if report.components:
        rows = {
            name: size for name, size in report.components.items() if size >= _SMALL_COMPONENT * report.size
        }
        rows["smaller components"] = report.size - sum(rows.values())
        cells = [(name, terminal.size(size), f"{size / report.size:.0%}") for name, size in rows.items()]
        terminal.table(["component", "size", "share"], cells, numeric={"size", "share"})
    if report.checks:
        results = [(str(check.model), check.outcome, check.detail) for check in report.checks]
        terminal.table(["model", "beside the full build", ""], results)
    if report.library:
        terminal.say()
        unrun = "" if report.checks else "; no model was run on it"
        terminal.say(f"{report.library}: {terminal.size(report.size)}{unrun}", "bold")
