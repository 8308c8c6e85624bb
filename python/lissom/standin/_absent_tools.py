"""An error that says how to get ONNX Runtime's Python tools, for an import of one that is not there."""

import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder

_TOOLS = "onnxruntime.quantization", "onnxruntime.tools", "onnxruntime.transformers."


class _LastFinder:
    """Python asks it only for the modules that no other finder has."""

    def __init__(self, package_path: Sequence[str]) -> None:
        self._package_path = package_path

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name.startswith(_TOOLS) and not PathFinder.find_spec(_TOOLS[0], self._package_path):
            raise ModuleNotFoundError(
                f"No module named '{name}': this onnxruntime is Lissom, without ONNX Runtime's Python tools. "
                'To add them, run `pip install "$(lissom shim)"` where pip can download onnxruntime, '
                "or give `lissom shim` its wheel with `--tools`."
            )


def explain(package_path: Sequence[str]) -> None:
    sys.meta_path.append(_LastFinder(package_path))
