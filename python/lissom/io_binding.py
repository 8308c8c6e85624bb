"""IOBinding: inputs and outputs that stay attached to a session from run to run."""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from lissom.session_handle import SessionHandle, SessionIOBinding
from lissom.values import OrtValue, OrtValueVector
from lissom.values.device import device_named
from lissom.values.element_types import ElementType


class _Session(Protocol):
    _sess: SessionHandle


class IOBinding:
    """Bound inputs are read in place at each run, and bound buffers are written in place. Tensors on a
    device stay there from run to run. An array that only a device reads is copied there when it is bound.

    Memory that is bound by its address must stay alive for as long as it is bound.
    """

    def __init__(self, session: _Session) -> None:
        self._iobinding = SessionIOBinding(session._sess)

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._iobinding.bind_input(name, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._iobinding.bind_ortvalue_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._iobinding.bind_input(
            name, device_named(device_type, device_id), element_type, shape, buffer_ptr
        )

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, the first run makes the value, and later ones of the same shape rewrite it."""
        device = device_named(device_type, device_id)
        if buffer_ptr is None:
            self._iobinding.bind_output(name, device)
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its element_type and its shape")
        else:
            self._iobinding.bind_output(name, device, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._iobinding.bind_ortvalue_output(name, ortvalue)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound. Those that no run has made yet hold no value."""
        return list(self._iobinding.get_outputs())

    def get_outputs_as_ortvaluevector(self) -> OrtValueVector:
        return self._iobinding.get_outputs()

    def copy_outputs_to_cpu(self) -> list[Any]:
        return self._iobinding.copy_outputs_to_cpu()

    def clear_binding_inputs(self) -> None:
        self._iobinding.clear_binding_inputs()

    def clear_binding_outputs(self) -> None:
        self._iobinding.clear_binding_outputs()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the session's devices, such as another library's that fills an input."""
        self._iobinding.synchronize_inputs()

    def synchronize_outputs(self) -> None:
        """As synchronize_inputs(). A run itself has ended when it returns."""
        self._iobinding.synchronize_outputs()
