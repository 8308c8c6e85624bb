"""IOBinding: inputs and outputs that stay attached to a session from run to run."""

import copy
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lissom import _engine
from lissom.device_memory import memory_named
from lissom.options import RunOptions, with_adapters
from lissom.values import OrtValue, Packed, content_of, dtype_of, packed_bits, tensor_at

if TYPE_CHECKING:
    from lissom.session import InferenceSession


class IOBinding:
    """Bound inputs are read in place at each run, and bound buffers are written in place. Tensors on a
    device stay there from run to run.

    Memory that is bound by its address must stay alive for as long as it is bound.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, OrtValue | None] = {}  # None: each run allocates this output
        self._memories: dict[str, _engine.Memory] = {}  # where, if not on the CPU
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any] | _engine.DeviceTensor) -> None:
        self._session._session.input_index(name)
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, content_of(ortvalue))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        memory = memory_named(device_type, device_id)
        if not memory and (bits := packed_bits(dtype := dtype_of(element_type))):
            content = tensor_at(None, buffer_ptr, np.uint8, [(math.prod(shape) * bits + 7) // 8])
            self._session._session.input_index(name)
            self._inputs[name] = Packed(np.asarray(content), dtype, list(shape))
        else:
            self.bind_cpu_input(name, tensor_at(memory, buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, each run gives a new value, of whatever shape it turns out to have."""
        memory = memory_named(device_type, device_id)
        if buffer_ptr is None:
            self._bind_buffer(name, None)
            if memory:
                self._memories[name] = memory
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its element_type and its shape")
        else:
            self._bind_buffer(name, OrtValue(tensor_at(memory, buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        content_of(ortvalue)
        self._bind_buffer(name, ortvalue if ortvalue.is_tensor() else None)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound. Those that no run has made yet hold no value."""
        return [self._results.get(name) or buffer or OrtValue(None) for name, buffer in self._buffers.items()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            copy.deepcopy(content_of(value)) if value.device_name() == "cpu" else value.numpy()
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._memories.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the session's devices, such as another library's that fills an input."""
        if providers := self._session._providers:
            providers.synchronize()

    def synchronize_outputs(self) -> None:
        """As synchronize_inputs(). A run itself has ended when it returns."""
        self.synchronize_inputs()

    def _bind_buffer(self, name: str, buffer: OrtValue | None) -> None:
        self._session._session.output_index(name)
        self._buffers[name] = buffer
        self._memories.pop(name, None)
        self._results.pop(name, None)

    def _run(self, session: "InferenceSession", run_options: RunOptions | None) -> None:
        if session is not self._session:
            raise ValueError("the IOBinding belongs to another session")
        if not self._buffers:
            raise RuntimeError("no output is bound: call bind_output for each that you need")
        buffers = {name: content_of(buffer) for name, buffer in self._buffers.items() if buffer}
        inputs = {
            name: each.unpacked() if type(each) is Packed else each for name, each in self._inputs.items()
        }
        feeds = with_adapters(inputs, run_options)
        session._decide(feeds)
        outputs = session._session.run_into(feeds, buffers | self._memories, run_options)
        self._results = {
            info.name: OrtValue(output, info.type)
            for info, output in zip(session._outputs, outputs, strict=True)
            if info.name in self._buffers and info.name not in buffers
        }
