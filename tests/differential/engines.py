"""Running a serialised model on each engine. The result is a list of outputs, or a `Refusal`."""

import ctypes
import os
import resource
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import lissom
from differential.draw import dtype_of, is_native

MEMORY_LIMIT = 1 << 30


class Refusal(NamedTuple):
    message: str


def run_lissom(model, feeds, rewrite):
    levels = lissom.GraphOptimizationLevel
    level = levels.ORT_ENABLE_ALL if rewrite else levels.ORT_DISABLE_ALL
    options = lissom.SessionOptions(graph_optimization_level=level, intra_op_num_threads=1)
    try:
        session = lissom.InferenceSession(model, options)
        return _run_in_place(lissom, session, feeds) or session.run(None, feeds)
    except lissom.Error as error:
        return Refusal(str(error))


def run_ort(model, feeds, arena=False):
    """Without its optimisations, which would replace the operator under test."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = arena
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            model, options, ["CPUExecutionProvider"], enable_fallback=False
        )
        if outputs := _run_in_place(onnxruntime, session, feeds):
            return outputs
        if all(is_native(dtype_of(output.type)) for output in session.get_outputs()):
            return session.run(None, {name: _as_feed(value) for name, value in feeds.items()})
        values = {name: _to_ort_value(value) for name, value in feeds.items()}
        return [_from_ort_value(value) for value in session.run_with_ort_values(None, values)]
    except Exception as error:  # its classes have no common base
        return Refusal(str(error))


def prepare_process(fill):
    """Limits memory, and has glibc fill new blocks, so that an answer made of unwritten memory shows."""
    if hasattr(libc := ctypes.CDLL(None), "mallopt") and "asan" not in os.environ.get("LD_PRELOAD", ""):
        libc.mallopt(_M_PERTURB, fill)
        with open("/proc/self/statm") as sizes:
            limit = int(sizes.read().split()[0]) * resource.getpagesize() + MEMORY_LIMIT
        if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


_M_PERTURB = -6


def _run_in_place(engine, session, feeds):
    """None unless the model has outputs that are to lie in inputs: see `Case.in_place`."""
    sources = session.get_modelmeta().custom_metadata_map
    if not sources:
        return None
    values = {name: engine.OrtValue.ortvalue_from_numpy(value.copy()) for name, value in feeds.items()}
    binding, names = session.io_binding(), [output.name for output in session.get_outputs()]
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for name in (distinct := list(dict.fromkeys(names))):
        if sources.get(name) in values:
            binding.bind_ortvalue_output(name, values[sources[name]])
        else:
            binding.bind_output(name)
    session.run_with_iobinding(binding)
    results = dict(zip(distinct, binding.copy_outputs_to_cpu(), strict=True))
    return [results[name] for name in names]


def _as_feed(value):
    if isinstance(value, np.ndarray):
        return value if is_native(value.dtype) else _to_ort_value(value)
    return list(value) if isinstance(value, list) else value


def _to_ort_value(array):
    tensor = numpy_helper.from_array(array)
    if not tensor.HasField("raw_data"):
        raise TypeError("ORT's Python has no OrtValue of strings")
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    ctypes.memmove(value.data_ptr() if array.size else 0, tensor.raw_data, len(tensor.raw_data))
    return value


def _from_ort_value(value):
    if is_native(dtype_of(value.data_type())):
        return value.numpy().copy()
    size = value.tensor_size_in_bytes()
    content = ctypes.string_at(value.data_ptr(), size) if size else b""
    tensor = onnx.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=content)
    return numpy_helper.to_array(tensor)
