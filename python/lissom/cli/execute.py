"""`lissom exec` and `lissom lib`."""

import collections
import ctypes
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from lissom.cli import terminal
from lissom.dropin import environment, files

_CAN_EXEC = os.name != "nt"  # where exec starts a process and does not wait for it


def lib() -> None:
    """Print the path of the library that has ONNX Runtime's C API."""
    print(files.c_library())


def execute(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="A program and its arguments.")],
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Afterwards, list the models that Lissom loaded.")
    ] = False,
) -> None:
    """Run any program, and its children, with Lissom in ONNX Runtime's place."""
    variables = environment.variables()
    if not files.auditor() and not re.fullmatch(r"(?i)py(thon)?[\d.]*w?(\.exe)?", Path(command[0]).name):
        terminal.complain("note", "without glibc, only Python's `import onnxruntime` gets Lissom")
    for number in _signals("SIGPIPE", "SIGXFSZ"):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        if verbose:
            with tempfile.TemporaryDirectory(prefix="lissom-") as folder:
                report = Path(folder, "report.txt")
                report.touch()
                status = _supervise(command, variables | {"LISSOM_REPORT": str(report)})
                _summarise(report.read_bytes().decode(errors="backslashreplace").splitlines())
        elif _CAN_EXEC:
            os.execvpe(command[0], command, variables)
        else:
            status = _supervise(command, variables)
    except (FileNotFoundError, PermissionError) as error:
        terminal.complain("error", f"cannot run '{command[0]}': {error.strerror}")
        raise typer.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None
    _end_as(status)


def _supervise(command: list[str], variables: dict[str, str]) -> int:
    # Windows itself would find no script, and would prefer the `python` beside this one to that on the PATH.
    program = shutil.which(command[0]) or command[0]
    with subprocess.Popen([program, *command[1:]], env=variables, close_fds=False) as child:
        for number in _signals("SIGINT", "SIGQUIT", "SIGBREAK"):  # a terminal sends these to the command too
            signal.signal(number, signal.SIG_IGN)
        for number in _signals("SIGTERM", "SIGHUP"):
            signal.signal(number, lambda received, _: child.send_signal(received))
        return child.wait()


def _signals(*names: str) -> list[signal.Signals]:
    """Those that this system has."""
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


def _summarise(models: list[str]) -> None:
    for model, count in collections.Counter(models).items():
        terminal.complain("lissom", f"loaded {model}" + (f" ({count} times)" if count > 1 else ""))
    if not models:
        terminal.complain(
            "warning",
            "Lissom loaded no model. Either the command made no session, or it has ONNX Runtime linked "
            "statically, or it ignores its environment, as `python -I` and `sudo` do.",
        )


def _end_as(status: int) -> NoReturn:
    """A command that a signal ended gives the status that a shell would give.

    Windows reports 32 bits without a sign, and `sys.exit` takes them with one.
    """
    raise typer.Exit(ctypes.c_int32(status).value if status >= 0 else 128 - status)
