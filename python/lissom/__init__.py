"""A small, fast ONNX inference runtime with ONNX Runtime's API: `import lissom as ort`."""

from lissom import _engine, capi, errors
from lissom._engine import allocated_bytes, default_thread_count, instruction_set
from lissom.environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from lissom.errors import Error
from lissom.options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from lissom.session import InferenceSession, ModelMetadata, NodeArg, StepProfile

__version__ = _engine.version()

__all__ = [
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "StepProfile",
    "allocated_bytes",
    "capi",
    "default_thread_count",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "instruction_set",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
