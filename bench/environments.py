"""Programs that use ONNX Runtime, each installed once into a folder of its own in the cache."""

import re
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from bench.cache import CACHE
from bench.corpus import call, environment

ONNXRUNTIME = "onnxruntime==1.32.0"
GENAI = "onnxruntime-genai==0.18.0"

_HUGGING_FACE = (
    "datasets==4.4.1",
    "onnx==1.24.0",
    "onnxscript==0.7.2",
    "optimum-onnx==0.1.0",
    "sentence-transformers==5.7.0",
    "transformers==4.57.6",
)
_SEARCH_CONVERTERS = (
    "jinja2",
    "networkx",
    "onnx==1.24.0",
    "onnxscript==0.7.2",
    "psutil",
    "setuptools",
    "sympy",
    "transformers==4.46.3",
)
_PYTORCH = re.compile(r"(torch|torchgen|functorch|triton|nvidia\w*|cuda\w*)(-.*)?")


def installed(name: str, packages: Sequence[str], install: Callable[[Path], object]) -> Path:
    """The program's folder, which `install(folder)` fills unless it has these packages."""
    folder = CACHE / "clients" / name
    record = folder / "installed.txt"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not record.exists() or record.read_text().split() != list(packages):
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            record.write_text("\n".join(packages))
    return folder


def from_pypi(name: str, *packages: str, borrowed: Path | None = None) -> Path:
    """The interpreter of an environment with these packages, which also sees those in `borrowed`."""

    def install(folder: Path) -> None:
        python = empty_environment(folder, borrowed)
        pip = sys.executable, "-E", "-m", "pip", "--python", python
        call(*pip, "install", "--quiet", "--no-compile", "--disable-pip-version-check", *packages)

    return installed(name, packages, install) / "bin" / "python"


def hugging_face() -> Path:
    """The interpreter of optimum and sentence-transformers, which need an older transformers."""
    return from_pypi("hugging-face", *_HUGGING_FACE, ONNXRUNTIME, borrowed=_pytorch())


def search_converters() -> Path:
    """The interpreter of ONNX Runtime's converters to its search operators, which need an even older one."""
    return from_pypi("search-converters", *_SEARCH_CONVERTERS, ONNXRUNTIME, borrowed=_pytorch())


def _pytorch() -> Path:
    """A folder that lends the corpus's PyTorch, which takes gigabytes."""
    exporters = site_packages(environment("corpus"))
    names = [entry.name for entry in sorted(exporters.iterdir()) if _PYTORCH.fullmatch(entry.name)]
    return installed("pytorch", names, lambda folder: link(folder, [exporters / name for name in names]))


def empty_environment(folder: Path, borrowed: Path | None = None) -> Path:
    """Returns its interpreter. pip leaves the borrowed packages alone, since they lie outside `folder`."""
    call(sys.executable, "-I", "-m", "venv", "--without-pip", folder)
    python = folder / "bin" / "python"
    if borrowed:
        (site_packages(python) / "borrowed.pth").write_text(
            f"import site; site.addsitedir({str(borrowed)!r})\n"
        )
    return python


def site_packages(python: Path) -> Path:
    return next(python.parent.parent.glob("lib/python*/site-packages"))


def link(folder: Path, entries: Sequence[Path]) -> Path:
    """Makes a folder of links to the entries."""
    folder.mkdir()
    for entry in entries:
        (folder / entry.name).symlink_to(entry)
    return folder
