"""The memory that a name such as "cuda" or "webgpu" stands for."""

from lissom import _engine, providers
from lissom.errors import Error
from lissom.providers import Request

_NVIDIA = "CUDAExecutionProvider", "NvTensorRTRTXExecutionProvider"  # they share one memory


def memory_named(device_type: str, device_id: int = 0, vendor_id: int = -1) -> _engine.Memory | None:
    """None for "cpu". The name is a provider's, long or short, or else "gpu" or "npu"."""
    kind = device_type.lower().removesuffix("_buffer").removesuffix("_buf")
    if kind == "cpu":
        return None
    if kind in ("gpu", "npu"):
        devices = [
            each
            for each in providers.get_ep_devices()
            if each.has_own_memory
            and each.device.type.name.lower() == kind
            and vendor_id in (-1, each.device.vendor_id)
        ]
        requests = [Request.of(each.ep_name, {}, [each]) for each in devices[device_id:][:1]]
    else:
        requests = [
            Request.of(name, {"device_id": device_id}) for name in (_NVIDIA if kind == "cuda" else [kind])
        ]
    providers.locate(request.name for request in requests)
    problems = []
    for request in requests:
        try:
            return _engine.Memory(request)
        except Error as error:
            problems.append(error.reason)
    raise RuntimeError(
        f"there is no device '{device_type}': {problems[0] if problems else 'no provider has one'}"
    )


def memory_name(provider: str) -> str:
    return "cuda" if provider in _NVIDIA else provider.lower().removesuffix("executionprovider")
