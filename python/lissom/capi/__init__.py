"""The paths under which ONNX Runtime's clients find some of its names."""

from lissom.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
