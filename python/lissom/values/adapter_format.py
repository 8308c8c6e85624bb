"""AdapterFormat, which reads and writes the files that LoraAdapter loads."""

import os
from collections.abc import Mapping
from typing import Self

from lissom import _engine, errors
from lissom.values.ort_value import OrtValue


class AdapterFormat:
    """Named tensors, with a version of their own and that of the model they are for."""

    format_version = 1
    adapter_version: int
    model_version: int
    parameters: dict[str, OrtValue]

    def __init__(self, adapter: "AdapterFormat | None" = None) -> None:
        """Empty, or with the content of another."""
        self.adapter_version = adapter.adapter_version if adapter else 0
        self.model_version = adapter.model_version if adapter else 0
        self.parameters = adapter.get_parameters() if adapter else {}

    @classmethod
    def read_adapter(cls, file_path: str | os.PathLike[str]) -> Self:
        read = cls()
        with errors.as_runtime_errors():
            read.adapter_version, read.model_version, arrays = _engine.read_adapter(os.fsencode(file_path))
        read.parameters = {name: OrtValue(array) for name, array in arrays.items()}
        return read

    def export_adapter(self, file_path: str | os.PathLike[str]) -> None:
        arrays = {name: value.numpy() for name, value in self.parameters.items()}
        with errors.as_runtime_errors():
            _engine.write_adapter(os.fsencode(file_path), self.adapter_version, self.model_version, arrays)

    def get_format_version(self) -> int:
        return self.format_version

    def get_adapter_version(self) -> int:
        return self.adapter_version

    def set_adapter_version(self, adapter_version: int) -> None:
        self.adapter_version = adapter_version

    def get_model_version(self) -> int:
        return self.model_version

    def set_model_version(self, model_version: int) -> None:
        self.model_version = model_version

    def get_parameters(self) -> dict[str, OrtValue]:
        return dict(self.parameters)

    def set_parameters(self, params: Mapping[str, OrtValue]) -> None:
        self.parameters = dict(params)
