"""What a program or library says about itself, in any of ELF, Mach-O and PE."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from .programs import llvm
from .static_library import defined_symbols

Version = tuple[int, ...]

# The linker's own names for the start of an image, which zig's always exports.
_MACH_O_HEADER = {"___dso_handle", "__mh_dylib_header", "__mh_execute_header"}


def version_of(text: str) -> Version:
    return tuple(map(int, text.removesuffix(".0").split(".")))


@dataclass
class Binary:
    formats: set[str]  # LLVM's names: one for each architecture in it
    is_archive: bool
    exports: set[str]  # without Mach-O's leading underscore
    name: str = ""  # the soname or install name
    needs: set[str] = field(default_factory=set)
    system: Version = ()  # the newest glibc or macOS that it asks for
    ordinals: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def read(path: Path) -> "Binary":
        with path.open("rb") as file:
            start = file.read(4096)
        # The first slice of a universal file starts within a page or so.
        is_archive = start.startswith(b"!<arch>") or (start.startswith(b"\xca\xfe") and b"!<arch>" in start)
        summary = llvm("readobj", "--needed-libs" if not is_archive else "--file-headers", path)
        binary = Binary(set(_all(r"^Format: (.+)$", summary)) - {"COFF-import-file"}, is_archive, set())
        binary.needs = set("".join(_all(r"^NeededLibraries \[\n([^]]*)\]", summary)).split())
        if any(name.startswith("Mach-O") for name in binary.formats):
            commands = llvm("objdump", "--macho", "--arch=all", "--private-headers", path)
            binary.system = max(map(version_of, _all(r"^ +minos ([\d.]+)$", commands)), default=())
            binary.name = "".join(set(_all(r"LC_ID_DYLIB\n.*\n +name (\S+)", commands)))
            binary.needs.discard(binary.name)
            symbols = _symbols(path, "--extern-only") - _MACH_O_HEADER
            binary.exports = {name.removeprefix("_") for name in symbols}
        elif is_archive:
            binary.exports = _symbols(path, "--extern-only")
        elif start.startswith(b"MZ"):
            table = llvm("readobj", "--coff-exports", path)
            binary.ordinals = {
                name: int(number) for number, name in re.findall(r"Ordinal: (\d+)\s+Name: (\S+)", table)
            }
            binary.exports = set(binary.ordinals)
        else:
            headers = llvm("objdump", "--private-headers", path)
            binary.system = max(map(version_of, _all(r"\bGLIBC_([\d.]+)", headers)), default=())
            binary.name = "".join(_all(r"^ +SONAME +(\S+)$", headers))
            binary.exports = _symbols(path, "--dynamic", "--extern-only")
        return binary


def _all(pattern: str, text: str) -> list[str]:
    return re.findall(pattern, text, re.MULTILINE)


def _symbols(path: Path, *options: str) -> set[str]:
    return {name for _, name in defined_symbols(path, *options)}
