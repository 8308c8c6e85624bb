"""The base class of ONNX Runtime's enumerations."""

from enum import IntEnum


class NamedInt(IntEnum):
    """A member prints as its name, and is true even if its number is 0."""

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)

    def __bool__(self) -> bool:
        return True
