"""The variables under which a program finds Lissom where it looks for ONNX Runtime."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from lissom import providers
from lissom.dropin import files

_CAN_LINK = os.name != "nt"  # where a link needs a privilege


def variables() -> dict[str, str]:
    """This process's, and those that redirect Python's imports and, under glibc, the dynamic linker."""
    overlay = _overlay()
    environment = dict(os.environ, LISSOM_LIBRARY=str(files.c_library()))
    environment.setdefault("LISSOM_PROVIDER_FALLBACK", "1")
    if folders := [*filter(None, [environment.get("LISSOM_PROVIDER_PATH")]), *providers.package_folders()]:
        environment["LISSOM_PROVIDER_PATH"] = os.pathsep.join(folders)
    additions = {"PYTHONPATH": str(overlay)}
    if auditor := files.auditor():
        additions["LD_AUDIT"] = str(overlay / "lissom" / auditor.relative_to(files.PACKAGE))
        # With an auditor, glibc sizes thread-local storage before it has seen the program's libraries.
        # Some (jemalloc, OpenMP) would then find no room. A later setting of the user's own wins.
        additions["GLIBC_TUNABLES"] = "glibc.rtld.optional_static_tls=16384"
    for name, addition in additions.items():
        others = [part for part in environment.get(name, "").split(os.pathsep) if part and part != addition]
        environment[name] = os.pathsep.join([addition, *others])
    return environment


def _overlay() -> Path:
    """A folder that holds the packages onnxruntime and lissom, and nothing else of this environment.

    It is kept in the user's cache, since the command's children may outlive it.
    """
    entries = {f"onnxruntime/{name}": path for name, path in files.standin_files().items()}
    entries["lissom"] = files.PACKAGE
    fill = _linked if _CAN_LINK else _copied
    named = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    cache = Path(named or os.path.expanduser("~/.cache"))
    try:
        if not cache.is_absolute() or os.pathsep in str(cache):
            raise OSError("search paths cannot name this folder")
        return fill(cache / "lissom", entries)
    except OSError:
        return fill(Path(tempfile.mkdtemp(prefix="lissom-")), entries)


def _linked(cache: Path, entries: dict[str, Path]) -> Path:
    """Each link appears at once and never changes, so several commands may make them together."""
    folder = cache / _name(entries)
    for name, target in entries.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (folder / name).symlink_to(target)
    return folder


def _copied(cache: Path, entries: dict[str, Path]) -> Path:
    """The folder appears whole, and gets another name when a file changes."""
    sources = {
        Path(name, file.relative_to(target)): file
        for name, target in entries.items()
        for file in (sorted(target.rglob("*")) if target.is_dir() else [target])
        if file.is_file() and file.suffix != ".pyc"
    }
    folder = cache / _name(
        [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in sources.values()]
    )
    if folder.exists():
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        partial = Path(scratch, "partial")
        for name, file in sources.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, partial / name)
        try:
            partial.rename(folder)
        except OSError:
            if not folder.exists():  # otherwise another command was first
                raise
    return folder


def _name(contents: object) -> str:
    return "exec-" + hashlib.sha256(repr(contents).encode()).hexdigest()[:16]
