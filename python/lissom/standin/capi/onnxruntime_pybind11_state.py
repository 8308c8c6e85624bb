"""Where ONNX Runtime defines its options and exceptions."""

from lissom import *  # noqa: F403
from lissom.errors import *  # noqa: F403
