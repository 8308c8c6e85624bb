"""A small, fast ONNX inference runtime with ONNX Runtime's API: `import lissom as ort`."""

from lissom import _engine, capi, datasets, errors
from lissom._engine import allocated_bytes, default_thread_count, instruction_set
from lissom.allocators import OrtArenaCfg, create_and_register_allocator
from lissom.compiled.compiler import (
    ModelCompiler,
    OrtCompileApiFlags,
    OrtCompiledModelCompatibility,
    OrtExternalInitializerInfo,
    get_compatibility_info_from_model,
    get_compatibility_info_from_model_bytes,
    get_model_compatibility_for_ep_devices,
)
from lissom.compiled.context_data import OrtEpContextData, OrtEpContextDataBuffer
from lissom.compiled.package import ModelPackage, ModelPackageWriteMode
from lissom.compiled.selection import ModelPackageComponentContext, ModelPackageContext, ModelPackageOptions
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
from lissom.memory_info import (
    OrtAllocatorType,
    OrtDeviceMemoryType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from lissom.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    LoraAdapter,
    RunOptions,
    SessionOptions,
)
from lissom.placement import OrtEpAssignedNode, OrtEpAssignedSubgraph, Placement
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
from lissom.session import InferenceSession, StepProfile
from lissom.session_handle import ModelMetadata, NodeArg, SessionIOBinding
from lissom.values import OrtDevice, OrtDeviceVendorId, OrtValue, copy_tensors

__version__ = _engine.version()

__all__ = [
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LoraAdapter",
    "ModelCompiler",
    "ModelMetadata",
    "ModelPackage",
    "ModelPackageComponentContext",
    "ModelPackageContext",
    "ModelPackageOptions",
    "ModelPackageWriteMode",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtCompileApiFlags",
    "OrtCompiledModelCompatibility",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpAssignedNode",
    "OrtEpAssignedSubgraph",
    "OrtEpContextData",
    "OrtEpContextDataBuffer",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtExternalInitializerInfo",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtValue",
    "Placement",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "StepProfile",
    "allocated_bytes",
    "capi",
    "copy_tensors",
    "create_and_register_allocator",
    "datasets",
    "default_thread_count",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_compatibility_info_from_model",
    "get_compatibility_info_from_model_bytes",
    "get_device",
    "get_ep_devices",
    "get_hardware_devices",
    "get_model_compatibility_for_ep_devices",
    "get_version_string",
    "instruction_set",
    "preload_dlls",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "unregister_execution_provider_library",
]
