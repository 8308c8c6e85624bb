"""IOBinding: inputs and outputs that stay attached to a session from run to run."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lissom import _engine
from lissom.device_memory import memory_named
from lissom.errors import BadBinding, InvalidArgument
from lissom.options import RunOptions
from lissom.session_base import SessionBase
from lissom.values import OrtValue, Packed, content_of, dtype_of, packed_bits, tensor_at


class IOBinding:
    """Bound inputs are read in place at each run, and bound buffers are written in place. Tensors on a
    device stay there from run to run.

    Memory that is bound by its address must stay alive for as long as it is bound.
    """

    def __init__(self, session: SessionBase) -> None:
        self._session = session
        self._binding = _engine.IoBinding()

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any] | _engine.DeviceTensor) -> None:
        self._bind_input(name, arr_on_cpu)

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
            packed = Packed(np.asarray(content), dtype, list(shape))
            self._bind_input(name, packed)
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
            self._binding.bind_output_to(name, memory)
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its element_type and its shape")
        else:
            self._binding.bind_output(name, OrtValue(tensor_at(memory, buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        content_of(ortvalue)
        if ortvalue.is_tensor():
            self._binding.bind_output(name, ortvalue)
        else:
            self._binding.bind_output_to(name, None)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound. Those that no run has made yet hold no value."""
        types = self._session._output_types
        return [bound or OrtValue(made, types.get(name, "")) for name, bound, made in self._binding.outputs()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            copy.deepcopy(content_of(value)) if value.device_name() == "cpu" else value.numpy()
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._binding.clear_inputs()

    def clear_binding_outputs(self) -> None:
        self._binding.clear_outputs()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the session's devices, such as another library's that fills an input."""
        self._session._session.synchronize()

    def synchronize_outputs(self) -> None:
        """As synchronize_inputs(). A run itself has ended when it returns."""
        self.synchronize_inputs()

    def _bind_input(self, name: str, value: object) -> None:
        try:
            self._binding.bind_input(self._session._session, name, value)
        except InvalidArgument as error:
            raise BadBinding(*error.args) from None

    def _run(self, session: SessionBase, run_options: RunOptions | None) -> None:
        if session is not self._session:
            raise ValueError("the IOBinding belongs to another session")
        if session._autotuner:
            session._autotune({name: bound for name, bound, _ in self._binding.inputs()}, run_options)
        try:
            self._binding.run(session._session, run_options)
        except InvalidArgument as error:
            raise BadBinding(*error.args) from None
