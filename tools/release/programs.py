"""Finding and running the programs that a release needs."""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from lissom.targets import TargetError

_REQUIREMENTS = "pip install -r requirements/dist.txt"
_SOURCES = {
    "cmake": _REQUIREMENTS,
    "ninja": _REQUIREMENTS,
    "micromamba": "see https://mamba.readthedocs.io; it fetches each platform's Python headers",
}


class ReleaseError(Exception):
    """A step failed."""


@functools.cache
def find(name: str) -> str:
    """Looks beside this Python, on PATH, and where Debian keeps LLVM. Raises TargetError."""
    llvm = sorted(Path("/usr/lib").glob("llvm-[1-9][0-9]/bin"), reverse=True)
    folders = [Path(sys.executable).parent, *llvm, *os.get_exec_path()]
    if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
        return found
    raise TargetError(
        f"{name} is missing; install it ({_SOURCES.get(name, 'LLVM 16 or later: apt install llvm-16')})"
    )


def require_package(name: str) -> None:
    if not importlib.util.find_spec(name):
        raise TargetError(f"the Python package {name} is missing; install it ({_REQUIREMENTS})")


def output_of(*command: str | Path, variables: Mapping[str, str] = {}, folder: Path | None = None) -> str:
    """All that a command prints. Raises ReleaseError with that if it fails."""
    done = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        raise ReleaseError(f"{Path(command[0]).name} failed:\n{done.stdout[-8000:]}")
    return done.stdout


def llvm(tool: str, *arguments: str | Path) -> str:
    return output_of(find(f"llvm-{tool}"), *arguments)
