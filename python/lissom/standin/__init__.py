"""Lissom under ONNX Runtime's name. `lissom exec` and `lissom shim` offer this folder as `onnxruntime`."""

import importlib
import pkgutil

import lissom.providers
from lissom import *  # noqa: F403
from lissom import get_version_string

lissom.providers.forgiving = True

__version__ = get_version_string()
capi = importlib.import_module(".capi", __name__)

# If the real package is installed too, its pure-Python tools are found there, and run on Lissom.
__path__ = pkgutil.extend_path(__path__, __name__)  # noqa: F405
