"""The part of onnxruntime.transformers that clients import to run a model.

ONNX Runtime's own package takes its place in a shim that has the tools, and comes first under `lissom exec`.
"""

import pkgutil
import sys

_own, *_others = pkgutil.extend_path(__path__, __name__)
__path__ = [*_others, _own]
sys.path += _others  # ONNX Runtime's modules import each other by their bare names
