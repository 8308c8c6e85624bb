"""Cross-builds Lissom's artifacts. They reach the output folder only if all of them pass the check."""

import argparse
import datetime
import hashlib
import os
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lissom import targets
from lissom.targets import TARGETS, Target

from . import ROOT, archives, check, programs, trees, wheels
from .build import Build
from .programs import ReleaseError


class Release:
    """Makes artifacts in `work`/out."""

    def __init__(self, version: str, ort_headers: Path | None, with_wheels: bool, work: Path) -> None:
        self.version = version
        self.ort_headers = ort_headers
        self.with_wheels = with_wheels
        self.work = work
        self.out = work / "out"
        self.out.mkdir()
        self.staged: dict[Target, Path] = {}

    def make(self, chosen: list[Target]) -> None:
        if self.with_wheels:
            _, skeleton = wheels.pack_sdist(self.version, self.work, self.out)
        for target in chosen:
            tree = self.stage(target)
            archives.pack(tree / "archive", target, self.version, self.out)
            for abi in self.abis(target):
                wheels.pack([skeleton, tree / abi.name], target, abi, self.version, self.out)
        if set(archives.JAR_ENTRIES) <= {target.name for target in self.staged}:
            archives.pack_jar(
                {t: tree / "archive" for t, tree in self.staged.items()}, self.version, self.out
            )

    def abis(self, target: Target) -> tuple[wheels.Abi, ...]:
        return wheels.ABIS if self.with_wheels and target.name in wheels.PLATFORMS else ()

    def stage(self, target: Target) -> Path:
        """A folder with the tree of the target's archive, and one for each of its wheels."""
        tree = self.work / target.name
        if target in self.staged:
            return tree
        if target.parts:
            trees.join_universal([self.stage(TARGETS[part]) for part in target.parts], tree)
        else:
            build = Build(target)
            settings: dict[str, object] = {
                "LISSOM_PRERELEASE": self.version,
                "LISSOM_ORT_HEADERS": self.ort_headers or "",
                "LISSOM_STATIC_HAS_RUNTIME": "ON",
            }
            build.configure(settings | (wheels.cmake_settings(target) if self.abis(target) else {}))
            build.make("lissom_package", *(f"_engine_{abi.name}" for abi in self.abis(target)))
            archives.stage(build, tree / "archive")
            for abi in self.abis(target):
                wheels.stage(build, abi, tree / abi.name)
        self.staged[target] = tree
        return tree


def publish(made: Path, folder: Path) -> None:
    """Moves the artifacts in, and lists the checksums of all that the folder then holds."""
    folder.mkdir(exist_ok=True)
    for artifact in sorted(made.iterdir()):
        print(artifact.replace(folder / artifact.name))
    files = [file for file in sorted(folder.glob("lissom-*")) if file.is_file()]
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files]
    (made / "SHA256SUMS").write_text("".join(lines))
    (made / "SHA256SUMS").replace(folder / "SHA256SUMS")


def version(nightly: bool) -> str:
    release: str = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    return f"{release}.dev{datetime.datetime.now(datetime.UTC):%Y%m%d}" if nightly else release


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.release", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"by default all: {', '.join(TARGETS)}")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", metavar="FOLDER")
    parser.add_argument("--nightly", action="store_true", help="add .dev and today's date to the version")
    parser.add_argument("--no-wheels", action="store_true", help="leave out the wheels and the sdist")
    parser.add_argument("--ort-headers", type=Path, metavar="FOLDER", help="add ONNX Runtime's own headers")
    arguments = parser.parse_args()

    chosen = [targets.find(name) for name in dict.fromkeys(arguments.targets or TARGETS)]
    with_wheels = not arguments.no_wheels and any(target.name in wheels.PLATFORMS for target in chosen)
    headers = arguments.ort_headers and arguments.ort_headers.resolve()
    if headers and not (headers / "onnxruntime_c_api.h").is_file():
        raise ReleaseError(f"there is no onnxruntime_c_api.h in {headers}")
    targets.zig()
    for name in ["cmake", "ninja", "llvm-objcopy", *(["micromamba"] if with_wheels else [])]:
        programs.find(name)
    for name in ["nanobind", "scikit_build_core", "wheel"] if with_wheels else []:
        programs.require_package(name)

    output = arguments.output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_work_folder(output)) as work:
        release = Release(version(arguments.nightly), headers, with_wheels, Path(work))
        release.make(chosen)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            faults = [fault for found in pool.map(check.faults, release.out.iterdir()) for fault in found]
        if faults:
            raise ReleaseError("\n".join(["the artifacts fail their check:", *sorted(faults)]))
        publish(release.out, output)


def _work_folder(output: Path) -> Path:
    """On the output's file system, so that an artifact arrives whole, and outside what the sdist takes in."""
    inside = output.is_relative_to(ROOT)
    folder = ROOT / "build" if inside else output.parent
    folder.mkdir(exist_ok=True)
    return folder


if __name__ == "__main__":
    try:
        main()
    except (targets.TargetError, ReleaseError, OSError) as error:
        sys.exit(f"error: {error}")
