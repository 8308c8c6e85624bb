"""onnxruntime.backend"""

from lissom.backend import *  # noqa: F403

# isort: split
from . import backend as backend
from . import backend_rep as backend_rep
