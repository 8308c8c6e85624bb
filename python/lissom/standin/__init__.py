"""Lissom under ONNX Runtime's name. `lissom exec` and `lissom shim` offer this folder as `onnxruntime`."""

import pkgutil

import lissom.providers
from lissom import *  # noqa: F403

# isort: split
from . import _absent_tools

# This also puts the subpackage in the place of Lissom's `capi`, in a way that PyInstaller can follow.
from .capi.build_and_package_info import __version__ as __version__

lissom.providers.forgiving = True
version = __version__

# If the real package is installed too, its pure-Python tools are found there, and run on Lissom.
__path__ = pkgutil.extend_path(__path__, __name__)  # noqa: F405
_absent_tools.explain(__path__)
