"""A library's size by component, from the maps that GNU ld or LLVM's lld wrote."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

_GNU = re.compile(r"^ (?P<section>\.\S+)\s+0x[0-9a-f]+\s+0x(?P<size>[0-9a-f]+) (?P<file>\S.*)$", re.MULTILINE)
_LLVM = re.compile(
    r"^ *\w+ +\w+ +(?P<size>[0-9a-f]+) +\d+ +(?P<file>\S.*):\((?P<section>\.[^)]+)\)$", re.MULTILINE
)
_NOT_IN_FILE = (".bss", ".tbss", ".debug", ".comment", ".note.GNU-stack")
_FOLDERS = {
    "base": "memory, threads and conversions",
    "format": "file formats",
    "graph": "graphs and rewrites",
    "passes": "graphs and rewrites",
    "weights": "memory, threads and conversions",
    "runtime": "binding and execution",
    "ort": "C ABI",
}
_REST = "linker's tables, strings and libraries"


def by_component(shared_map: str, static_map: str, sources: Path, total: int) -> dict[str, int]:
    """Of the shared library, the largest first. They add up to `total`, the size of its file.

    Link-time optimisation hides which object a function came from. The static library's map tells.
    """
    components = _components(sources / "src")
    origins = {symbol: file for section, _, file in _sections(static_map) if (symbol := _symbol(section))}
    sizes: Counter[str] = Counter()
    for section, size, file in _sections(shared_map):
        if section.startswith((".eh_frame", ".gcc_except_table")):
            sizes["unwind tables"] += size
        elif ".str1." not in section:  # equal strings are merged, and the map gives them all to one object
            origin = origins.get(_symbol(section), "") if "ltrans" in file else file
            sizes[components.get(re.split(r"[/(]", origin.rstrip(")"))[-1], _REST)] += size
    sizes[_REST] += total - sizes.total()
    return {name: size for name, size in sizes.most_common() if size}


def _sections(link_map: str) -> Iterator[tuple[str, int, str]]:
    """The name, size and object of each that takes room in the file."""
    placed = link_map.rpartition("Linker script and memory map")[2]
    for found in (*_GNU.finditer(placed), *_LLVM.finditer(placed)):
        if not found["section"].startswith(_NOT_IN_FILE):
            yield found["section"], int(found["size"], 16), found["file"]


def _symbol(section: str) -> str:
    """The function or variable that a section is for, without the suffixes of the compiler's copies."""
    found = re.search(r"_Z\w+", section)
    return found[0] if found else ""


def _components(root: Path) -> dict[str, str]:
    """By the name of an object, which is a vector kernel's or else a whole folder's (cmake/Engine.cmake)."""
    components = {}
    for source in root.rglob("*.cpp"):
        top, *below = folder = source.parent.relative_to(root).parts
        unit = source.name if source.name.endswith(".isa.cpp") else f"unity_src_{'_'.join(folder)}_cxx.cxx"
        kind = {"ops": "operators", "kernels": "kernels"}.get(top)
        components[f"{unit}.o"] = f"{kind}: {below[0].replace('_', ' ')}" if kind else _FOLDERS.get(top, top)
    return components
