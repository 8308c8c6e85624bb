"""The names of ONNX Runtime's extension module, as its own tools import them."""

from collections.abc import Callable
from typing import NoReturn

from .onnxruntime_pybind11_state import *  # noqa: F403


def __getattr__(name: str) -> Callable[..., NoReturn]:
    """The block quantisers are native code. Tools that import them still load, and fail if they call one."""
    if not name.startswith("quantize_"):
        raise AttributeError(f"Lissom has no onnxruntime.capi._pybind_state.{name}")

    def missing(*arguments: object, **keywords: object) -> NoReturn:
        raise NotImplementedError(f"{name} is ONNX Runtime's native code: quantise this model without Lissom")

    return missing
