"""OrtDevice, and the memory that a name such as "cuda" or "webgpu" stands for."""

import operator
from enum import IntEnum
from typing import Self

from lissom import _engine, providers
from lissom.errors import Error
from lissom.memory_info import OrtDeviceMemoryType, OrtMemoryInfo
from lissom.providers import Request

_NVIDIA = "CUDAExecutionProvider", "NvTensorRTRTXExecutionProvider"  # they share one memory
_CPU, _GPU, _FPGA, _NPU, _DML = range(5)
_TYPE_NAMES = "cpu", "gpu", "fpga", "npu", "dml"


class OrtDeviceVendorId(IntEnum):
    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


_TYPES = {name: number for number, name in enumerate(_TYPE_NAMES)} | {
    "cuda": _GPU,
    "webgpu": _GPU,
    "cann": _NPU,
}
_VENDORS = {
    "cuda": OrtDeviceVendorId.NVIDIA,
    "dml": OrtDeviceVendorId.MICROSOFT,
    "cann": OrtDeviceVendorId.HUAWEI,
    "webgpu": OrtDeviceVendorId.NONE,
}


def get_ort_device_type(device_type: str) -> int:
    if device_type not in _TYPES:
        raise ValueError(f"'{device_type}' is no type of device: there are {', '.join(_TYPES)}")
    return _TYPES[device_type]


def get_vendor_id_for_device_type(device_type: str) -> OrtDeviceVendorId | None:
    return _VENDORS.get(device_type)


class OrtDevice:
    """The CPU, or a provider's memory. It describes a device, which need not exist until it is used."""

    def __init__(self, c_ort_device: "OrtDevice | int", *numbers: int) -> None:
        """From another, from (type, memory type, index), or from (type, memory type, vendor, index)."""
        self._name: str
        self._numbers: tuple[int, ...]
        if isinstance(c_ort_device, OrtDevice):
            self._name, self._numbers = c_ort_device._name, c_ort_device._numbers
            return
        kind, memory, *rest = map(operator.index, (c_ort_device, *numbers))
        if not 0 <= kind < len(_TYPE_NAMES) or len(rest) not in (1, 2):
            raise ValueError(f"{(kind, *numbers)} describes no device")
        self._name = _TYPE_NAMES[kind]
        vendor = rest[0] if len(rest) == 2 else int(_VENDORS.get(self._name, 0))
        self._numbers = _GPU if kind == _DML else kind, memory, vendor, rest[-1]

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        """The name is "cpu", "gpu", "npu" or a provider's, long or short."""
        name = ort_device_name.lower().removesuffix("_buffer").removesuffix("_buf")
        vendor = vendor_id if vendor_id >= 0 else _VENDORS.get(name, 0)
        device = cls(_TYPES.get(name, _GPU), 0, vendor, device_id)
        device._name = name
        if name not in _TYPES:
            memory_of(device)  # refuses a name that is no provider's
        return device

    def device_type(self) -> int:
        return self._numbers[0]

    def mem_type(self) -> int:
        return self._numbers[1]

    def vendor_id(self) -> int:
        return self._numbers[2]

    def device_id(self) -> int:
        return self._numbers[3]

    device_mem_type, device_vendor_id = mem_type, vendor_id

    cpu = default_memory = staticmethod(lambda: _CPU)
    gpu = cuda = webgpu = staticmethod(lambda: _GPU)
    npu = cann = staticmethod(lambda: _NPU)
    fpga = staticmethod(lambda: _FPGA)
    dml = staticmethod(lambda: _DML)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OrtDevice) and (self._name, self._numbers) == (other._name, other._numbers)

    def __hash__(self) -> int:
        return hash(self._numbers)

    def __repr__(self) -> str:
        return f"OrtDevice.make({self._name!r}, {self.device_id()}, {self.vendor_id()})"

    def _get_c_device(self) -> Self:
        return self

    _ort_device = property(_get_c_device)


CPU_DEVICE = OrtDevice.make("cpu", 0)


def device_named(device_type: str | OrtDevice, device_id: int = 0, vendor_id: int = -1) -> OrtDevice:
    if isinstance(device_type, OrtDevice):
        return device_type
    return CPU_DEVICE if device_type == "cpu" else OrtDevice.make(device_type, device_id, vendor_id)


def memory_of(device: OrtDevice) -> _engine.Memory | None:
    """None for memory that the CPU can read."""
    if device.device_type() == _CPU or device.mem_type() != OrtDevice.default_memory():
        return None
    requests = _owners(device._name, device.device_id(), device.vendor_id())
    providers.locate(request.name for request in requests)
    problems = []
    for request in requests:
        try:
            return _engine.Memory(request)
        except Error as error:
            problems.append(error.reason)
    raise RuntimeError(
        f"there is no device '{device._name}': {problems[0] if problems else 'no provider has one'}"
    )


def memory_described(info: OrtMemoryInfo) -> _engine.Memory | None:
    """None for memory that the CPU can read."""
    if info._is_on_host():
        return None
    for device in providers.get_ep_devices():
        own = device.memory_info(OrtDeviceMemoryType.DEFAULT)
        if own and own._place() == info._place():
            return _engine.Memory(Request.of(device.ep_name, {}, [device]))
    return memory_of(OrtDevice.make(info.name, info.device_id))


def memory_name(provider: str) -> str:
    return "cuda" if provider in _NVIDIA else provider.lower().removesuffix("executionprovider")


def _owners(name: str, index: int, vendor: int) -> list[Request]:
    """The providers that may have the device's memory."""
    if name not in ("gpu", "npu"):
        return [Request.of(each, {"device_id": index}) for each in (_NVIDIA if name == "cuda" else [name])]
    devices = [
        each
        for each in providers.get_ep_devices()
        if each.has_own_memory
        and each.device.type.name.lower() == name
        and vendor in (0, each.device.vendor_id)
    ]
    return [Request.of(each.ep_name, {}, [each]) for each in devices[index:][:1]]
