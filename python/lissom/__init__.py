"""A small, fast ONNX inference runtime with ONNX Runtime's API: `import lissom as ort`."""

from lissom import _engine, capi, datasets, errors
from lissom._engine import allocated_bytes, default_thread_count, instruction_set
from lissom.environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from lissom.errors import Error
from lissom.io_binding import IOBinding
from lissom.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    LoraAdapter,
    RunOptions,
    SessionOptions,
)
from lissom.placement import Placement
from lissom.providers import (
    OrtEpDevice,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    get_all_providers,
    get_available_providers,
    get_device,
    get_ep_devices,
    get_hardware_devices,
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from lissom.session import InferenceSession, ModelMetadata, NodeArg, StepProfile
from lissom.values import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtMemoryInfo,
    OrtMemType,
    OrtValue,
    create_and_register_allocator,
)

__version__ = _engine.version()

__all__ = [
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LoraAdapter",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "Placement",
    "RunOptions",
    "SessionOptions",
    "StepProfile",
    "allocated_bytes",
    "capi",
    "create_and_register_allocator",
    "datasets",
    "default_thread_count",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_hardware_devices",
    "get_version_string",
    "instruction_set",
    "preload_dlls",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "unregister_execution_provider_library",
]
