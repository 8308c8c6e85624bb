"""Where ONNX Runtime defines its sessions and values."""

from lissom import *  # noqa: F403
from lissom import InferenceSession

Session = InferenceSession
