"""Makes the GPU kit: its command, and an archive of as much of a checkout and its cache as that needs."""

import argparse
import importlib.metadata
import lzma
import re
import shutil
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import hosting, plugins, tables
from bench.corpus import CASES, call
from bench.environments import installed
from lissom.targets import TARGETS, TargetError
from tools.gpu_kit import run, weights
from tools.release import ROOT, wheels
from tools.release.build import Build
from tools.release.programs import ReleaseError

MOST_BYTES = 50_000_000

_CASES = *hosting.GPU_CASES, "minilm-int8", "silero-vad"
_PACKAGES = "ml_dtypes", "numpy", "onnx", "onnxruntime", "pytest", "rich", "typer"
_SOURCES = (
    "pyproject.toml requirements/providers.txt bench/*.py tools/gpu_kit/*.py tests/conftest.py "
    "tests/support/*.py tests/providers/*.py"
)
# The parts of packages that nothing in the kit loads.
_UNUSED = re.compile(
    r"__pycache__|\.(pyi|h|a|cc|proto3?)$|^bin/|/tests/|^onnx/(backend/test|test)/|^lissom/(lib/|_engine\.cp)"
    r"|^onnxruntime/(quantization|tools|transformers)/|^onnxruntime/capi/libonnxruntime\.so"
)
# Most of the kit is machine code, which zip leaves too large.
_FILTERS = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 1}]

Entries = Iterator[tuple[Path, str]]  # files, and their names in the archive


def _tree(folder: Path, name: str, pattern: str = "**/*") -> Entries:
    for path in sorted(filter(Path.is_file, folder.glob(pattern))):
        inside = path.relative_to(folder).as_posix()
        if not _UNUSED.search(inside):
            yield path, f"{name}/{inside}".lstrip("/")


def _packages() -> Path:
    """For Python 3.12, in the versions that this environment has."""
    wanted = [f"{name}=={importlib.metadata.version(name)}" for name in _PACKAGES]
    platforms = (f"--platform=manylinux_2_{minor}_x86_64" for minor in range(17, 29))
    flags = (
        "--quiet",
        "--no-compile",
        "--disable-pip-version-check",
        "--only-binary=:all:",
        "--python-version=3.12",
    )
    pip = sys.executable, "-I", "-m", "pip", "install", *flags, *platforms, "--platform=manylinux2014_x86_64"
    return installed("gpu-kit", wanted, lambda folder: call(*pip, "--target", folder, *wanted))


def _module(work: Path) -> Path:
    """The release's build of the engine for Python 3.12, which needs only an old glibc."""
    build = Build(TARGETS["linux-x64"])
    build.configure(wheels.cmake_settings(build.target))
    build.make("_engine_abi3")
    build.install("abi3", work / "module")
    return work / "module"


def _contents(work: Path) -> Entries:
    (work / "version.txt").write_text(tables.software())
    yield work / "version.txt", "version.txt"
    yield from _tree(_module(work), "python")
    yield from _tree(ROOT / "python", "python", "lissom/**/*")
    yield from _tree(_packages(), "python")
    for pattern in _SOURCES.split():
        yield from _tree(ROOT, "", pattern)
    for pattern in "installed.txt", "onnxruntime_ep_webgpu*/**/*":
        yield from _tree(plugins.packages(), ".cache/plugins/packages", pattern)
    yield wheels.from_conda_forge("linux-64", "libvulkan-loader") / "lib" / run.LOADER, f"vulkan/{run.LOADER}"
    for name in _CASES:
        weights.shrink(CASES[name].build().folder, work / "sketches" / name)
    yield from _tree(work / "sketches", "sketches")


def make(folder: Path) -> int:
    """Returns its size. An earlier kit is replaced only by one that is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        made = [Path(name, run.ARCHIVE), Path(shutil.copy(run.__file__, name))]
        with (
            lzma.open(made[0], "w", filters=_FILTERS) as packed,
            tarfile.open(fileobj=packed, mode="w", dereference=True) as archive,
        ):
            for path, inside in _contents(Path(name)):
                archive.add(path, inside)
        if (size := sum(path.stat().st_size for path in made)) > MOST_BYTES:
            raise ReleaseError(f"the kit has {size} bytes, and may have {MOST_BYTES}")
        for path in made:
            path.replace(folder / path.name)
    return size


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_kit", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "build" / "gpu-kit", metavar="FOLDER")
    asked = parser.parse_args()
    if sysconfig.get_platform() != "linux-x86_64":
        raise ReleaseError("the kit is made on Linux x86-64, as it takes the plug-in that is installed here")
    size = make(asked.output.resolve())
    print(f"{asked.output}: {size / 1e6:.1f} MB. On the GPU's machine: python3.12 {asked.output.name}/run.py")


if __name__ == "__main__":
    try:
        main()
    except (ReleaseError, TargetError, OSError) as error:
        sys.exit(f"error: {error}")
