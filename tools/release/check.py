"""Checks artifacts, knowing only their names and contents: python -m tools.release.check dist/*"""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lissom.targets import TARGETS, Target, TargetError

from . import ROOT
from .archives import JAR_ENTRIES, JAR_FOLDER
from .binary import Binary, version_of
from .programs import ReleaseError
from .static_library import C_ABI, PRIVATE_SUFFIX
from .trees import binaries_in
from .wheels import PLATFORMS

SIZE_LIMIT = 4_000_000  # of the shared library, on x86-64 and aarch64

_FORMATS = {
    ("Linux", "x86_64"): "elf64-x86-64",
    ("Linux", "aarch64"): "elf64-littleaarch64",
    ("Linux", "armv7l"): "elf32-littlearm",
    ("Linux", "i686"): "elf32-i386",
    ("Linux", "ppc64le"): "elf64-powerpcle",
    ("Linux", "s390x"): "elf64-s390",
    ("Linux", "riscv64"): "elf64-littleriscv",
    ("Darwin", "x86_64"): "Mach-O 64-bit x86-64",
    ("Darwin", "arm64"): "Mach-O arm64",
    ("Windows", "x86_64"): "COFF-x86-64",
    ("Windows", "aarch64"): "COFF-ARM64",
}
_SYSTEM_LIBRARIES = {
    "Linux": r"lib(c|m|dl|pthread|rt)\.so\.\d|ld(64|-linux[-\w]*)\.so\.\d",
    "musl": r"libc\.so",
    "Darwin": r"/usr/lib/libSystem\.B\.dylib",
    "Windows": r"(?i)(kernel32|ntdll|advapi32|api-ms-win-[-\w]+)\.dll",
}
# What each kind of binary may export, by its file's name. Programs export what their start-up code does.
_EXPORTS = {
    r"libonnxruntime\.a": rf"{C_ABI.pattern}|.*{re.escape(PRIVATE_SUFFIX)}",
    r"onnxruntime\.lib": rf"(__imp_)?{C_ABI.pattern}|.*(IMPORT_DESCRIPTOR|NULL_THUNK_DATA).*",
    # GNU's linker adds a symbol for each version.
    r"libonnxruntime\.so.*": rf"{C_ABI.pattern}(@VERS_[\d.]+)?|VERS_[\d.]+(@@VERS_[\d.]+)?",
    r"(lib)?onnxruntime\..*": C_ABI.pattern,
    r"liblissom\.a": r".*",  # C++, whose inline functions are all in sight
    r"_engine\.pyd": r"PyInit__engine|_ZTVN8nanobind\w+",  # nanobind exports its exceptions on Windows
    # nanobind marks these two classes as exported, and zig's Mach-O linker has no way to overrule that.
    r"_engine\..*": r"PyInit__engine|_ZT[IS]N8nanobind4abi1(12python_error|17builtin_exception)E",
    r"liblissom_redirect\.so": r"la_\w+",
    r"lissom-run(\.exe)?": r"main|_IO_stdin_used|std(out|err)",
}
_ORDINALS = {"OrtGetApiBase": 1, "OrtSessionOptionsAppendExecutionProvider_CPU": 2}


def faults(artifact: Path) -> list[str]:
    """All that is wrong with an archive, a wheel, the jar or the sdist."""
    with tempfile.TemporaryDirectory() as name:
        tree = Path(name)
        is_tar = artifact.suffix in (".tgz", ".gz")
        try:
            shutil.unpack_archive(
                artifact, tree, "gztar" if is_tar else "zip", filter="data" if is_tar else None
            )
        except (OSError, EOFError) as error:
            return [f"{artifact.name}: cannot be unpacked: {error}"]
        kinds = {".whl": _wheel_faults, ".jar": _jar_faults, ".gz": _sdist_faults}
        found = kinds.get(artifact.suffix, _archive_faults)(artifact.stem, tree)
        return [f"{artifact.name}: {fault}" for fault in found]


def _archive_faults(name: str, unpacked: Path) -> Iterator[str]:
    target = TARGETS.get(name.removeprefix("lissom-").rpartition("-")[0])
    if not target:
        yield "its name gives no target"
        return
    tree = unpacked / name
    linked = {"Linux": "libonnxruntime.so", "Darwin": "libonnxruntime.dylib", "Windows": "onnxruntime.lib"}
    libraries = target.shared_library, linked[target.system], "libonnxruntime.a", "liblissom.a"
    program = target.executable("bin/lissom-run")
    yield from _missing(tree, "LICENSE", "VERSION_NUMBER", program, *(f"lib/{name}" for name in libraries))
    yield from _header_faults(tree)
    yield from _tree_faults(tree, target)


def _wheel_faults(name: str, tree: Path) -> Iterator[str]:
    tags = set(name.rpartition("-")[2].split("."))
    target = next((TARGETS[name] for name, platform in PLATFORMS.items() if set(platform.tags) == tags), None)
    if not target:
        yield "its tags give no target"
        return
    module = "_engine.pyd" if target.system == "Windows" else f"_engine{'.abi3' * ('-abi3-' in name)}.so"
    yield from _missing(tree, "lissom/__init__.py", f"lissom/{module}", f"lissom/lib/{target.shared_library}")
    yield from _tree_faults(tree, target, also_needed="python3.dll" if "-abi3-" in name else "python311.dll")


def _jar_faults(_: str, tree: Path) -> Iterator[str]:
    entries = {tree / JAR_FOLDER / entry: TARGETS[name] for name, entry in JAR_ENTRIES.items()}
    yield from _missing(tree, *(str(path.relative_to(tree)) for path in entries))
    for path in binaries_in(tree):
        found = binary_faults(path, entries[path]) if path in entries else iter(["belongs to no target"])
        yield from (f"{path.relative_to(tree)} {fault}" for fault in found)


def _sdist_faults(name: str, unpacked: Path) -> Iterator[str]:
    tree = unpacked / name.removesuffix(".tar")
    yield from _missing(tree, "pyproject.toml", "CMakeLists.txt", "LICENSE")
    yield from _header_faults(tree)
    yield from (f"{path.relative_to(tree)} is a binary" for path in binaries_in(tree))


def _missing(tree: Path, *names: str) -> Iterator[str]:
    return (f"{name} is missing" for name in names if not (tree / name).is_file())


def _header_faults(tree: Path) -> Iterator[str]:
    yield from _missing(
        tree, *(str(path.relative_to(ROOT)) for path in sorted(ROOT.glob("include/lissom/*")))
    )
    for header in sorted(tree.glob("include/**/*.h")):
        for name in re.findall(r'^#include "(.+?)"', header.read_text(errors="replace"), re.MULTILINE):
            if not (header.parent / name).exists() and not (tree / "include" / name).exists():
                yield f"{header.relative_to(tree)} includes {name}, which is missing"


def _tree_faults(tree: Path, target: Target, also_needed: str = "") -> Iterator[str]:
    for path in binaries_in(tree):
        yield from (f"{path.relative_to(tree)} {fault}" for fault in binary_faults(path, target, also_needed))


def binary_faults(path: Path, target: Target, also_needed: str = "") -> Iterator[str]:
    try:
        binary = Binary.read(path)
    except ReleaseError as error:
        yield f"cannot be read: {error}"
        return
    parts = [TARGETS[name] for name in target.parts] or [target]
    formats = {_FORMATS[part.system, part.processor] for part in parts}
    if binary.formats != formats:
        yield f"has the architecture {_listed(binary.formats)}, not {_listed(formats)}"
        return

    own = _SYSTEM_LIBRARIES["musl" if target.musl else target.system]
    if foreign := {name for name in binary.needs if not re.fullmatch(own, name) and name != also_needed}:
        yield f"depends on {_listed(foreign)}"
    if binary.system > (version_of(target.oldest) if target.oldest else ()):
        system = "macOS" if target.system == "Darwin" else "glibc"
        yield f"needs {system} {'.'.join(map(str, binary.system))}, not {target.oldest or 'musl'}"

    allowed = next((symbols for name, symbols in _EXPORTS.items() if re.fullmatch(name, path.name)), "")
    if stray := {symbol for symbol in binary.exports if not re.fullmatch(allowed, symbol)}:
        yield f"exports {_listed(stray)}"
    entry = (
        "PyInit__engine"
        if path.name.startswith("_engine")
        else "OrtGetApiBase" * ("onnxruntime" in path.name)
    )
    if entry and entry not in binary.exports:
        yield f"does not export {entry}"

    if "onnxruntime" in path.name and not binary.is_archive:
        expected = {"Linux": target.shared_library, "Darwin": f"@rpath/{target.shared_library}"}.get(
            target.system, ""
        )
        if binary.name != expected:
            yield f"calls itself '{binary.name}', not '{expected}'"
        if target.system == "Windows" and not _ORDINALS.items() <= binary.ordinals.items():
            yield "does not number its exports as ONNX Runtime does"
        if target.processor in ("x86_64", "aarch64", "arm64") and path.stat().st_size > SIZE_LIMIT:
            yield f"takes {path.stat().st_size:,} bytes, more than {SIZE_LIMIT:,}"


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


if __name__ == "__main__":
    artifacts = [Path(name) for name in sys.argv[1:] if Path(name).name != "SHA256SUMS"]
    try:
        all_faults = [fault for artifact in artifacts for fault in faults(artifact)]
    except TargetError as missing:
        sys.exit(f"error: {missing}")
    print(*all_faults, f"{len(artifacts)} artifacts, {len(all_faults)} faults", sep="\n")
    sys.exit(bool(all_faults) or not artifacts)
