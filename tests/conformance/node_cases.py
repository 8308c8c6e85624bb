"""The onnx package's node cases. It computes them on import, which is slow, so they are cached."""

import os
import pickle
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper


class NodeCase(NamedTuple):
    model: bytes
    data_sets: list  # of (inputs, outputs)
    rtol: float
    atol: float


def _plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, dict) else np.asarray(value)


def _generate():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        return {
            case.name.removeprefix("test_"): (
                case.model.SerializeToString(),
                _plain(case.data_sets),
                case.rtol,
                case.atol,
            )
            for case in load_model_tests(kind="node")
        }


def load(cache):
    """The cases by name."""
    file = Path(cache) / f"node-cases-onnx{onnx.__version__}-numpy{np.__version__}.pickle"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as partial:
            pickle.dump(_generate(), partial)
        os.replace(partial.name, file)
    return {name: NodeCase(*fields) for name, fields in sorted(pickle.loads(file.read_bytes()).items())}
