"""Compiling a model for its providers ahead of time, and asking whether the result suits a device."""

import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntFlag
from typing import Any

from lissom import _engine
from lissom.compiled.context_data import WriteFunction, engine_writer
from lissom.enums import NamedInt
from lissom.options import GraphOptimizationLevel, SessionOptions
from lissom.providers import OrtEpDevice, Request
from lissom.values import OrtValue

_Path = str | os.PathLike[str]


class OrtCompileApiFlags(IntFlag):
    NONE = 0
    ERROR_IF_NO_NODES_COMPILED = 1
    ERROR_IF_OUTPUT_FILE_EXISTS = 2


class OrtCompiledModelCompatibility(NamedInt):
    EP_NOT_APPLICABLE = 0
    EP_SUPPORTED_OPTIMAL = 1
    EP_SUPPORTED_PREFER_RECOMPILATION = 2
    EP_UNSUPPORTED = 3


@dataclass(frozen=True)
class OrtExternalInitializerInfo:
    """Where an initializer lies outside its model. The path is relative to the model's folder."""

    filepath: str
    file_offset: int
    byte_size: int


PlaceFunction = Callable[
    [str, OrtValue, OrtExternalInitializerInfo | None], OrtExternalInitializerInfo | None
]


class ModelCompiler:
    """Saves a model in which an EPContext node stands for each partition that a provider compiles.

    The providers are those of `sess_options`. `get_initializer_location_func` gets each remaining
    initializer's name, value and present place. It returns where it has stored it, or None for the model.
    """

    def __init__(
        self,
        sess_options: SessionOptions,
        input_model_path_or_bytes: _Path | bytes,
        embed_compiled_data_into_model: bool = False,
        external_initializers_file_path: _Path | None = None,
        external_initializers_size_threshold: int = 1024,
        flags: int = OrtCompileApiFlags.NONE,
        graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_DISABLE_ALL,
        get_initializer_location_func: PlaceFunction | None = None,
    ) -> None:
        model = input_model_path_or_bytes
        if not isinstance(model, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(model)}'")
        if not model:
            raise ValueError(f"Input model {'bytes array' if isinstance(model, bytes) else 'path'} is empty")
        if external_initializers_file_path and get_initializer_location_func:
            raise ValueError(
                "give external_initializers_file_path or get_initializer_location_func, not both"
            )

        self._options = sess_options._snapshot()  # the engine borrows from it
        options = sess_options._with_providers(os.fsencode(model), is_path=not isinstance(model, bytes))
        self._compilation = compilation = _engine.Compilation(options)
        if isinstance(model, bytes):
            compilation.read_bytes(model)
        else:
            compilation.read_file(os.fsencode(model))
        compilation.embed_contexts(bool(embed_compiled_data_into_model))
        compilation.flags = int(flags)
        compilation.set_optimization_level(int(graph_optimization_level))
        if external_initializers_file_path:
            location = os.fsencode(external_initializers_file_path)
            compilation.store_initializers(location, external_initializers_size_threshold)
        if get_initializer_location_func:
            compilation.place_initializers(_engine_placer(get_initializer_location_func))

    def compile_to_file(self, output_model_path: _Path | None = None) -> None:
        """Without a path, "model.onnx" gives "model_ctx.onnx"."""
        path = None if output_model_path is None else os.fsencode(output_model_path)
        self._compilation.compile_to_file(path)

    def compile_to_bytes(self) -> bytes:
        stream = io.BytesIO()
        self.compile_to_stream(stream.write)
        return stream.getvalue()

    def compile_to_stream(self, write_function: Callable[[bytes], object]) -> None:
        self._compilation.compile_to_stream(write_function)

    def set_ep_context_binary_information(self, output_directory: _Path, model_name: str) -> None:
        """Tells providers where their context files go, if the model goes to no file."""
        self._compilation.name_context_files(os.fsencode(output_directory), os.fsencode(model_name))

    def set_ep_context_data_write_func(self, write_func: WriteFunction) -> None:
        """Providers then call `write_func(name, data)` in place of writing their context files."""
        self._compilation.write_contexts_with(engine_writer(write_func))

    def clear_ep_context_data_write_func(self) -> None:
        self._compilation.write_contexts_with(None)


def _engine_placer(place: PlaceFunction) -> Callable[[str, Any, Any], tuple[Any, ...] | None]:
    def place_initializer(
        name: str, array: Any, source: tuple[str, int, int] | None
    ) -> tuple[Any, ...] | None:
        chosen = place(
            name, OrtValue.ortvalue_from_numpy(array), source and OrtExternalInitializerInfo(*source)
        )
        return (os.fsencode(chosen.filepath), chosen.file_offset, chosen.byte_size) if chosen else None

    return place_initializer


def get_compatibility_info_from_model(model_path: _Path, ep_type: str) -> str | None:
    """What the provider noted in a model that it compiled, for get_model_compatibility_for_ep_devices()."""
    return _engine.compatibility_info(os.fsencode(model_path), True, ep_type)


def get_compatibility_info_from_model_bytes(model_data: Any, ep_type: str) -> str | None:
    return _engine.compatibility_info(bytes(model_data), False, ep_type)


def get_model_compatibility_for_ep_devices(
    ep_devices: Sequence[OrtEpDevice], compatibility_info: str
) -> OrtCompiledModelCompatibility:
    """Asks the provider of these devices whether it can run the compiled model on them."""
    request = Request.of("", {}, ep_devices)
    return OrtCompiledModelCompatibility(_engine.compatibility_with(request, compatibility_info))
