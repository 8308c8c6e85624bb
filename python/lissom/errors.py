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


class BadBinding(InvalidArgument, RuntimeError):
    """An IOBinding, or a run through one, breaks a rule. ONNX Runtime raises RuntimeError for that."""


class BadConfigEntry(InvalidArgument, RuntimeError):
    """A configuration entry cannot be added. ONNX Runtime raises RuntimeError for that."""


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


class EPFail(Error):
    """A provider is missing, or has failed."""


# Only plug-ins raise these, but code written for ONNX Runtime may name them.
class NoModel(Error): ...


class EngineError(Error): ...


class ModelLoaded(Error): ...


class ModelLoadCanceled(Error): ...


class ModelRequiresCompilation(Error): ...


class NotFound(Error): ...


_BY_CODE: dict[int, tuple[type[Error], str]] = {
    1: (Fail, "FAIL"),
    2: (InvalidArgument, "INVALID_ARGUMENT"),
    3: (NoSuchFile, "NO_SUCHFILE"),
    4: (NoModel, "NO_MODEL"),
    5: (EngineError, "ENGINE_ERROR"),
    6: (RuntimeException, "RUNTIME_EXCEPTION"),
    7: (InvalidProtobuf, "INVALID_PROTOBUF"),
    8: (ModelLoaded, "MODEL_LOADED"),
    9: (NotImplemented, "NOT_IMPLEMENTED"),
    10: (InvalidGraph, "INVALID_GRAPH"),
    11: (EPFail, "EP_FAIL"),
    12: (ModelLoadCanceled, "MODEL_LOAD_CANCELED"),
    13: (ModelRequiresCompilation, "MODEL_REQUIRES_COMPILATION"),
    14: (NotFound, "NOT_FOUND"),
}


def _from_engine(code: int, message: bytes) -> Error:
    kind, name = _BY_CODE.get(code, _BY_CODE[11])
    return kind(f"[ONNXRuntimeError] : {code} : {name} : {message.decode(errors='backslashreplace')}")
