"""Another name of ONNX Runtime's extension module."""

from lissom.capi.onnxruntime_pybind11_state import *  # noqa: F403
