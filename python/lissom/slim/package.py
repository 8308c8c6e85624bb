"""From a plan to a folder with the libraries, headers and runner."""

import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lissom import targets
from lissom.slim import checks, folder, sizes, toolchain
from lissom.slim.plan import CONFIG_NAME, Plan
from lissom.workbench import InputError
from lissom.workbench.progress import Progress, silent


@dataclass(frozen=True)
class Report:
    operators: list[str]
    features: list[str]
    checks: list[checks.Check]
    """Empty if this machine cannot run the build."""
    library: Path | None
    """The shared library. None if a check failed, and nothing was written."""
    size: int
    components: dict[str, int]
    """Empty if the linker wrote no map."""


def build(
    plan: Plan,
    output: Path,
    *,
    target: str | None = None,
    isas: Sequence[str] | None = None,
    quick: bool = False,
    trial: checks.Trial | None = None,
    build_folder: Path | None = None,
    jobs: int = 0,
    progress: Progress = silent,
) -> Report:
    """Builds, checks the result if this machine runs it, and only then writes to `output`."""
    trial = trial or checks.Trial()
    trial.arrays()
    platform = _platform(target)
    known = ["portable", *toolchain.instruction_sets(platform)]
    if unknown := [name for name in isas or () if name not in known]:
        raise InputError(
            f"{target or 'this machine'} has no instruction set '{unknown[0]}': it has {', '.join(known)}"
        )
    folder.check_writable(output)
    parent = build_folder or toolchain.default_folder(isas, quick)
    parts = [targets.find(name) for name in platform.parts] if platform and platform.parts else [platform]
    builds = [toolchain.Build.of(parent, part, isas, quick) for part in parts]
    selected = plan.selection.files(_command(output, target, isas, quick))

    with tempfile.TemporaryDirectory(prefix="lissom-") as scratch:
        staged = [Path(scratch) / f"part{number}" for number in range(len(builds))]
        for one, prefix in zip(builds, staged, strict=True):
            maps = one.make(selected, prefix, jobs, progress)
        package = staged[0]
        if len(staged) > 1:
            folder.join_universal(staged, package := Path(scratch) / "universal")
        (package / CONFIG_NAME).write_bytes(plan.config())

        results = []
        if not platform or targets.host() in parts:
            for done, model in enumerate(plan.models):
                progress("checking", done, len(plan.models))
                results.append(checks.check(package, model, trial, narrowed=isas is not None))
        passed = all(result.outcome != "failed" for result in results)
        if passed:
            folder.publish(package, output)

        library = checks.shared_library(package)
        size = library.stat().st_size
        return Report(
            plan.selection.operators(),
            plan.selection.features(),
            results,
            output / "lib" / library.name if passed else None,
            size,
            sizes.by_component(maps[0], maps[1], toolchain.sources(), size) if maps else {},
        )


def _platform(target: str | None) -> targets.Target | None:
    try:
        return targets.find(target) if target else None
    except targets.TargetError as error:
        if target and target.startswith(("android", "ios")):
            error.add_note(
                f"for a slim one, run `lissom slim MODEL... --write-config {CONFIG_NAME}`, "
                f"and give CMake -DLISSOM_REQUIRED_OPERATORS={CONFIG_NAME}"
            )
        raise


def _command(output: Path, target: str | None, isas: Sequence[str] | None, quick: bool) -> str:
    """Makes the same build again, from the folder in which this one was asked for."""
    place = f"./{output}" if str(output).startswith("-") else str(output)
    words = ["lissom", "slim", "-o", place]
    if target:
        words += ["--target", target]
    if isas is not None:
        words += ["--isa", ",".join(isas) or "portable"]
    if quick:
        words.append("--quick")
    return shlex.join([*words, f"{place}/{CONFIG_NAME}"])
