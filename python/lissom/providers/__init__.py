"""Execution providers: the plug-ins that are installed, and their devices. See docs/providers.md."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from lissom import _engine
from lissom.enums import NamedInt
from lissom.providers import packages as provider_packages

CPU_PROVIDER = "CPUExecutionProvider"
AUTO = "auto"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]

forgiving = False
"""Whether a provider that cannot be had is only a warning, as programs for ONNX Runtime expect."""


class OrtHardwareDeviceType(NamedInt):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtExecutionProviderDevicePolicy(NamedInt):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    vendor_id: int
    vendor: str
    device_id: int
    metadata: dict[str, str]
    description: str


@dataclass(frozen=True)
class OrtEpDevice:
    """A provider on one piece of hardware."""

    ep_name: str
    ep_vendor: str
    ep_metadata: dict[str, str]
    ep_options: dict[str, str]
    device: OrtHardwareDevice
    has_own_memory: bool
    _handle: object = field(repr=False, compare=False)


@dataclass(frozen=True)
class ProviderStatus:
    name: str
    package: str
    library: str
    """Empty if none is installed."""
    version: str
    problem: str
    """The cause and the remedy, if it has no device."""
    devices: list[OrtEpDevice]


class Request(NamedTuple):
    """One provider that a session asks for."""

    name: str
    options: dict[str, str]
    handles: Sequence[object] = ()

    @classmethod
    def of(cls, name: str, options: Mapping[str, Any], devices: Iterable[OrtEpDevice] = ()) -> "Request":
        if not isinstance(name, str) or not isinstance(options, Mapping):
            raise ValueError("a provider is a name, or a name with a dict of options")
        texts = {str(key): str(value) for key, value in options.items()}
        return cls(_engine.canonical_provider_name(name), texts, [device._handle for device in devices])


def register_execution_provider_library(registration_name: str, library_path: str | os.PathLike[str]) -> None:
    """Loads a plug-in. Those of installed packages need no registration."""
    _engine.register_provider_library(registration_name, os.fsencode(library_path))


def unregister_execution_provider_library(registration_name: str) -> None:
    """Sessions and values that use the plug-in keep working."""
    _engine.unregister_provider_library(registration_name)


def get_available_providers() -> list[str]:
    """Those that are installed or registered, and last the CPU. This loads no package's plug-in."""
    statuses = _survey(loads=False)
    unusable = {status.name for status in statuses if status.library and status.problem}
    names = [status.name for status in statuses if not status.problem] + list(installed_packages())
    return [*(name for name in dict.fromkeys(names) if name not in unusable), CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """All that Lissom knows of, whether installed or not."""
    return [*dict.fromkeys([status.name for status in _survey(loads=False)] + get_available_providers())]


def get_device() -> str:
    """ "GPU" where ONNX Runtime's builds for NVIDIA's and AMD's GPUs would say so, or else "CPU"."""
    gpus = {"CUDAExecutionProvider", "NvTensorRTRTXExecutionProvider", "MIGraphXExecutionProvider"}
    return "GPU" if gpus.intersection(get_available_providers()) else "CPU"


def get_ep_devices() -> list[OrtEpDevice]:
    """The CPU's, then those of all plug-ins, which this loads."""
    return [_device(*_engine.cpu_device()), *(device for status in survey() for device in status.devices)]


def get_hardware_devices() -> list[OrtHardwareDevice]:
    """The CPU first."""
    return [_hardware(*fields) for fields in _engine.hardware_devices()]


def survey() -> list[ProviderStatus]:
    """Loads each plug-in that is installed. The well-known providers that are not are listed too."""
    locate(installed_packages())
    return _survey(loads=True)


def installed_packages() -> dict[str, str]:
    """The module that holds each provider's plug-in. Those of well-known providers are not imported."""
    known = {status.package: status.name for status in _survey(loads=False) if status.package}
    installed = provider_packages.installed(known)
    found = {name: package for package, name in known.items() if package in installed}
    for package in sorted(installed - known.keys()):
        with contextlib.suppress(Exception):  # the name alone does not make it a plug-in
            found |= dict.fromkeys(provider_packages.load(package).get_ep_names(), package)
    return found


def package_folders() -> list[str]:
    """Where those modules are installed."""
    specs = map(provider_packages.find, installed_packages().values())
    return sorted({os.path.dirname(os.path.dirname(spec.origin)) for spec in specs if spec and spec.origin})


def locate(names: Iterable[str]) -> None:
    """Tells the engine where these providers' packages, if they are installed, have their plug-ins."""
    wanted = set(names) - {CPU_PROVIDER}
    packages = installed_packages() if wanted else {}
    for name in packages.keys() & wanted:
        try:
            path, problem = os.fsencode(provider_packages.load(packages[name]).get_library_path()), ""
        except Exception as error:
            path, problem = b"", f"its package {packages[name]} is broken, so install it again: {error!r}"
        _engine.announce_provider(name, path, problem)


def requests_in(providers: Providers | None, options: Sequence[Mapping[str, Any]] | None) -> list[Request]:
    """Reads InferenceSession's arguments."""
    entries = [providers] if isinstance(providers, str) else list(providers or ())
    if options and (len(options) != len(entries) or not all(isinstance(entry, str) for entry in entries)):
        raise ValueError("provider_options needs one dict for each name in providers")
    if not all(
        isinstance(entry, str) or (isinstance(entry, Sequence) and len(entry) == 2) for entry in entries
    ):
        raise ValueError("a provider is a name, or a name with a dict of options")
    return [
        Request.of(entry, options[i] if options else {}) if isinstance(entry, str) else Request.of(*entry)
        for i, entry in enumerate(entries)
    ]


def _survey(loads: bool) -> list[ProviderStatus]:
    return [
        ProviderStatus(name, package, library, version, problem, [_device(*fields) for fields in devices])
        for name, package, library, version, problem, devices in _engine.survey_providers(loads)
    ]


def _hardware(kind: int, *fields: Any) -> OrtHardwareDevice:
    return OrtHardwareDevice(OrtHardwareDeviceType(kind), *fields)


def _device(*fields: Any) -> OrtEpDevice:
    name, vendor, metadata, options, hardware, has_own_memory, handle = fields
    return OrtEpDevice(name, vendor, metadata, options, _hardware(*hardware), has_own_memory, handle)
