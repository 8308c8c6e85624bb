"""lissom simplify, and lissom quantize"""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lissom import workbench
from lissom.cli import job, terminal
from lissom.workbench import agreement, feeds

if TYPE_CHECKING:
    from lissom.workbench.quantization.job import QuantizeReport
    from lissom.workbench.simplification import SimplifyReport

_SHOWN_OUTPUTS = 8

Output = Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")]
Freeze = Annotated[bool, typer.Option("--freeze", help="Make constants of the inputs that have defaults.")]
Check = Annotated[bool, typer.Option(help="Run both models on the inputs, and compare their answers.")]


class Method(StrEnum):
    dynamic = "dynamic"
    static = "static"
    int4 = "int4"
    float16 = "float16"


def simplify(
    model: job.Model,
    output: Output,
    inputs: job.Inputs = None,
    fix: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=N[,N]", help="Fix a free dimension, or the whole shape of an input."),
    ] = None,
    freeze: Freeze = False,
    check: Check = True,
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="The relative error that still counts as the same answer.",
            show_default="by the model's precision",
        ),
    ] = None,
    dims: job.Dims = None,
    shapes: job.Shapes = None,
    threads: job.Threads = 0,
    as_json: job.Json = False,
) -> None:
    """Write the same model in fewer nodes, as standard ONNX.

    If the answers change, nothing is written and the status is 3.
    """
    with terminal.progress() as progress:
        report = workbench.simplify(
            model,
            output,
            job.gathered(inputs, dims, shapes),
            fix=feeds.parse_sizes(fix or []),
            freeze=freeze,
            check=check,
            tolerance=tolerance,
            threads=threads,
            progress=progress,
        )
    terminal.print_json(report) if as_json else _show_simplified(report)
    if report.same is False:
        raise typer.Exit(terminal.FOUND_FAULT)


def quantize(
    model: job.Model,
    output: Output,
    inputs: job.Inputs = None,
    method: Annotated[
        Method | None, typer.Option("--method", "-m", help="By default static if calibrated, else dynamic.")
    ] = None,
    calibration: Annotated[
        list[Path] | None,
        typer.Option("--calibration", "-c", help="Typical inputs: .parquet, .npz or .npy, or a folder."),
    ] = None,
    samples: Annotated[int | None, typer.Option(min=1, help="Calibrate on at most so many rows.")] = None,
    clip: Annotated[bool, typer.Option(help="Let calibrated ranges leave out rare extremes.")] = True,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODE", help="Leave in float32: a node's name, a pattern with *, or an operator."
        ),
    ] = None,
    block_size: Annotated[int, typer.Option(help="The 4-bit weights that share a scale.")] = 32,
    reduce_range: Annotated[
        bool, typer.Option("--reduce-range", help="7-bit weights, for ONNX Runtime on x86 without VNNI.")
    ] = False,
    freeze: Freeze = False,
    check: Check = True,
    max_error: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="The largest relative error to accept: by default 0.25; int4 0.35, float16 0.05.",
        ),
    ] = None,
    dims: job.Dims = None,
    shapes: job.Shapes = None,
    threads: job.Threads = 0,
    as_json: job.Json = False,
) -> None:
    """Make a model smaller and faster, and report what that costs in accuracy.

    dynamic: 8 bits, for transformers. static: 8 bits with calibration data, for convolutional networks.
    int4: 4-bit weights, for language models. float16: half the size.

    If the error is too large, nothing is written and the status is 3.
    """
    with terminal.progress() as progress:
        report = workbench.quantize(
            model,
            output,
            job.gathered(inputs, dims, shapes),
            method=method.value if method else None,
            calibration=calibration or None,
            samples=samples,
            clip=clip,
            keep=keep or (),
            block_size=block_size,
            reduce_range=reduce_range,
            freeze=freeze,
            check=check,
            max_error=max_error,
            threads=threads,
            progress=progress,
        )
    terminal.print_json(report) if as_json else _show_quantized(report)
    if not report.acceptable:
        raise typer.Exit(terminal.FOUND_FAULT)


def _show_simplified(report: "SimplifyReport") -> None:
    before, after = report.operators_before, report.operators_after
    terminal.say(
        f"{sum(before.values()):,} nodes became {sum(after.values()):,}, "
        f"and {terminal.size(report.bytes_before)} became {terminal.size(report.bytes_after)}, "
        f"in {terminal.duration(report.seconds)}"
    )
    counts = [(op, before.get(op, 0), after.get(op, 0)) for op in before | after]
    rows = [(op, str(a), str(b)) for op, a, b in sorted(counts, key=lambda row: row[2] - row[1]) if a != b]
    if rows:
        terminal.table(("operator", "before", "after"), rows, ("before", "after"))
    if report.same is False:
        _show_errors(report.agreement)
    terminal.say()
    worst, inputs = agreement.worst(report.agreement), "made-up" if report.made_up else "the given"
    if report.same is False:
        terminal.say(f"the answers changed on {inputs} inputs, so nothing was written", "bold red")
        return
    if report.same and worst:
        terminal.say(
            f"the answers are the same on {inputs} inputs (relative error {worst.relative_error:.1g})"
        )
    else:
        terminal.say("the answers were not checked" + ": they are random" * bool(worst))
    terminal.say(f"saved to {report.output}")


def _show_quantized(report: "QuantizeReport") -> None:
    calibrated = f", calibrated on {report.samples:,} samples" if report.samples else ""
    terminal.say(f"{report.method}{calibrated}: {_listed(report.quantized)}")
    if report.left:
        terminal.say(f"left in float32: {_listed(report.left)}")
    sizes = report.bytes_before, report.bytes_after
    rows = [("size", *map(terminal.size, sizes), f"{sizes[0] / sizes[1]:.2f}x")]
    if (before := report.seconds_before) and (after := report.seconds_after):
        rows.append(("time", terminal.duration(before), terminal.duration(after), f"{before / after:.2f}x"))
    terminal.table(("", "before", "after", "gain"), rows, ("before", "after", "gain"))
    if report.agreement:
        _show_errors(report.agreement)
    terminal.say()
    if report.on_calibration_data:
        terminal.say("measured on the first calibration sample; other inputs tell more")
    elif report.made_up:
        terminal.say("measured on made-up inputs; real ones tell more")
    if report.acceptable:
        terminal.say(f"saved to {report.output}")
        return
    if any("NaN" in found.mismatch for found in report.agreement):
        cause, remedy = "an output has gained a NaN or an infinity", "--keep"
    elif report.error == math.inf:
        cause, remedy = "an output has another shape, and its error is unknown", "--keep or --max-error inf"
    else:
        cause = f"the error is too large, at {report.error:.2g} against {report.max_error:g}"
        remedy = "--keep, another method or --max-error"
    terminal.say(f"{cause}, so nothing was written; try {remedy}", "bold red")


def _show_errors(agreements: Sequence[agreement.Agreement]) -> None:
    headers = ("output", "relative error", "largest error", "cosine")
    worst_first = sorted(agreements, key=lambda found: -found.relative_error)
    rows = [
        (a.name, a.mismatch or f"{a.relative_error:.2g}", f"{a.max_error:.2g}", f"{a.cosine:.5f}")
        for a in worst_first[:_SHOWN_OUTPUTS]
    ]
    more = len(agreements) - len(rows)
    terminal.table(headers, [*rows, (f"{more} better ones", "", "", "")] if more else rows, headers[1:])


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {op}" for op, count in counts.items())
