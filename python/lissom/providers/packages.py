"""Finding and importing the Python packages of providers' plug-ins, which no program names.

Only what a distribution has installed counts, and nothing is taken from the working directory.
"""

import contextlib
import importlib.util
import os
import site
import sys
import threading
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_PREFIX = "onnxruntime_ep_"
_loading = threading.RLock()


def installed(well_known: Iterable[str]) -> set[str]:
    """Those among `well_known` and the modules whose names have the plug-ins' prefix."""
    folders, names = _folders(), set(well_known)
    for folder in folders:
        with contextlib.suppress(OSError):
            names.update(name for name in os.listdir(folder) if name.startswith(_PREFIX))
    present = {name for name in names if name.isidentifier() and _find(name, folders)}
    return {name for name in present if _has_distribution(name, folders)}


def find(package: str) -> ModuleSpec | None:
    return _find(package, _folders())


def load(package: str) -> ModuleType:
    """As an import, but a namesake in the working directory does not take its place."""
    with _loading:
        if package in sys.modules:
            return importlib.import_module(package)
        spec = find(package)
        if not spec or not spec.loader:
            raise ModuleNotFoundError(f"No module named '{package}'", name=package)
        sys.modules[package] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[package]
            raise
        return module


def _folders() -> list[str]:
    """Python's path. The working directory stays only if packages are installed into it, as Lissom is."""
    homes = [os.path.dirname(os.path.dirname(os.path.dirname(__file__))), *site.getsitepackages()]
    keeps = any(map(_is_working_directory, homes))
    return [folder or "." for folder in sys.path if keeps or not _is_working_directory(folder)]


def _is_working_directory(folder: str) -> bool:
    try:
        return os.path.samefile(folder or ".", ".")
    except OSError:
        return False


def _find(package: str, folders: list[str]) -> ModuleSpec | None:
    for finder in sys.meta_path:  # those of editable installations among them
        search = getattr(finder, "find_spec", None)
        if search and (spec := search(package, folders if finder is PathFinder else None)):
            found: ModuleSpec = spec
            return found
    return None


def _has_distribution(package: str, folders: list[str]) -> bool:
    from importlib.metadata import distributions  # slow to import, and most programs have no plug-in

    if any(distributions(name=package, path=folders)):
        return True
    files = (file for distribution in distributions(path=folders) for file in distribution.files or ())
    return any(file.parts[0] == package for file in files)
