"""A small, fast ONNX inference runtime with ONNX Runtime's API: `import lissom as ort`."""

from lissom import _engine, capi, datasets, errors
from lissom._engine import allocated_bytes, default_thread_count, instruction_set
from lissom.allocators import OrtArenaCfg, create_and_register_allocator, create_and_register_allocator_v2
from lissom.capi import onnxruntime_validation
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
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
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
    OrtSyncStream,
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
from lissom.values import (
    AdapterFormat,
    OrtDevice,
    OrtDeviceVendorId,
    OrtSparseFormat,
    OrtValue,
    SparseTensor,
    copy_tensors,
)

__version__ = _engine.version()

# These describe the package whose API Lissom offers.
package_name, version, cuda_version = onnxruntime_validation.get_package_name_and_version_info()
import_capi_exception = None

__all__ = [
    "AdapterFormat",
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
    "OrtSparseFormat",
    "OrtSyncStream",
    "OrtValue",
    "Placement",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "SparseTensor",
    "StepProfile",
    "allocated_bytes",
    "capi",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "cuda_version",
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
    "has_collective_ops",
    "import_capi_exception",
    "instruction_set",
    "onnxruntime_validation",
    "package_name",
    "preload_dlls",
    "print_debug_info",
    "register_execution_provider_library",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
    "version",
]
