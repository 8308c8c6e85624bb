"""The command line. Each command is a thin module over the package or its workbench."""

import sys
import warnings
from typing import Annotated

import typer

import lissom
from lissom.cli import terminal
from lissom.cli.batch import batch
from lissom.cli.compare import compare
from lissom.cli.devices import devices
from lissom.cli.diff import diff
from lissom.cli.execute import execute, lib
from lissom.cli.explain import explain
from lissom.cli.inspect import inspect
from lissom.cli.profile import profile
from lissom.cli.run import run
from lissom.cli.shim import shim
from lissom.cli.slim import slim
from lissom.cli.transform import quantize, simplify
from lissom.targets import TargetError
from lissom.workbench import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(run)
app.command()(inspect)
app.command()(profile)
app.command()(compare)
app.command()(diff)
app.command()(devices)
app.command()(explain)
app.command()(simplify)
app.command()(quantize)
app.command()(batch)
app.command("exec", context_settings={"allow_interspersed_args": False})(execute)
app.command()(lib)
app.command()(shim)
app.command()(slim)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(f"lissom {lissom.__version__} ({lissom.instruction_set()})")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and instruction set.")
    ] = False,
) -> None:
    """Run and profile ONNX models, or run other programs with Lissom in ONNX Runtime's place."""


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: terminal.complain("warning", str(message))
    try:
        # On Windows the parser expands wildcards and variables, which another program's arguments must keep.
        app(prog_name="lissom", windows_expand_args=sys.argv[1:2] != ["exec"])
    except (lissom.Error, InputError, TargetError, OSError, MemoryError) as error:
        terminal.complain("error", error.reason if isinstance(error, lissom.Error) else str(error))
        for note in getattr(error, "__notes__", ()):
            terminal.complain("note", note)
        sys.exit(terminal.FAILED)
