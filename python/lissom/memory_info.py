"""OrtMemoryInfo, which describes a kind of memory, and its enumerations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from lissom import _engine
from lissom.enums import NamedInt
from lissom.errors import as_runtime_errors


class OrtAllocatorType(NamedInt):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(NamedInt):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(NamedInt):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(NamedInt):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


@dataclass(init=False, unsafe_hash=True)
class OrtMemoryInfo:
    """The memory need not exist until it is used."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType
    device_type: OrtMemoryInfoDeviceType
    device_mem_type: OrtDeviceMemoryType
    device_vendor_id: int

    def __init__(
        self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType
    ) -> None:
        """For the names that ONNX Runtime knows, such as "Cpu" and "Cuda". create_v2() takes any."""
        with as_runtime_errors():
            self._describe(*_engine.memory_named(name, int(allocator_type), device_id, int(mem_type)))

    @classmethod
    def create_v2(
        cls,
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
    ) -> Self:
        """The alignment is the allocator's to choose."""
        mem_type = OrtMemType.DEFAULT if device_mem_type == OrtDeviceMemoryType.DEFAULT else OrtMemType.CPU
        return cls._of((name, allocator_type, device_id, mem_type, device_type, device_mem_type, vendor_id))

    @classmethod
    def _of(cls, fields: Sequence[Any]) -> Self:
        """From the engine's description."""
        info = cls.__new__(cls)
        info._describe(*fields)
        return info

    def _describe(
        self, name: str, allocator: int, index: int, use: int, device: int, access: int, vendor: int
    ) -> None:
        self.name, self.device_id, self.device_vendor_id = name, index, vendor
        self.allocator_type, self.mem_type = OrtAllocatorType(allocator), OrtMemType(use)
        self.device_type, self.device_mem_type = OrtMemoryInfoDeviceType(device), OrtDeviceMemoryType(access)

    def _is_on_host(self) -> bool:
        return (
            self.device_type == OrtMemoryInfoDeviceType.CPU
            or self.device_mem_type == OrtDeviceMemoryType.HOST_ACCESSIBLE
        )

    def _place(self) -> tuple[int, ...]:
        """Equal for two descriptions of one memory."""
        return self.device_type, self.device_mem_type, self.device_vendor_id, self.device_id
