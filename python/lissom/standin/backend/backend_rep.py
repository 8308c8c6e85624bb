"""onnxruntime.backend.backend_rep"""

from lissom.backend import BackendRep

OnnxRuntimeBackendRep = BackendRep
