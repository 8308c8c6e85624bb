"""The folders of files that become artifacts."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from lissom import targets

from .programs import llvm

_MAGIC_NUMBERS = (
    b"\x7fELF",
    b"MZ",
    b"\xcf\xfa\xed\xfe",
    b"\xce\xfa\xed\xfe",
    b"\xca\xfe\xba\xbe",
    b"!<arch>\n",
)


def files_in(tree: Path) -> list[Path]:
    return sorted(path for path in tree.rglob("*") if not path.is_dir())


def binaries_in(tree: Path) -> list[Path]:
    """Programs and libraries, by their contents. Links to them are left out."""

    def is_binary(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(8).startswith(_MAGIC_NUMBERS)

    return [path for path in files_in(tree) if not path.is_symlink() and is_binary(path)]


def join_universal(parts: Sequence[Path], result: Path) -> None:
    """From trees that differ only in their binaries' architecture."""
    shutil.copytree(parts[0], result, symlinks=True)
    for binary in binaries_in(result):
        llvm("lipo", "-create", *(part / binary.relative_to(result) for part in parts), "-output", binary)


def write_notices(path: Path, target: targets.Target, others: dict[str, Path] | None = None) -> None:
    """The licences of the code that the toolchain links in."""
    zig = targets.zig().resolve().parent
    licences = {
        "LLVM's libc++, libc++abi and libunwind": zig / "lib/libcxx/LICENSE.TXT",
        "Zig": zig / "LICENSE",
    }
    if target.musl:
        licences["musl"] = zig / "lib/libc/musl/COPYRIGHT"
    if target.system == "Windows":
        licences["MinGW-w64"] = zig / "lib/libc/mingw/COPYING"
    sections = (f"{name}\n\n{file.read_text('utf-8')}" for name, file in (licences | (others or {})).items())
    path.write_text(
        f"\n{'=' * 80}\n".join(["These binaries contain code from the following.\n", *sections]), "utf-8"
    )
