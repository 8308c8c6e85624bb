"""Where ONNX Runtime keeps its exceptions."""

from lissom.errors import *  # noqa: F403
