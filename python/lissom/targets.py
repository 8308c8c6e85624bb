"""The platforms that Lissom is cross-built for, and the toolchain that builds for all of them: zig."""

import difflib
import importlib.util
import os
import platform
import shlex
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ZIG_REQUIREMENT = "ziglang==0.17.1"


class TargetError(Exception):
    """A target is unknown, or a tool that it needs is missing. The message says what to do."""


@dataclass(frozen=True)
class Target:
    name: str  # as in the names of ONNX Runtime's releases
    system: Literal["Linux", "Darwin", "Windows"]  # CMAKE_SYSTEM_NAME
    processor: str  # CMAKE_SYSTEM_PROCESSOR
    triple: str  # zig's, without a version; empty for a target that joins others
    oldest: str = ""  # the oldest glibc or macOS that the result runs on
    cpu: str = "baseline"  # what code outside the per-instruction-set kernels may assume
    parts: tuple[str, ...] = ()  # the targets that a universal binary joins

    @property
    def musl(self) -> bool:
        return "-musl" in self.triple

    @property
    def shared_library(self) -> str:
        """The file name by which programs load the C library."""
        names = {"Linux": "libonnxruntime.so.1", "Darwin": "libonnxruntime.1.dylib"}
        return names.get(self.system, "onnxruntime.dll")

    def executable(self, stem: str) -> str:
        return f"{stem}.exe" if self.system == "Windows" else stem


TARGETS = {
    target.name: target
    for target in [
        Target("linux-x64", "Linux", "x86_64", "x86_64-linux-gnu", "2.17"),
        Target("linux-aarch64", "Linux", "aarch64", "aarch64-linux-gnu", "2.17"),
        Target("linux-x64-musl", "Linux", "x86_64", "x86_64-linux-musl"),
        Target("linux-aarch64-musl", "Linux", "aarch64", "aarch64-linux-musl"),
        Target("linux-armv7", "Linux", "armv7l", "arm-linux-gnueabihf", "2.17", "generic+v7a+vfp3+neon"),
        Target("linux-i686", "Linux", "i686", "x86-linux-gnu", "2.17", "pentium4"),
        Target("linux-ppc64le", "Linux", "ppc64le", "powerpc64le-linux-gnu", "2.32"),  # IEEE long double
        Target("linux-s390x", "Linux", "s390x", "s390x-linux-gnu", "2.17"),
        Target("linux-riscv64", "Linux", "riscv64", "riscv64-linux-gnu", "2.27"),
        Target("osx-arm64", "Darwin", "arm64", "aarch64-macos", "11.0"),
        Target("osx-x86_64", "Darwin", "x86_64", "x86_64-macos", "11.0"),
        Target("osx-universal2", "Darwin", "universal2", "", "11.0", parts=("osx-x86_64", "osx-arm64")),
        Target("win-x64", "Windows", "x86_64", "x86_64-windows-gnu"),
        Target("win-arm64", "Windows", "aarch64", "aarch64-windows-gnu"),
    ]
}

# These need their vendors' toolchains.
_PRESETS = {"android": "the Android NDK", "ios": "Xcode"}


def find(name: str) -> Target:
    """The target of this name. Raises TargetError, which lists the targets."""
    if name in TARGETS:
        return TARGETS[name]
    for prefix, toolchain in _PRESETS.items():
        if name.startswith(prefix):
            raise TargetError(
                f"'{name}' is built from Lissom's sources with a CMake preset: install {toolchain}, "
                "and see `cmake --list-presets`"
            )
    close = difflib.get_close_matches(name, TARGETS, n=1)
    guess = f" (did you mean '{close[0]}'?)" if close else ""
    raise TargetError(f"unknown target '{name}'{guess}; the targets are: {', '.join(TARGETS)}")


def host() -> Target | None:
    """The target whose programs this machine runs, if there is one."""
    spellings = {"amd64": "x86_64", "arm64": "aarch64"}
    machine = platform.machine().lower()
    musl = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
    for target in TARGETS.values():
        same = spellings.get(target.processor, target.processor) == spellings.get(machine, machine)
        if same and target.system == platform.system() and target.musl == musl:
            return target
    return None


def zig() -> Path:
    """The zig program, from the `ziglang` package or else from PATH. Raises TargetError."""
    package = importlib.util.find_spec("ziglang")
    folder = Path(package.origin).parent if package and package.origin else None
    if found := shutil.which("zig", path=folder) or shutil.which("zig"):
        return Path(found)
    install = shlex.join([sys.executable, "-m", "pip", "install", ZIG_REQUIREMENT])
    raise TargetError(f"the zig toolchain is missing; install it with: {install}")


def compiler_flags(target: Target) -> list[str]:
    """What makes `zig cc` and `zig c++` build for a target, as Clang would by default."""
    triple = f"{target.triple}.{target.oldest}" if target.oldest else target.triple
    # zig compiles a C++ library for each optimisation level that it links at, so CMake's probes get one too.
    usual = ["-Os", "-g0", "-fomit-frame-pointer", "-fno-sanitize=all"]
    if target.system == "Darwin":
        usual.append("-U__STRICT_ANSI__")  # or its <math.h> defines no NAN after <float.h>
    return ["-target", triple, f"-mcpu={target.cpu}", *usual]


def cmake_arguments(target: Target, folder: Path) -> list[str]:
    """The arguments that make CMake build for a target. Writes a toolchain file and its scripts in `folder`.

    Raises TargetError, before writing anything, if zig is missing. The first link for a target takes a
    minute or so, in which zig compiles its C++ library.
    """
    if target.parts:
        raise TargetError(f"{target.name} joins two builds: build {' and '.join(target.parts)}")
    program = str(zig())
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    flags = compiler_flags(target)
    settings = {
        "CMAKE_SYSTEM_NAME": target.system,
        "CMAKE_SYSTEM_PROCESSOR": target.processor,
        "CMAKE_C_COMPILER": _script(folder / "cc", [program, "cc", *flags]),
        "CMAKE_CXX_COMPILER": _script(folder / "c++", [program, "c++", *flags]),
        "CMAKE_AR": _script(folder / "ar", [program, "ar"]),
        "CMAKE_LINKER": _script(folder / "ld", [program, "ld.lld"]),
        "CMAKE_RANLIB": _script(folder / "ranlib", [program, "ranlib"]),
        "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "CMAKE_LINK_DEPENDS_USE_LINKER": "OFF",
        "CMAKE_CXX_SCAN_FOR_MODULES": "OFF",
        **{f"CMAKE_FIND_ROOT_PATH_MODE_{kind}": "ONLY" for kind in ("LIBRARY", "INCLUDE")},
        **{f"CMAKE_{kind}_LINKER_FLAGS_INIT": "-Os" for kind in ("EXE", "SHARED", "MODULE")},
        "LISSOM_TARGET": target.name,
    }
    if target.system == "Darwin":
        # CMake asks for Apple's tool, though a build whose paths are relative never runs it.
        settings["CMAKE_INSTALL_NAME_TOOL"] = "install_name_tool"
    toolchain = folder / "toolchain.cmake"
    _write(toolchain, "".join(f"set({name} [==[{value}]==])\n" for name, value in settings.items()))
    return [f"-DCMAKE_TOOLCHAIN_FILE={toolchain.as_posix()}"]


def _script(path: Path, command: list[str]) -> str:
    """Gives a command with arguments one name, as CMake and ccache want."""
    if os.name == "nt":
        path = path.with_name(f"{path.name}.cmd")
        _write(path, "@" + " ".join(f'"{word}"' for word in command) + " %*\n")
    else:
        _write(path, f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        path.chmod(0o755)
    return path.as_posix()


def _write(path: Path, text: str) -> None:
    """Leaves a file that is up to date alone, so that nothing is rebuilt."""
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")
