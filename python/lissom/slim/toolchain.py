"""Compiling a selection with CMake, in a folder that later builds use again."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import lissom
from lissom import targets
from lissom.workbench import InputError
from lissom.workbench.progress import Progress

_INSTRUCTION_SETS = {"x86_64": ("avx2", "avx512"), "aarch64": ("neon",), "arm64": ("neon",)}
_SETTINGS = ("CXX", "CXXFLAGS", "LDFLAGS", "CMAKE_ARGS", "CMAKE_TOOLCHAIN_FILE")
_NINJA_STATUS = re.compile(r"\[(\d+)/(\d+)\] ")


def instruction_sets(target: targets.Target | None) -> tuple[str, ...]:
    """Those that kernels can be compiled for, besides the portable one."""
    target = target or targets.host()
    if target and target.parts:
        return tuple(name for part in target.parts for name in instruction_sets(targets.find(part)))
    return _INSTRUCTION_SETS.get(target.processor, ()) if target else ()


def sources() -> Path:
    """A wheel carries them. Otherwise this package lies in a checkout."""
    here = Path(__file__).resolve().parent
    for folder in (here / "source", here.parents[2]):
        if (folder / "cmake" / "Slim.cmake").is_file():
            return folder
    raise InputError(f"this installation of Lissom lacks the engine's sources, {here / 'source'}")


def default_folder(isas: Sequence[str] | None, quick: bool) -> Path:
    """In the user's cache: one for each installation and set of compiler settings."""
    key = repr((sources(), lissom.__version__, isas, quick, [os.environ.get(name) for name in _SETTINGS]))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    return cache / "lissom" / f"slim-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


@dataclass(frozen=True)
class Build:
    """For one processor."""

    folder: Path
    target: targets.Target | None  # None: this machine, with its own compiler
    isas: Sequence[str] | None  # None: all
    quick: bool

    @staticmethod
    def of(parent: Path, target: targets.Target | None, isas: Sequence[str] | None, quick: bool) -> "Build":
        """Raises an error that says what to install if a program is missing."""
        _program("cmake")
        _program("ninja")
        if not target and not _has_compiler():
            target = targets.host()
            if not target:
                raise InputError("there is no C++ compiler: install GCC 12 or Clang 16, or set CXX")
        if target:
            targets.zig()
        kept = None if isas is None else [name for name in instruction_sets(target) if name in isas]
        return Build(parent.absolute() / target.name if target else parent.absolute(), target, kept, quick)

    def make(self, selected: Mapping[str, str], prefix: Path, jobs: int, progress: Progress) -> list[str]:
        """Installs the C package in `prefix`. `selected` has the sources that make it slim.

        Returns the linker's maps of the shared and of the static library, or nothing if it writes none.
        """
        (self.folder / "selection" / "selected").mkdir(parents=True, exist_ok=True)
        with _locked(self.folder / "lock"):
            for name, text in selected.items():
                path = self.folder / "selection" / "selected" / name
                if not path.exists() or path.read_text() != text:
                    path.write_text(text)
            progress("configuring")
            self._run(["-S", sources(), "-B", self.folder, *self._settings()], progress)
            parallel = ["--parallel", str(jobs)] if jobs else []
            self._run(["--build", self.folder, "--target", "lissom_package", *parallel], progress)
            strip = [] if self.target else ["--strip"]
            self._run(
                ["--install", self.folder, "--component", "package", "--prefix", prefix, *strip], progress
            )
            maps = [self.folder / "package" / f"onnxruntime.{kind}.map" for kind in ("so", "o")]
            return [path.read_text("utf-8", "replace") for path in maps] if maps[0].exists() else []

    def _settings(self) -> list[str]:
        settings = ["-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={_program('ninja')}", "-DCMAKE_BUILD_TYPE=Release"]
        settings.append(f"-DLISSOM_SELECTION={(self.folder / 'selection').as_posix()}")
        settings.append(f"-DLISSOM_SMALLEST={'OFF' if self.quick else 'ON'}")
        settings.append("-ULISSOM_ISAS" if self.isas is None else f"-DLISSOM_ISAS={';'.join(self.isas)}")
        if self.target:
            settings += targets.cmake_arguments(self.target, self.folder / "toolchain")
        return settings + shlex.split(os.environ.get("CMAKE_ARGS", ""))

    def _run(self, arguments: Sequence[str | Path], progress: Progress) -> None:
        task = f"compiling for {self.target.name}" if self.target else "compiling"
        said = []
        with subprocess.Popen(
            [_program("cmake"), *arguments],
            env=os.environ | {"NINJA_STATUS": "[%f/%t] ", "DESTDIR": ""},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                if not (status := _NINJA_STATUS.match(line)):
                    said.append(line)
                elif "Re-" not in line:  # Ninja counts its check of the CMake files apart
                    progress(task, int(status[1]), int(status[2]))
        if process.returncode != 0:
            log = self.folder / "failure.log"
            log.write_text("".join(said), "utf-8")
            ending = "".join(f"{line[:300].rstrip()}\n" for line in said[-20:])
            raise InputError(
                f"the build failed; all its messages are in {log}. The last are:\n{ending.rstrip()}"
            )


def _program(name: str) -> str:
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    install = shlex.join([sys.executable, "-m", "pip", "install", "cmake", "ninja"])
    raise InputError(f"a slim build needs {name}; install it with: {install}")


def _has_compiler() -> bool:
    if any(os.environ.get(name) for name in ("CXX", "CMAKE_TOOLCHAIN_FILE")):
        return True
    return os.name != "nt" and any(map(shutil.which, ("c++", "g++", "clang++")))


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Builds that share a folder take turns. Windows raises an error in place of waiting long."""
    with path.open("w") as file:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield
