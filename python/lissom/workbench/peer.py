"""ONNX Runtime, as what `compare` and `diff` hold Lissom against."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lissom.workbench import models
from lissom.workbench.errors import InputError, needs_extra
from lissom.workbench.feeds import to_declared
from lissom.workbench.loading import Outline

_NOT_IN_NUMPY = ("bfloat16", "float8", "float6", "float4", "int4", "int2")


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with needs_extra("compare", "a comparison with ONNX Runtime"):
        import onnxruntime
    if onnxruntime.InferenceSession.__module__.startswith("lissom."):
        raise InputError("the package onnxruntime is Lissom's stand-in here: a comparison needs the real one")
    return onnxruntime


def require_numpy_types(outline: Outline) -> None:
    """ONNX Runtime's `run` takes and returns only the element types that numpy has."""
    for verb, values in (("take the input", outline.inputs), ("return the output", outline.outputs)):
        for value in values:
            if not _is_in_numpy(value.type):
                raise InputError(
                    f"ONNX Runtime's Python API cannot {verb} '{value.name}', a {value.type}, "
                    "since numpy lacks that type"
                )


def _is_in_numpy(declared: str) -> bool:
    return not any(name in declared for name in _NOT_IN_NUMPY)


def run_with_values(
    path: Path, feeds: Mapping[str, Any], names: Collection[str], threads: int
) -> tuple[list[Any], dict[str, Any]]:
    """Without its optimiser: the outputs, and those of the named values that are in the main graph."""
    ort = import_onnxruntime()
    model = models.read(path, external_data=False)
    outputs = [value.name for value in model.graph.output]
    wanted = {name for node in model.graph.node for name in node.output if name in names}
    for name in sorted(wanted.difference(outputs)):
        model.graph.output.add(name=name)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    folder = str(path.absolute().parent)
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    with _its_errors():
        session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        extra = session.get_outputs()[len(outputs) :]
        fetched = outputs + [value.name for value in extra if _is_in_numpy(value.type)]
        results = session.run(fetched, as_arrays(feeds, session))
    values = {name: result for name, result in zip(fetched, results, strict=True) if name in wanted}
    return results[: len(outputs)], values


def as_arrays(feeds: Mapping[str, Any], session: Any) -> dict[str, Any]:
    """Lissom converts numbers and nested lists to an input's type, and ONNX Runtime does not."""
    types = {value.name: value.type for value in session.get_inputs()}
    return {name: to_declared(value, types.get(name, "")) for name, value in feeds.items()}


@contextmanager
def _its_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its exceptions share no other base
        raise InputError(f"ONNX Runtime cannot run the model: {error}") from None
