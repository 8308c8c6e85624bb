"""What ONNX Runtime's clients ask of the process as a whole."""

from lissom import _engine

_WARNING, _FATAL = 2, 4
_default_severity = _WARNING


def get_version_string() -> str:
    """The release of ONNX Runtime whose API Lissom offers."""
    return "1.32.0"


def get_build_info() -> str:
    return f"Lissom {_engine.version()}, instruction set {_engine.instruction_set()}"


def preload_dlls(*arguments: object, **keywords: object) -> None:
    """Changes nothing: a plug-in loads its own libraries."""


def set_default_logger_severity(severity: int) -> None:
    """3 or more silences the warnings of sessions that are made afterwards."""
    global _default_severity
    _default_severity = severity


def set_default_logger_verbosity(verbosity: int) -> None:
    """Changes nothing: Lissom has no verbose log."""


def disable_telemetry_events() -> None:
    """Changes nothing: Lissom has no telemetry."""


def enable_telemetry_events() -> None:
    """Changes nothing: Lissom has no telemetry."""


def effective_severity(severity: int) -> int:
    return min(max(severity if severity >= 0 else _default_severity, 0), _FATAL)


def shows_warnings(severity: int) -> bool:
    return effective_severity(severity) <= _WARNING
