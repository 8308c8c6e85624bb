"""OrtValueVector, the list in which PyTorch's back ends pass values to ONNX Runtime."""

from collections.abc import Callable, Sequence
from typing import Any

from lissom.values.device import OrtDevice, memory_of
from lissom.values.element_types import ElementType
from lissom.values.ort_value import OrtValue
from lissom.values.tensors import tensor_at


class OrtValueVector(list[OrtValue]):
    def push_back(self, dlpack_tensor: Any) -> None:
        """Appends an OrtValue, or a tensor that comes through DLPack."""
        is_value = isinstance(dlpack_tensor, OrtValue)
        self.append(dlpack_tensor if is_value else OrtValue.from_dlpack(dlpack_tensor))

    def push_back_batch(
        self,
        tensors: Sequence[object],
        data_ptrs: Sequence[int],
        element_types: Sequence[ElementType],
        shapes: Sequence[Sequence[int]],
        devices: Sequence[OrtDevice],
    ) -> None:
        """Appends another library's tensors by their addresses, and keeps them alive."""
        memories = {device: memory_of(device) for device in set(devices)}
        rows = zip(tensors, data_ptrs, element_types, shapes, devices, strict=True)
        for owner, address, element_type, shape, device in rows:
            self.append(OrtValue(tensor_at(memories[device], address, element_type, shape, owner)))

    def reserve(self, count: int) -> None:
        """A list manages its own capacity."""

    def shrink_to_fit(self) -> None:
        """A list manages its own capacity."""

    def element_type_at(self, idx: int) -> int:
        return self[idx].element_type()

    def dlpack_at(self, idx: int) -> Any:
        return self[idx].to_dlpack()

    def to_dlpacks(self, to_tensor: Callable[[Any], Any] | None) -> list[Any]:
        """A capsule for each tensor, or what the function makes of it."""
        capsules = [value.to_dlpack() for value in self]
        return capsules if to_tensor is None else list(map(to_tensor, capsules))
