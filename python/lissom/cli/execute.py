"""`lissom exec` and `lissom lib`."""

import collections
import contextlib
import hashlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from lissom import providers
from lissom.cli import terminal
from lissom.cli.standin_files import PACKAGE, built_file, c_library, standin_files


def lib() -> None:
    """Print the path of the library that has ONNX Runtime's C API."""
    print(c_library())


def execute(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="A program and its arguments.")],
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Afterwards, list the models that Lissom loaded.")
    ] = False,
) -> None:
    """Run any program, and its children, with Lissom in ONNX Runtime's place."""
    environment = _environment()
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        if not verbose:
            os.execvpe(command[0], command, environment)
        with tempfile.NamedTemporaryFile(prefix="lissom-report-") as report:
            status = _supervise(command, environment | {"LISSOM_REPORT": report.name})
            _summarise(report.read().decode(errors="backslashreplace").splitlines())
    except (FileNotFoundError, PermissionError) as error:
        terminal.complain("error", f"cannot run '{command[0]}': {error.strerror}")
        raise typer.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None
    _end_as(status)


def _environment() -> dict[str, str]:
    overlay = _overlay()
    environment = dict(os.environ, LISSOM_LIBRARY=str(c_library()))
    environment.setdefault("LISSOM_PROVIDER_FALLBACK", "1")
    if folders := [*filter(None, [environment.get("LISSOM_PROVIDER_PATH")]), *providers.package_folders()]:
        environment["LISSOM_PROVIDER_PATH"] = os.pathsep.join(folders)
    additions = {
        "PYTHONPATH": str(overlay),
        "LD_AUDIT": str(overlay / "lissom" / "lib" / built_file("liblissom_redirect.so").name),
        # With an auditor, glibc sizes thread-local storage before it has seen the program's libraries.
        # Some (jemalloc, OpenMP) would then find no room. A later setting of the user's own wins.
        "GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=16384",
    }
    for name, addition in additions.items():
        others = [part for part in environment.get(name, "").split(":") if part and part != addition]
        environment[name] = ":".join([addition, *others])
    return environment


def _overlay() -> Path:
    """A folder of links that holds the packages onnxruntime and lissom, and nothing else of this environment.

    It is kept in the user's cache, since the command's children may outlive it.
    """
    links = {f"onnxruntime/{name}": path for name, path in standin_files().items()} | {"lissom": PACKAGE}
    name = "exec-" + hashlib.sha256(repr(links).encode()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    try:
        if not cache.is_absolute() or ":" in str(cache):
            raise OSError("search paths cannot name this folder")
        return _linked(cache / "lissom" / name, links)
    except OSError:
        return _linked(Path(tempfile.mkdtemp(prefix="lissom-")) / name, links)


def _linked(folder: Path, links: dict[str, Path]) -> Path:
    """Each link appears at once and never changes, so several commands may make them together."""
    for name, target in links.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (folder / name).symlink_to(target)
    return folder


def _supervise(command: list[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, env=environment, close_fds=False) as child:
        for number in (signal.SIGINT, signal.SIGQUIT):  # a terminal sends these to the command as well
            signal.signal(number, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: child.send_signal(received))
        return child.wait()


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
    """A command that a signal ended gives the status that a shell would give."""
    raise typer.Exit(status if status >= 0 else 128 - status)
