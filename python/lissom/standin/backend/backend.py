"""onnxruntime.backend.backend"""

from lissom.backend import *  # noqa: F403
from lissom.backend import Backend

OnnxRuntimeBackend = Backend
