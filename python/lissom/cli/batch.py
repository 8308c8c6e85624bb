"""lissom batch"""

import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lissom import workbench
from lissom.cli import job, terminal

if TYPE_CHECKING:
    from lissom.workbench.batching.job import BatchReport

_SHOWN_FAILURES = 10


class Pool(StrEnum):
    mean = "mean"
    first = "first"


def batch(
    model: job.Model,
    data: Annotated[
        list[str],
        typer.Argument(
            help="Parquet files or folders, and .npy files as FILE or COLUMN=FILE.", show_default=False
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .parquet file to write.")],
    id_column: Annotated[
        str | None,
        typer.Option(
            "--id", metavar="COLUMN", help="What rows are known by; by default id, or their number."
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="INPUT=COLUMN", help="Feed an input from a column of another name."),
    ] = None,
    constants: Annotated[
        list[str] | None,
        typer.Option("--constant", metavar="INPUT=JSON", help="An input that is the same in every run."),
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option("--only", metavar="OUTPUT", help="Keep only these outputs.")
    ] = None,
    keep_inputs: Annotated[
        bool, typer.Option("--keep-inputs", help="Also copy the columns that feed the model.")
    ] = False,
    prefix: Annotated[str, typer.Option(help="Goes before the names of the new columns.")] = "",
    pool: Annotated[Pool | None, typer.Option(help="Reduce a text's token vectors to one.")] = None,
    mask: Annotated[
        str | None,
        typer.Option(
            metavar="[not:]NAME", help="The input or column that tells tokens from padding, or none."
        ),
    ] = None,
    batch_size: Annotated[int, typer.Option("--batch-size", "-b", min=1, help="The most rows a run.")] = 32,
    stack: Annotated[
        bool, typer.Option(help="Stack rows along the first axis, or make each the whole input of a run.")
    ] = True,
    threads: Annotated[
        int, typer.Option("--threads", "-t", min=0, max=4096, help="0 uses every core, or one an actor.")
    ] = 0,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run on this Ray cluster. 'local' starts one on this machine."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="The number of Ray's actors; by default as many as fit.")
    ] = None,
    as_json: job.Json = False,
) -> None:
    """Run a model over Parquet or .npy data, here or on Ray.

    The result has the same rows in the same order, with a column for each output and one for errors.
    The status is 3 if some rows failed; all the others are written.
    """
    with terminal.progress() as progress:
        report = workbench.batch(
            model,
            data,
            output,
            id_column=id_column,
            columns=_pairs(columns or []),
            constants={name: _parsed(text) for name, text in _pairs(constants or []).items()},
            outputs=outputs or (),
            keep_inputs=keep_inputs,
            prefix=prefix,
            pool=pool.value if pool else None,
            mask=mask,
            batch_size=batch_size,
            stack=stack,
            threads=threads,
            ray=ray or False,
            workers=workers,
            progress=progress,
        )
    terminal.print_json(report) if as_json else _show(report)
    if report.failed:
        raise typer.Exit(terminal.FOUND_FAULT)


def _pairs(texts: Sequence[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise workbench.InputError(f"'{text}' is not an input's name, '=' and a value")
    return dict(text.split("=", 1) for text in texts)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise workbench.InputError(f"'{text}' is not JSON") from None


def _show(report: "BatchReport") -> None:
    rate = terminal.quantity(report.rows / report.seconds)
    terminal.say(
        f"{report.output}: {report.rows:,} rows in {terminal.duration(report.seconds)}, {rate} a second"
    )
    terminal.table(("column", "type"), report.columns.items())
    if not report.failed:
        return
    shown = report.failures[:_SHOWN_FAILURES]
    terminal.table((terminal.printable(report.id_column), "error"), [(str(f.id), f.error) for f in shown])
    terminal.say()
    terminal.say(f"{report.failed:,} of the rows failed; the column '{report.error_column}' says why", "bold")
