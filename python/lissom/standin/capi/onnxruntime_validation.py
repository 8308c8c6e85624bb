"""What ONNX Runtime tells of its own package."""

from lissom.capi.onnxruntime_validation import *  # noqa: F403
