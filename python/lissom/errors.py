"""ONNX Runtime's exception classes, under one base class."""

import contextlib
from collections.abc import Iterator
from typing import Any

__all__ = [
    "BadBinding",
    "BadConfigEntry",
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Error",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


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


class BadPackage(Error, RuntimeError):
    """A model package is damaged, or lacks what is asked for. ONNX Runtime raises RuntimeError for that."""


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


class ModelLoadCanceled(Error):
    """SessionOptions.set_load_cancellation_flag() ended the loading."""


# Only plug-ins raise these, but code written for ONNX Runtime may name them.
class NoModel(Error): ...


class EngineError(Error): ...


class ModelLoaded(Error): ...


class ModelRequiresCompilation(Error): ...


class NotFound(Error): ...


class DeviceReset(Error): ...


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
    15: (DeviceReset, "DEVICE_RESET"),
}


# ONNX Runtime's class for these faults depends on the operator, so clients may catch any of several. Each is
# known by its class and the start of its message.
_ALSO_CAUGHT_AS: list[tuple[type[Error], bytes, tuple[type[Error], ...]]] = [
    (InvalidArgument, b"node '", (Fail, RuntimeException)),
    (InvalidGraph, b"node '", (Fail,)),
    (Fail, b"input '", (InvalidArgument,)),
    (NotImplemented, b"the model uses unsupported operators", (Fail, InvalidGraph)),
]


def _from_engine(code: int, message: bytes) -> Exception:
    kind, name = _BY_CODE.get(code, _BY_CODE[11])
    others = next(
        (also for own, start, also in _ALSO_CAUGHT_AS if own is kind and message.startswith(start)), ()
    )
    text = f"[ONNXRuntimeError] : {code} : {name} : {message.decode(errors='backslashreplace')}"
    return _of_classes((kind, *others), text)


def error_of(kind: type[Error], reason: str) -> Exception:
    """With the prefix that the engine's errors have."""
    code = next(code for code, (own, _) in _BY_CODE.items() if own is kind)
    return _from_engine(code, reason.encode(errors="backslashreplace"))


def _through_binding(error: Error) -> Exception:
    """ONNX Runtime raises RuntimeError for whatever fails through an IOBinding."""
    if isinstance(error, InvalidArgument):
        return BadBinding(*error.args)
    return _also_runtime_error(error)


@contextlib.contextmanager
def as_runtime_errors() -> Iterator[None]:
    """For the calls in which ONNX Runtime raises RuntimeError. Errors keep their own class too."""
    try:
        yield
    except Error as error:
        raise _also_runtime_error(error) from None


def _also_runtime_error(error: Error) -> Exception:
    kind = next(kind for kind, _ in _BY_CODE.values() if isinstance(error, kind))
    return _of_classes((kind, RuntimeError), *error.args)


def _of_classes(classes: tuple[type[Exception], ...], *arguments: object) -> Exception:
    return (_joined(classes) if len(classes) > 1 else classes[0])(*arguments)


_JOINED: dict[tuple[type[Exception], ...], type[Exception]] = {}


def _joined(classes: tuple[type[Exception], ...]) -> type[Exception]:
    """A subclass of them all, under the name of the first. Each is made once."""
    if classes in _JOINED:
        return _JOINED[classes]

    def reduce(error: Exception) -> tuple[Any, ...]:
        return _of_classes, (classes, *error.args)

    made = type(classes[0].__name__, classes, {"__module__": __name__, "__reduce__": reduce})
    return _JOINED.setdefault(classes, made)
