"""The engines that are compared, all in f32 and with their own default optimisations."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.inputs import Feeds

Run = Callable[[Feeds], list[np.ndarray]]
Load = Callable[[Path, int], Run]  # takes the model and the thread count


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    return onnxruntime


def _sessions(ort: Any, optimise: bool = True) -> Load:
    def load(model: Path, threads: int) -> Run:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        if not optimise:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds)

    return load


def _lissom() -> Load:
    import lissom

    return _sessions(lissom)


def _onnxruntime() -> Load:
    return _sessions(import_onnxruntime())


def _openvino() -> Load:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # not importable, even if installed
    import openvino

    core = openvino.Core()
    core.get_property("CPU", "FULL_DEVICE_NAME")  # loads the plug-in now, with the imports

    def load(model: Path, threads: int) -> Run:
        config = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,  # else it may use fewer threads than it is given
        }
        request = core.compile_model(model, "CPU", config).create_infer_request()
        return lambda feeds: list(request.infer(feeds, share_inputs=True, share_outputs=True).values())

    return load


# Each entry imports its engine, which is not measured, and returns the part that is.
ENGINES: dict[str, Callable[[], Load]] = {"lissom": _lissom, "ort": _onnxruntime, "openvino": _openvino}


def load_reference(model: Path) -> Run:
    """ONNX Runtime without optimisations: what answers are compared with."""
    return _sessions(import_onnxruntime(), optimise=False)(model, 1)
