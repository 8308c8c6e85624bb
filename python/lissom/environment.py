"""What ONNX Runtime's clients ask of the process as a whole."""

CPU_PROVIDER = "CPUExecutionProvider"
_WARNING = 2
_default_severity = _WARNING


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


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


def shows_warnings(severity: int) -> bool:
    return (severity if severity >= 0 else _default_severity) <= _WARNING
