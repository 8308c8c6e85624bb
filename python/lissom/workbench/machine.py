"""What this machine can run models on."""

import contextlib
import platform
from dataclasses import dataclass
from pathlib import Path

from lissom import _engine, datasets, providers
from lissom.errors import Error
from lissom.options import SessionOptions
from lissom.session import InferenceSession


@dataclass(frozen=True)
class Cpu:
    name: str
    threads: int
    instruction_sets: list[str]
    """Those that it has and that Lissom has kernels for."""
    active: str


@dataclass(frozen=True)
class ProviderDevice:
    hardware: str
    has_own_memory: bool
    problem: str
    """Why the provider fails to start on it."""


@dataclass(frozen=True)
class Plugin:
    provider: str
    version: str
    library: str
    """Empty if it is not installed."""
    problem: str
    """The cause and the remedy, if it has no device."""
    devices: list[ProviderDevice]

    @property
    def usable(self) -> bool:
        return any(not device.problem for device in self.devices)


@dataclass(frozen=True)
class Machine:
    cpu: Cpu
    accelerators: list[str]
    """The GPUs and NPUs, whether or not a provider takes them."""
    plugins: list[Plugin]


def devices() -> Machine:
    """Loads each plug-in that is installed, and starts it on each of its devices."""
    cpu = Cpu(
        _cpu_name(), _engine.default_thread_count(), _engine.instruction_sets(), _engine.instruction_set()
    )
    plugins = [
        Plugin(status.name, status.version, status.library, status.problem, list(map(_probe, status.devices)))
        for status in providers.survey()
    ]
    return Machine(cpu, [device.description for device in providers.get_hardware_devices()[1:]], plugins)


def _probe(device: providers.OrtEpDevice) -> ProviderDevice:
    options = SessionOptions(log_severity_level=4)
    options.add_provider_for_devices([device], {})
    options.add_session_config_entry("lissom.may_skip_providers", "0")
    problem = ""
    try:
        InferenceSession(datasets.get_example("sigmoid.onnx"), options)
    except Error as error:
        problem = error.reason
    return ProviderDevice(device.device.description, device.has_own_memory, problem)


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            key, _, value = line.partition(":")
            if key.strip() == "model name":
                return value.strip()
    return platform.processor() or platform.machine()
