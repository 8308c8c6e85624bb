"""One CMake build for each target, whose objects serve its archive, its wheels, the jar and the tests."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lissom import targets

from . import ROOT
from .programs import find, output_of


@dataclass(frozen=True)
class Build:
    target: targets.Target

    @property
    def folder(self) -> Path:
        return ROOT / "build" / "cross" / self.target.name

    def compiler(self, name: str) -> Path:
        """`cc` or `c++`, for this target."""
        return self.folder / "toolchain" / name

    def configure(self, settings: Mapping[str, object] = {}) -> None:
        """Settings that are not given keep their last values."""
        toolchain = targets.cmake_arguments(self.target, self.folder / "toolchain")
        output_of(
            find("cmake"),
            *("-S", ROOT, "-B", self.folder, "-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={find('ninja')}"),
            *toolchain,
            *(f"-D{name}={value}" for name, value in settings.items()),
        )

    def make(self, *names: str) -> None:
        print(f"building {self.target.name}", file=sys.stderr, flush=True)
        jobs = os.environ.get("JOBS") or str(os.cpu_count())
        output_of(find("ninja"), "-C", self.folder, "--quiet", "-j", jobs, *names)

    def install(self, component: str, prefix: Path) -> None:
        output_of(find("cmake"), "--install", self.folder, "--component", component, "--prefix", prefix)
