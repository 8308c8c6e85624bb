"""ONNX Runtime's pure-Python tools, which the shim takes from its distribution on the user's machine."""

import importlib.metadata
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from lissom.dropin import pins
from lissom.workbench.errors import InputError
from lissom.workbench.progress import Progress

_PACKAGES = "quantization", "tools", "transformers"
_NOTICES = "LICENSE", "ThirdPartyNotices.txt"
# What only ONNX Runtime's native code needs, and what an earlier shim has added.
_NOT_FOR_TOOLS = "numpy", "nvidia", "openvino", "lissom", "onnxruntime"


@dataclass(frozen=True)
class Tools:
    version: Version
    origin: str  # for the user
    files: dict[str, bytes]  # by their paths in the package onnxruntime
    requirements: list[str]
    extras: list[str]
    entry_points: str | None


def from_wheel(wheel: Path) -> Tools:
    try:
        tools = _from_path(wheel, str(wheel))
    except zipfile.BadZipFile as error:
        raise InputError(f"{wheel} is damaged: {error}") from None
    if not tools:
        raise InputError(f"{wheel} is not a wheel of ONNX Runtime that has its tools and their licence")
    return tools


def find(version: Version, progress: Progress) -> Tools | None:
    """The tools of this version's minor release: those installed, or else those in the user's package index.

    Failing that, it warns, and gives installed tools of any release.
    """
    builds = pins.installed_builds().items()
    installed = [tools for name, build in builds if (tools := _read(build, f"the installed {name}"))]
    for tools in installed:
        if tools.version.release[:2] == version.release[:2]:
            return tools
    requirement = f"onnxruntime=={version.major}.{version.minor}.*"
    progress(f"Downloading {requirement} for its tools")
    try:
        return _download(requirement)
    except InputError as error:
        outcome = (
            f"The shim gets the tools of {installed[0].version} instead."
            if installed
            else "The shim will run models, but lacks onnxruntime.quantization, .transformers and .tools."
        )
        advice = "--tools WHEEL takes them from a file, and --no-tools does without."
        warnings.warn(f"cannot download {requirement}: {error}\n{outcome} {advice}", stacklevel=1)
        return installed[0] if installed else None


def _download(requirement: str) -> Tools:
    complaints = []
    with tempfile.TemporaryDirectory(prefix="lissom-") as folder:
        for command in _download_commands(folder):
            done = subprocess.run([*command, requirement], capture_output=True, text=True, errors="replace")
            if done.returncode:
                complaints.append(done.stderr.strip().rpartition("\n")[2].strip().removeprefix("ERROR: "))
            elif tools := _from_path(next(Path(folder).glob("*.whl"), Path(folder)), "the package index"):
                return tools
            else:
                raise InputError("the index's wheel has no tools")
    raise InputError(complaints[0] if complaints else "neither pip nor uv is installed")


def _download_commands(folder: str) -> list[list[str]]:
    """For this platform's wheel, and then for one that every release has. The tools are the same in both."""
    options = ["--quiet", "--no-deps", "--only-binary=:all:"]
    has_pip = importlib.util.find_spec("pip")
    if not has_pip and (uv := shutil.which("uv")):
        command = [uv, "pip", "install", *options, "--python", sys.executable, "--target", folder]
        platforms = ["--python-platform=x86_64-manylinux_2_28"]
    elif has_pip or shutil.which("pip"):
        pip = [sys.executable, "-m", "pip"] if has_pip else ["pip"]
        command = [*pip, "download", *options, "--disable-pip-version-check", "--retries=1", "--dest", folder]
        platforms = [f"--platform=manylinux{glibc}_x86_64" for glibc in ("_2_28", "_2_27", "2014")]
    else:
        return []
    return [command, [*command, *platforms, "--python-version=3.11"]]


def _from_path(path: Path, origin: str) -> Tools | None:
    """From a wheel, or from a folder into which one is installed."""
    distribution = next(iter(importlib.metadata.distributions(path=[str(path)])), None)
    return _read(distribution, origin) if distribution else None


def _read(distribution: Distribution, origin: str) -> Tools | None:
    """An earlier shim serves too, if it has the tools. Its version ends with theirs."""
    if "\nonnxruntime/LICENSE," not in "\n" + (distribution.read_text("RECORD") or ""):
        return None
    package: Any = distribution.locate_file("onnxruntime/")
    if not all((package / name).is_dir() for name in _PACKAGES) or not (package / "LICENSE").is_file():
        return None
    requirements = distribution.requires or []
    return Tools(
        Version(Version(distribution.version.rpartition(".tools.")[2]).base_version),
        origin,
        dict(file for name in (*_PACKAGES, *_NOTICES) for file in _files(package / name, name)),
        [text for text in requirements if not Requirement(text).name.lower().startswith(_NOT_FOR_TOOLS)],
        distribution.metadata.get_all("Provides-Extra") or [],
        distribution.read_text("entry_points.txt"),
    )


def _files(entry: Any, name: str) -> Iterator[tuple[str, bytes]]:
    """`entry` is a path on the disk or in an archive."""
    if entry.is_dir():
        for child in sorted(entry.iterdir(), key=lambda child: child.name):
            if child.name not in ("__pycache__", ".."):
                yield from _files(child, f"{name}/{child.name}")
    elif entry.exists():
        yield name, entry.read_bytes()
