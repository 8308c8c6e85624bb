"""The names of ONNX Runtime's extension module."""

# ruff: noqa: F401

from lissom.allocators import (
    ArenaExtendStrategy,
    OrtArenaCfg,
    create_and_register_allocator,
    create_and_register_allocator_v2,
)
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
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from lissom.errors import *  # noqa: F403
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
from lissom.placement import OrtEpAssignedNode, OrtEpAssignedSubgraph
from lissom.providers import (
    OrtDeviceEpIncompatibilityReason,
    OrtEpDevice,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    OrtSyncStream,
    get_all_providers,
    get_available_providers,
    get_device,
    get_ep_devices,
    get_hardware_device_ep_incompatibility_details,
    get_hardware_devices,
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from lissom.quantizers.native_calls import *  # noqa: F403
from lissom.session_handle import ModelMetadata, NodeArg, SessionHandle, SessionIOBinding
from lissom.values import (
    AdapterFormat,
    OrtDevice,
    OrtSparseFormat,
    OrtValue,
    OrtValueVector,
    copy_tensors,
)
from lissom.values.sparse import SparseBlockSparseView, SparseCooView, SparseCsrView, SparseHandle

InferenceSession = SessionHandle
SparseTensor = SparseHandle
kNextPowerOfTwo, kSameAsRequested = ArenaExtendStrategy


def get_default_session_options() -> SessionOptions:
    return SessionOptions()
