"""The names that ONNX Runtime defines in Python."""

# ruff: noqa: F401

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import lissom.capi._pybind_state as C
from lissom.compiled.compiler import ModelCompiler, PlaceFunction
from lissom.io_binding import IOBinding
from lissom.providers import Providers, requests_in
from lissom.session import InferenceSession, Session
from lissom.values import AdapterFormat, OrtDevice, OrtDeviceVendorId, OrtValue, SparseTensor, copy_tensors
from lissom.values.device import get_ort_device_type, get_vendor_id_for_device_type

GetInitializerLocationFunc = PlaceFunction


def check_and_normalize_provider_args(
    providers: Providers | None,
    provider_options: Sequence[Mapping[str, Any]] | None,
    available_provider_names: Sequence[str],
) -> tuple[list[str], list[dict[str, str]]]:
    """A session's two arguments as two lists, with each provider once and its options as texts."""
    options: dict[str, dict[str, str]] = {}
    for request in requests_in(providers, provider_options):
        if request.name not in available_provider_names:
            warnings.warn(f"{request.name} is not among {list(available_provider_names)}", stacklevel=2)
        options.setdefault(request.name, request.options)
    return list(options), list(options.values())
