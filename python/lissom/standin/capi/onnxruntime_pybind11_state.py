"""Where ONNX Runtime defines its options and exceptions."""

from lissom.capi.onnxruntime_pybind11_state import *  # noqa: F403
