"""`lissom shim`: a wheel named onnxruntime, which satisfies the packages that require it."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer
from packaging.version import Version

import lissom
from lissom.cli import terminal
from lissom.dropin import ort_tools, pins
from lissom.dropin.wheels import write_shim
from lissom.workbench import InputError


def shim(
    folder: Annotated[Path, typer.Argument(help="Where to write the wheel.", file_okay=False)] = Path(),
    pin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REQUIREMENT",
            help="Also meet this, such as 'onnxruntime<1.32', 'onnxruntime-gpu' or a version.",
        ),
    ] = None,
    requirements: Annotated[
        list[Path] | None,
        typer.Option(
            "--requirements",
            "-r",
            exists=True,
            dir_okay=False,
            help="Also meet the pins in this requirements file or pyproject.toml.",
        ),
    ] = None,
    wheel: Annotated[
        Path | None,
        typer.Option(
            "--tools", exists=True, dir_okay=False, help="Take ONNX Runtime's tools from this wheel of it."
        ),
    ] = None,
    no_tools: Annotated[
        bool, typer.Option("--no-tools", help="Leave out ONNX Runtime's tools, and download nothing.")
    ] = False,
) -> None:
    """Build a local wheel named onnxruntime that depends on Lissom, and print its path.

    It keeps the version that is installed, and meets the pins of the installed packages. It takes
    ONNX Runtime's quantisers and optimisers from the installed package, or else downloads its wheel.
    """
    if wheel and no_tools:
        raise typer.BadParameter("--tools and --no-tools exclude each other")
    _refuse_overwritten_shim()
    given = [pins.parse_pin(text) for text in pin or ()]
    given += [found for file in requirements or () for found in pins.read_pins(file)]
    versions = pins.choose_versions(given)
    if wheel or no_tools:
        tools = ort_tools.from_wheel(wheel) if wheel else None
    else:
        with terminal.progress() as progress:
            tools = ort_tools.find(versions[pins.MAIN], progress)
    folder.mkdir(parents=True, exist_ok=True)
    written = write_shim(folder, versions, tools)
    _describe(versions, tools)
    print(written)
    if sys.stdout.isatty():
        terminal.complain("note", f"install it with: pip install {shlex.quote(str(written))}")


def _refuse_overwritten_shim() -> None:
    """pip would remove the other build with the files that both own, and keep the shim as it is."""
    builds = pins.installed_builds()
    real = [name for name, build in builds.items() if not pins.is_shim(build)]
    if real and pins.MAIN in builds and pins.MAIN not in real:
        raise InputError(
            f"{real[0]} was installed over an earlier shim. First run: pip uninstall onnxruntime"
        )


def _describe(versions: Mapping[str, Version], tools: ort_tools.Tools | None) -> None:
    names = " and ".join(f"{name} {version}" for name, version in sorted(versions.items()))
    taken = f"with the tools of {tools.version} from {tools.origin}" if tools else "without its tools"
    terminal.complain("lissom", f"the shim stands in for {names}, {taken}")
    own = Version(lissom.get_version_string())
    if max(versions.values()).release[:2] > own.release[:2]:
        terminal.complain("warning", f"Lissom has the API of ONNX Runtime {own}, and lacks later additions")
    if len(versions) > 1:
        terminal.complain("warning", "a GPU or NPU needs its vendor's plug-in: `lissom devices` lists them")
