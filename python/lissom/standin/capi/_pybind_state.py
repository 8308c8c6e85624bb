"""The names of ONNX Runtime's extension module, as its own tools import them."""

from .onnxruntime_pybind11_state import *  # noqa: F403
