"""Where ONNX Runtime defines its sessions and values."""

from lissom.capi.onnxruntime_inference_collection import *  # noqa: F403
