"""The output folder. A build replaces only the files that an earlier one put there."""

import os
import shutil
import struct
from collections.abc import Sequence
from pathlib import Path

from lissom.workbench import InputError, files

_MANIFEST = ".lissom-files"


def check_writable(folder: Path) -> None:
    """Call this before the work."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"cannot write to {folder}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot write to {folder}: permission denied")


def _copy(source: Path, draft: Path, replaced: Path) -> None:
    if source.is_symlink() or not replaced.is_file():
        shutil.copy(source, draft, follow_symlinks=False)
        return
    draft.touch(0o600, exist_ok=False)
    shutil.copyfile(source, draft)
    files.keep_permissions(replaced, draft)


def publish(staged: Path, folder: Path) -> None:
    """Copies all files beside their places first, so that a full disk leaves the folder as it was."""
    names = _files_in(staged)
    manifest = folder / _MANIFEST
    ours = (
        set(manifest.read_text("utf-8").splitlines()) & set(_files_in(folder)) if manifest.exists() else set()
    )
    if foreign := [name for name in names if name not in ours and os.path.lexists(folder / name)]:
        raise InputError(
            f"will not write over {folder / foreign[0]}, which no slim build made: choose another folder"
        )
    (staged / _MANIFEST).write_text("".join(f"{name}\n" for name in names), "utf-8")
    drafts = {name: folder / f"{name}.{os.getpid()}.partial" for name in (_MANIFEST, *names)}
    try:
        for name, draft in drafts.items():
            draft.parent.mkdir(parents=True, exist_ok=True)
            _copy(staged / name, draft, folder / name)
        for name, draft in drafts.items():
            draft.replace(folder / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    for name in ours - set(names):
        (folder / name).unlink()


def join_universal(parts: Sequence[Path], joined: Path) -> None:
    """From macOS packages for x86-64 and for arm64, in that order, makes one for both."""
    shutil.copytree(parts[0], joined, symlinks=True)
    for path in (*joined.glob("bin/*"), *joined.glob("lib/*.a"), *joined.glob("lib/*.dylib")):
        if not path.is_symlink():
            path.write_bytes(_fat([(part / path.relative_to(joined)).read_bytes() for part in parts]))


def _fat(slices: Sequence[bytes]) -> bytes:
    processors = [(0x01000007, 3), (0x0100000C, 0)]  # Mach-O's types and subtypes
    page_bits = 14
    header, body = struct.pack(">II", 0xCAFEBABE, len(slices)), bytes(1)
    for (kind, subkind), content in zip(processors, slices, strict=True):
        body += bytes(-len(body) % (1 << page_bits))
        header += struct.pack(">5I", kind, subkind, len(body), len(content), page_bits)
        body += content
    return header + body[len(header) :]


def _files_in(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in paths)
