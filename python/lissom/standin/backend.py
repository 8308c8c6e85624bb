"""onnxruntime.backend"""

from lissom.backend import *  # noqa: F403
