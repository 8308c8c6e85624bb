"""Execution providers: the plug-ins that are installed, and their devices. See docs/providers.md."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from lissom import _engine
from lissom.enums import NamedInt
from lissom.errors import as_runtime_errors
from lissom.memory_info import OrtDeviceMemoryType, OrtMemoryInfo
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


class OrtDeviceEpIncompatibilityReason(NamedInt):
    """The bits of a mask."""

    NONE = 0
    DRIVER_INCOMPATIBLE = 1
    DEVICE_INCOMPATIBLE = 2
    MISSING_DEPENDENCY = 4
    UNKNOWN = -(2**31)


class OrtSyncStream:
    """A queue of work on a device, from OrtEpDevice.create_sync_stream()."""

    def __init__(self, stream: _engine.Stream) -> None:
        self._stream = stream

    def get_handle(self) -> int:
        """The vendor's own object, such as a cudaStream_t. It lasts as long as this."""
        return self._stream.handle()


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    vendor_id: int
    vendor: str
    device_id: int
    metadata: dict[str, str]
    description: str
    _handle: object = field(repr=False, compare=False)


@dataclass(frozen=True)
class OrtEpDevice:
    """A provider on one piece of hardware."""

    ep_name: str
    ep_vendor: str
    ep_metadata: dict[str, str]
    ep_options: dict[str, str]
    device: OrtHardwareDevice
    _memory: OrtMemoryInfo | None = field(repr=False)
    _pinned_memory: OrtMemoryInfo | None = field(repr=False)
    _handle: object = field(repr=False, compare=False)

    @property
    def has_own_memory(self) -> bool:
        return self._memory is not None and not self._memory._is_on_host()

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> OrtMemoryInfo | None:
        """None if the provider has no such memory."""
        return self._memory if memory_type == OrtDeviceMemoryType.DEFAULT else self._pinned_memory

    def create_sync_stream(self) -> OrtSyncStream:
        with as_runtime_errors():
            return OrtSyncStream(_engine.Stream(self._handle))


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
    """Those whose plug-ins load and find a device, and last the CPU. This loads all that are installed."""
    return [*(status.name for status in survey() if status.devices), CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """All that Lissom knows of, whether installed or not. This loads no package's plug-in."""
    names = [status.name for status in _survey(loads=False) if status.package or not status.problem]
    return [*dict.fromkeys([*names, *installed_packages()]), CPU_PROVIDER]


def get_device() -> str:
    """ "GPU" where ONNX Runtime's builds for NVIDIA's and AMD's GPUs would say so, or else "CPU"."""
    gpus = {"CUDAExecutionProvider", "NvTensorRTRTXExecutionProvider", "MIGraphXExecutionProvider"}
    return "GPU" if gpus.intersection(get_available_providers()) else "CPU"


def get_ep_devices() -> list[OrtEpDevice]:
    """The CPU's, then those of all plug-ins, which this loads."""
    return [device_from(_engine.cpu_device()), *(device for status in survey() for device in status.devices)]


def get_hardware_devices() -> list[OrtHardwareDevice]:
    """The CPU first."""
    return [_hardware(*fields) for fields in _engine.hardware_devices()]


def get_hardware_device_ep_incompatibility_details(
    ep_name: str, hardware_device: OrtHardwareDevice
) -> dict[str, Any]:
    """Why a provider that is loaded cannot use the hardware. The mask is 0 if it names no reason."""
    reasons, notes, code = _engine.objection_to(ep_name, hardware_device._handle)
    return {"reasons_bitmask": reasons, "notes": notes or None, "error_code": code}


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
        ProviderStatus(name, package, library, version, problem, list(map(device_from, devices)))
        for name, package, library, version, problem, devices in _engine.survey_providers(loads)
    ]


def _hardware(kind: int, *fields: Any) -> OrtHardwareDevice:
    return OrtHardwareDevice(OrtHardwareDeviceType(kind), *fields)


def device_from(fields: Sequence[Any]) -> OrtEpDevice:
    """From the engine's description."""
    name, vendor, metadata, options, hardware, *memories, handle = fields
    own, pinned = (OrtMemoryInfo._of(memory) if memory else None for memory in memories)
    return OrtEpDevice(name, vendor, metadata, options, _hardware(*hardware), own, pinned, handle)
