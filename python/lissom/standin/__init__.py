"""Lissom under ONNX Runtime's name. `lissom exec` and `lissom shim` offer this folder as `onnxruntime`."""

import pkgutil

from lissom import *  # noqa: F403
from lissom import get_version_string

from . import capi as capi  # type: ignore[no-redef]
from . import datasets as datasets  # type: ignore[no-redef]

__version__ = get_version_string()

# If the real package is installed too, its pure-Python tools are found there, and run on Lissom.
__path__ = pkgutil.extend_path(__path__, __name__)  # noqa: F405
