"""What ONNX Runtime's clients ask of the process as a whole."""

from lissom import _engine


def get_version_string() -> str:
    """The release of ONNX Runtime whose API Lissom offers."""
    return "1.32.0"


def get_build_info() -> str:
    return f"Lissom {_engine.version()}, instruction set {_engine.instruction_set()}"


def preload_dlls(*arguments: object, **keywords: object) -> None:
    """Changes nothing: a plug-in loads its own libraries."""


def set_default_logger_severity(severity: int) -> None:
    """3 or more silences the warnings of sessions that are made afterwards."""
    _engine.set_default_log_level(severity)


def set_default_logger_verbosity(verbosity: int) -> None:
    """Changes nothing: Lissom has no verbose log."""


def disable_telemetry_events() -> None:
    """Changes nothing: Lissom has no telemetry."""


def enable_telemetry_events() -> None:
    """Changes nothing: Lissom has no telemetry."""
