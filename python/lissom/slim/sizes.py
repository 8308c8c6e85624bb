"""A library's size by component, from the map that GNU ld or LLVM's lld wrote for it."""

import re
from collections import Counter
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
    "kernels": "kernels: planning",
    "runtime": "binding and execution",
    "ort": "C ABI",
}
_REST = "linker's tables, strings and libraries"


def by_component(link_map: str, sources: Path, total: int) -> dict[str, int]:
    """The largest first. They add up to `total`, the size of the file."""
    folders = {path.name: path.relative_to(sources / "src").parts for path in (sources / "src").rglob("*/")}
    placed = link_map.rpartition("Linker script and memory map")[2]
    sizes: Counter[str] = Counter()
    for found in (*_GNU.finditer(placed), *_LLVM.finditer(placed)):
        # Equal strings are merged, and the map gives them all to one object.
        if not found["section"].startswith(_NOT_IN_FILE) and ".str1." not in found["section"]:
            sizes[_component(found["file"], folders)] += int(found["size"], 16)
    sizes[_REST] += total - sizes.total()
    return {name: size for name, size in sizes.most_common() if size}


def _component(file: str, folders: dict[str, tuple[str, ...]]) -> str:
    if family := re.search(r"(\w+)\.isa\.cpp\.o\)?$", file):
        return f"kernels: {family[1].replace('_', ' ')}"
    unit = re.search(r"unity_(\w+)_cxx\.cxx\.o\)?$", file)
    if not unit or unit[1] not in folders:
        return _REST
    top, *below = folders[unit[1]]
    return f"operators: {below[0]}" if top == "ops" and below else _FOLDERS.get(top, top)
