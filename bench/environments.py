"""Programs that use ONNX Runtime, each installed once into a folder of its own in the cache."""

import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.cache import CACHE
from bench.corpus import call

ONNXRUNTIME = "onnxruntime==1.32.0"


def installed(name: str, packages: Sequence[str], install: Callable[[Path], object]) -> Path:
    """The program's folder, which `install(folder)` fills unless it has these packages."""
    folder = CACHE / "clients" / name
    record = folder / "installed.txt"
    if not record.exists() or record.read_text().split() != list(packages):
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        install(folder)
        record.write_text("\n".join(packages))
    return folder


def from_pypi(name: str, *packages: str) -> Path:
    """The interpreter of an environment with these packages."""

    def install(folder: Path) -> None:
        call(sys.executable, "-I", "-m", "venv", "--without-pip", folder)
        pip = sys.executable, "-E", "-m", "pip", "--python", folder / "bin" / "python"
        call(*pip, "install", "--quiet", "--no-compile", "--disable-pip-version-check", *packages)

    return installed(name, packages, install) / "bin" / "python"
