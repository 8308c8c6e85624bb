"""The names and versions that the shim must have, so that an installer keeps it in ONNX Runtime's place."""

import importlib.metadata
import re
import tomllib
import warnings
from collections.abc import Iterator, Sequence
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

import lissom
from lissom.workbench.errors import InputError

MAIN = "onnxruntime"

# Distributions of ONNX Runtime, which all install the package onnxruntime. Plug-ins have similar names.
_BUILDS = re.compile(r"onnxruntime(-(gpu|directml|openvino|rocm|migraphx|cann|silicon|windowsml))?")


class Pin(NamedTuple):
    requirement: Requirement
    origin: str

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    def __str__(self) -> str:
        return f"{self.requirement.name}{self.requirement.specifier} (from {self.origin})"


def parse_pin(text: str) -> Pin:
    """From a requirement such as `onnxruntime-gpu<1.32`. The name may be left out, and so may `==`."""
    prefix = f"{MAIN}==" if text[:1].isdigit() else "" if text[:1].isalpha() else MAIN
    try:
        pin = Pin(Requirement(prefix + text), "--pin")
    except InvalidRequirement:
        raise InputError(f"'{text}' is not a requirement, as 'onnxruntime<1.32' is") from None
    if not _BUILDS.fullmatch(pin.name) and pin.name not in installed_builds():
        raise InputError(f"{pin.name} is not a distribution of ONNX Runtime, as onnxruntime-gpu is")
    return pin


def read_pins(file: Path) -> list[Pin]:
    """From a pyproject.toml, or from a requirements file and those that it includes."""
    try:
        if file.suffix == ".toml":
            lines = _project_lines(tomllib.loads(file.read_text("utf-8")), file)
        else:
            lines = list(_requirement_lines(file, set()))
    except ValueError as error:
        raise InputError(f"cannot read {file}: {error}") from None
    return list(_pins_among(lines, str(file)))


def installed_builds() -> dict[str, Distribution]:
    """The installed distributions that own the package onnxruntime, or that an earlier shim stands in for."""
    return {
        name: distribution
        for name, distribution in _installed().items()
        if is_shim(distribution)
        or f"\n{MAIN}/__init__.py," in "\n" + (distribution.read_text("RECORD") or "")
    }


def is_shim(distribution: Distribution) -> bool:
    return "+lissom." in (distribution.version or "")


def choose_versions(given: Sequence[Pin]) -> dict[str, Version]:
    """A version for onnxruntime, and for each other build that is installed or required."""
    installed = {name: Version(Version(build.version).public) for name, build in installed_builds().items()}
    required = [
        pin
        for name, distribution in _installed().items()
        if not is_shim(distribution)
        for pin in _pins_among(distribution.requires or (), name)
    ]
    others = sorted({*installed, *(pin.name for pin in (*given, *required))} - {MAIN})
    chosen: dict[str, Version] = {}
    for name in (*others, MAIN):
        preferred = [*([installed[name]] if name in installed else []), *chosen.values(), *installed.values()]
        wanted, needed = ([pin for pin in pins if pin.name == name] for pins in (given, required))
        chosen[name] = _choose(preferred, wanted, needed)
    return chosen


def _choose(preferred: list[Version], given: list[Pin], required: list[Pin]) -> Version:
    """Installed packages may contradict each other already, so only the user's own pins must hold."""
    for pins in ([*given, *required], given):
        for version in (*preferred, *_candidates(pins)):
            if all(_allows(pin, version) for pin in pins):
                if unmet := [str(pin) for pin in required if not _allows(pin, version)]:
                    conflict = f"no version meets all pins, and {version} does not meet {', '.join(unmet)}"
                    warnings.warn(conflict, stacklevel=1)
                return version
    raise InputError(f"no version meets {' and '.join(map(str, given))}")


def _allows(pin: Pin, version: Version) -> bool:
    return pin.requirement.specifier.contains(f"{version}+lissom", prereleases=True)


def _candidates(pins: Sequence[Pin]) -> list[Version]:
    """The release whose API Lissom has, then earlier ones, then later ones: the nearest first."""
    own = Version(lissom.get_version_string())
    versions = {own, *(Version(f"{own.major}.{minor}.0") for minor in range(own.minor))}
    for clause in (clause for pin in pins for clause in pin.requirement.specifier):
        try:
            named = Version(clause.version.removesuffix(".*"))
        except InvalidVersion:
            continue
        micro = named.micro + (clause.operator in (">", "!="))
        versions |= {Version(f"{named.major}.{named.minor}.{micro}")}
        versions |= {Version(named.public)}  # a pre-release, unless it equals the one above
    return sorted((v for v in versions if v <= own), reverse=True) + sorted(v for v in versions if v > own)


def _installed() -> dict[str, Distribution]:
    """Of namesakes, the one that comes first on Python's path."""
    found: dict[str, Distribution] = {}
    for distribution in importlib.metadata.distributions():
        if name := distribution.metadata.get_all("Name"):
            found.setdefault(canonicalize_name(name[0]), distribution)
    return found


def _pins_among(lines: Sequence[str], origin: str) -> Iterator[Pin]:
    for line in lines:
        try:
            pin = Pin(Requirement(line), origin)
        except InvalidRequirement:  # a path, an option, or old metadata
            continue
        marker = pin.requirement.marker
        if _BUILDS.fullmatch(pin.name) and (not marker or marker.evaluate({"extra": ""})):
            yield pin


def _project_lines(settings: dict[str, Any], file: Path) -> list[str]:
    """Optional pins may exclude each other, and Poetry's have another syntax, so those are only reported."""
    project = settings.get("project", {})
    lines: list[str] = project.get("dependencies", [])
    groups = [
        *project.get("optional-dependencies", {}).values(),
        *settings.get("dependency-groups", {}).values(),
    ]
    poetry = settings.get("tool", {}).get("poetry", {}).get("dependencies", {})
    others = [line for group in (*groups, poetry) for line in group if isinstance(line, str)]
    if names := sorted({pin.name for pin in _pins_among(others, str(file))}):
        advice = "outside project.dependencies. If you install that, give its version with --pin"
        warnings.warn(f"{file} also requires {' and '.join(names)} {advice}", stacklevel=1)
    return lines


def _requirement_lines(file: Path, seen: set[Path]) -> Iterator[str]:
    if file.resolve() in seen:
        return
    seen.add(file.resolve())
    data = file.read_bytes()  # PowerShell's `pip freeze >` writes UTF-16
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if included := re.fullmatch(r"(?:-[rc]|--requirement|--constraint)[\s=]*(.+)", line):
            yield from _requirement_lines(file.parent / included[1], seen)
        else:
            yield re.sub(r"\s--.*", "", line)
