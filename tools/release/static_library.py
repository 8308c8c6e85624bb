"""A static library that links beside any C++ runtime, or none.

zig compiles against LLVM's C++ library, which most programs do not have. So the archive carries that too,
and everything in it but the C ABI is renamed. Only the C library and the unwinder come from the program.
"""

import re
import tempfile
from pathlib import Path

from .build import Build
from .programs import ReleaseError, llvm, output_of

PRIVATE_SUFFIX = ".lissom"  # which demanglers show as a clone
C_ABI = re.compile(r"_?Ort[A-Za-z_]+")


def seal(build: Build, engine: Path, result: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        joined = folder / "joined.a"
        kind = "darwin" if build.target.system == "Darwin" else "gnu"
        llvm("ar", "qcsL", f"--format={kind}", joined, engine, *_cxx_runtime(build, folder))
        # A local C++ name can be the signature of a section group, which the linker would match.
        names = {
            symbol
            for letter, symbol in defined_symbols(joined)
            if (letter.isupper() or symbol.startswith("_Z")) and not C_ABI.fullmatch(symbol)
        }
        renamings = folder / "renamings.txt"
        renamings.write_text("".join(f"{symbol} {symbol}{PRIVATE_SUFFIX}\n" for symbol in sorted(names)))
        llvm("objcopy", f"--redefine-syms={renamings}", joined, result)


def defined_symbols(binary: Path, *options: str) -> list[tuple[str, str]]:
    """Each with nm's letter for its kind."""
    listing = llvm("nm", "--defined-only", "--quiet", "--arch=all", *options, binary)
    return re.findall(r"^[0-9a-f]+ (\w) (\S+)$", listing, re.MULTILINE)


def _cxx_runtime(build: Build, folder: Path) -> list[str]:
    """The archives in zig's cache, as its linker names them."""
    (folder / "empty.cpp").write_text("int main() {}\n")
    command = build.compiler("c++"), "-Os", "empty.cpp", "-o", "empty"
    line = output_of(*command, variables={"ZIG_VERBOSE_LINK": "1"}, folder=folder)
    archives = sorted(set(re.findall(r"\S*c\+\+(?:abi)?\.(?:a|lib)\b", line)))
    if len(archives) != 2:
        raise ReleaseError(f"zig did not name its C++ library when it linked:\n{line}")
    return [str(folder / archive) for archive in archives]
