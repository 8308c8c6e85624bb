"""The sdist, and the wheels: a wheel without binaries, which the build backend makes, plus each target's."""

import importlib.metadata
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lissom.targets import Target

from . import ROOT
from .build import Build
from .programs import find, output_of
from .trees import files_in, write_notices


class Platform(NamedTuple):
    tags: tuple[str, ...]
    conda: str  # whose Python headers fit; they do not depend on the C library


PLATFORMS = {
    "linux-x64": Platform(("manylinux_2_17_x86_64", "manylinux2014_x86_64"), "linux-64"),
    "linux-aarch64": Platform(("manylinux_2_17_aarch64", "manylinux2014_aarch64"), "linux-aarch64"),
    "linux-x64-musl": Platform(("musllinux_1_2_x86_64",), "linux-64"),
    "linux-aarch64-musl": Platform(("musllinux_1_2_aarch64",), "linux-aarch64"),
    "osx-arm64": Platform(("macosx_11_0_arm64",), "osx-arm64"),
    "osx-x86_64": Platform(("macosx_11_0_x86_64",), "osx-64"),
    "osx-universal2": Platform(("macosx_11_0_universal2",), ""),
    "win-x64": Platform(("win_amd64",), "win-64"),
}


class Abi(NamedTuple):
    name: str  # as cmake/CrossModules.cmake has it
    python: str
    tag: str


# nanobind has the stable ABI from CPython 3.12, so two wheels cover 3.11 and all later.
ABIS = Abi("cp311", "3.11", "cp311-cp311"), Abi("abi3", "3.12", "cp312-abi3")


def cmake_settings(target: Target) -> dict[str, object]:
    """Fetches the target's Python and numpy, of which the build reads only headers and import libraries."""
    nanobind = importlib.metadata.distribution("nanobind").locate_file("nanobind")
    settings: dict[str, object] = {"SKBUILD": "ON", "LISSOM_BUILD_PYTHON": "ON", "LISSOM_NANOBIND": nanobind}
    for abi in ABIS:
        prefix = from_conda_forge(PLATFORMS[target.name].conda, f"python={abi.python}")
        settings[f"LISSOM_PYTHON_{abi.name}"] = prefix
    numpy = from_conda_forge(PLATFORMS[target.name].conda, "numpy=2")
    settings["LISSOM_NUMPY_HEADERS"] = next(numpy.glob("**/numpy/_core/include"))
    return settings


def from_conda_forge(platform: str, package: str) -> Path:
    prefix = ROOT / "build" / "cross" / "python" / f"{platform}-{package.replace('=', '-')}"
    if not (prefix / "complete").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        options = "--yes", "--quiet", "--no-deps", "--no-pyc", "--override-channels", "--channel=conda-forge"
        command = find("micromamba"), "create", *options, "--platform", platform, "--prefix", prefix, package
        output_of(*command, variables={"CONDA_OVERRIDE_OSX": "11.0"})
        (prefix / "complete").touch()
    return prefix


def pack_sdist(version: str, work: Path, folder: Path) -> tuple[Path, Path]:
    """The sdist with this version, and the unpacked contents of the wheel that it gives without CMake."""
    with tarfile.open(_backend("build_sdist", ROOT, work)) as unstamped:
        unstamped.extractall(work / "sources", filter="data")
    (sources,) = (work / "sources").iterdir()
    (sources / "PKG-INFO").unlink()
    project = sources / "pyproject.toml"
    project.write_text(re.sub(r"(?m)^version = .*$", f'version = "{version}"', project.read_text(), count=1))
    shutil.unpack_archive(_backend("build_wheel", sources, work), work / "skeleton", "zip")
    return _backend("build_sdist", sources, folder), work / "skeleton"


def _backend(hook: str, sources: Path, folder: Path) -> Path:
    call = (
        f"import sys, scikit_build_core.build as b; print(b.{hook}(sys.argv[1], {{'wheel.cmake': 'false'}}))"
    )
    return folder / output_of(sys.executable, "-c", call, folder, folder=sources).splitlines()[-1]


def stage(build: Build, abi: Abi, tree: Path) -> None:
    """What CMake adds to a wheel."""
    build.install("python", tree)
    build.install(abi.name, tree)
    # A wheel holds no links, and would store the library once for each of its names.
    for link in filter(Path.is_symlink, files_in(tree)):
        link.unlink()


def pack(trees: Sequence[Path], target: Target, abi: Abi, version: str, folder: Path) -> None:
    platforms = PLATFORMS[target.name].tags
    with tempfile.TemporaryDirectory() as name:
        for tree in trees:
            shutil.copytree(tree, name, dirs_exist_ok=True)
        about = Path(name) / f"lissom-{version}.dist-info"
        (about / "RECORD").unlink()
        lines = ["Wheel-Version: 1.0", "Generator: lissom", "Root-Is-Purelib: false"]
        lines += [f"Tag: {abi.tag}-{platform}" for platform in platforms]
        (about / "WHEEL").write_text("\n".join([*lines, ""]))
        (about / "licenses").mkdir(exist_ok=True)
        write_notices(about / "licenses" / "ThirdPartyNotices.txt", target, {"nanobind": _nanobind_licence()})
        output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", folder, name)


def _nanobind_licence() -> Path:
    files = importlib.metadata.files("nanobind") or []
    return next(Path(file.locate()) for file in files if file.parts[-2:] == ("licenses", "LICENSE"))
