"""ONNX Runtime's exception classes, under one base class."""


class Error(Exception):
    """A model could not be loaded or run."""

    @property
    def reason(self) -> str:
        """The message without ONNX Runtime's prefix."""
        return str(self).split(" : ", 3)[-1]


class Fail(Error):
    """A failure of no more specific kind."""


class InvalidArgument(Error):
    """An input or an option breaks a rule."""


class NoSuchFile(Error):
    """The model or its external data is missing."""


class RuntimeException(Error):
    """A run could not go on."""


class InvalidProtobuf(Error):
    """The file is not an ONNX model, or is damaged."""


class NotImplemented(Error):  # noqa: A001
    """The model needs something that Lissom lacks."""


class InvalidGraph(Error):
    """The model breaks a rule of ONNX."""


# Lissom raises none of these, but code written for ONNX Runtime may name them.
class NoModel(Error): ...


class EngineError(Error): ...


class ModelLoaded(Error): ...


class EPFail(Error): ...


class ModelLoadCanceled(Error): ...


class ModelRequiresCompilation(Error): ...


class NotFound(Error): ...


_BY_CODE: dict[int, tuple[type[Error], str]] = {
    1: (Fail, "FAIL"),
    2: (InvalidArgument, "INVALID_ARGUMENT"),
    3: (NoSuchFile, "NO_SUCHFILE"),
    6: (RuntimeException, "RUNTIME_EXCEPTION"),
    7: (InvalidProtobuf, "INVALID_PROTOBUF"),
    9: (NotImplemented, "NOT_IMPLEMENTED"),
    10: (InvalidGraph, "INVALID_GRAPH"),
}


def _from_engine(code: int, message: bytes) -> Error:
    kind, name = _BY_CODE[code]
    return kind(f"[ONNXRuntimeError] : {code} : {name} : {message.decode(errors='backslashreplace')}")
