"""The machines that cross builds are tested on, and how a program is run on each."""

import functools
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from bench.cache import CACHE
from lissom import targets
from tools.release.build import Build

GTEST_SOURCES = Path("/usr/src/googletest/googletest")


def needs(path, package):
    if not (path and Path(path).exists()):
        pytest.fail(f"something is missing; on Debian: apt install {package}", pytrace=False)
    return str(path)


@dataclass(frozen=True)
class Machine:
    name: str
    target_name: str
    instruction_set: str | None = "portable"  # that Lissom should choose; None where that depends on the host
    qemu: tuple[str, str] | None = None  # the architecture and the CPU
    loader: tuple[str, str] | None = None  # a path that the target's C library has, and its Debian package

    @property
    def target(self):
        return targets.find(self.target_name)

    @property
    def byte_order(self):
        return ">" if self.target.processor == "s390x" else "<"

    def launcher(self):
        root = self.loader and needs(*self.loader)
        if self.qemu:
            program = needs(shutil.which(f"qemu-{self.qemu[0]}"), "qemu-user")
            return [program, "-cpu", self.qemu[1], *(["-L", Path(root).parent.parent] if root else [])]
        if self.target.system == "Windows":
            return [needs(shutil.which("wine64") or shutil.which("wine") or "/usr/lib/wine/wine64", "wine64")]
        return []

    def run(self, *command, check=True, folder=None, **variables):
        wine = {"WINEPREFIX": str(CACHE / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
        environment = os.environ | wine | {"LC_ALL": "C.UTF-8"} | variables
        environment.pop("PYTHONPATH", None)
        done = subprocess.run(
            [*self.launcher(), *command],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=1800,
        )
        assert not check or done.returncode == 0, (
            f"{command[0]} ended with {done.returncode}:\n{done.stdout[-6000:]}\n{done.stderr[-2000:]}"
        )
        return done

    def program(self, name):
        """Builds the target's programs, unless they are up to date."""
        self.launcher()
        return _built(self.target).folder / self.target.executable(name)


@functools.cache
def _built(target):
    build = Build(target)
    build.configure({"LISSOM_GTEST_SOURCES": needs(GTEST_SOURCES, "googletest")})
    build.make("onnxruntime", "lissom-run", "run_cases", "cross_kernels_test")
    return build


def _debian(triplet, architecture):
    return f"/usr/{triplet}/lib/libc.so.6", f"libc6-{architecture}-cross"


_ARM64 = _debian("aarch64-linux-gnu", "arm64")

MACHINES = {
    machine.name: machine
    for machine in [
        Machine("x64", "linux-x64", None),
        Machine("x64-without-avx", "linux-x64", qemu=("x86_64", "qemu64")),
        Machine("i686", "linux-i686", loader=("/lib32/libc.so.6", "libc6-i386")),
        Machine("musl", "linux-x64-musl", None, loader=("/lib/ld-musl-x86_64.so.1", "musl")),
        Machine("windows", "win-x64", None),
        Machine("aarch64-neon", "linux-aarch64", "neon", ("aarch64", "cortex-a53"), _ARM64),
        Machine("aarch64-dotprod", "linux-aarch64", "dotprod", ("aarch64", "neoverse-n1"), _ARM64),
        Machine("aarch64-i8mm", "linux-aarch64", "i8mm", ("aarch64", "max"), _ARM64),
        Machine(
            "armv7", "linux-armv7", "portable", ("arm", "cortex-a9"), _debian("arm-linux-gnueabihf", "armhf")
        ),
        Machine(
            "ppc64le",
            "linux-ppc64le",
            "portable",
            ("ppc64le", "power8"),
            _debian("powerpc64le-linux-gnu", "ppc64el"),
        ),
        Machine("s390x", "linux-s390x", "portable", ("s390x", "qemu"), _debian("s390x-linux-gnu", "s390x")),
        Machine(
            "riscv64",
            "linux-riscv64",
            "portable",
            ("riscv64", "rv64"),
            _debian("riscv64-linux-gnu", "riscv64"),
        ),
    ]
}
