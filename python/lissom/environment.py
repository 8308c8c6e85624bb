"""What ONNX Runtime's clients ask of the process as a whole."""

import atexit
import operator
import os
import platform
import sys
from collections.abc import Callable

from lissom import _engine, providers


def get_version_string() -> str:
    """The release of ONNX Runtime whose API Lissom offers."""
    return "1.32.0"


def get_build_info() -> str:
    return f"Lissom {_engine.version()}, instruction set {_engine.instruction_set()}"


def has_collective_ops() -> bool:
    """Whether there are operators, such as AllReduce, that span several processes."""
    return False


def print_debug_info() -> None:
    """What a bug report needs. This loads the plug-ins that are installed."""
    print(f"{get_build_info()}, for the API of ONNX Runtime {get_version_string()}")
    print(f"package: {os.path.dirname(__file__)}")
    print(f"Python {platform.python_version()} at {sys.executable}, on {platform.platform()}")
    print(f"threads: {_engine.default_thread_count()}")
    print("hardware:", ", ".join(device.description for device in providers.get_hardware_devices()))
    for status in providers.survey():
        if status.library or status.devices:
            print(f"{status.name} at {status.library}: {status.problem or status.version}")


def set_seed(seed: int) -> None:
    """In sessions that are made afterwards, random operators without a seed of their own follow this."""
    _engine.set_random_seed(operator.index(seed))


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """The first is for sessions that are made afterwards with `use_per_session_threads=False`."""
    _engine.set_shared_threads(operator.index(intra_op_num_threads))


def preload_dlls(*arguments: object, **keywords: object) -> None:
    """Changes nothing: a plug-in loads its own libraries."""


def set_default_logger_severity(severity: int) -> None:
    """3 or more silences the warnings of sessions that are made afterwards."""
    _engine.set_default_log_level(severity)


def set_default_logger_callback(
    callback: Callable[[int, str, str, str, str], object] | None, severity: int = 2
) -> None:
    """Sends the log to `callback(severity, category, logid, location, message)`, and sets its severity. None
    ends that. What a plug-in's own threads log still goes to standard error.
    """
    if callback is not None and not callable(callback):
        raise RuntimeError(f"the callback must be a function or None, not {type(callback)}")
    if severity not in range(5):
        raise RuntimeError(f"a log severity level is 0 to 4, not {severity}")
    if callback is not None:
        set_default_logger_severity(severity)
    _engine.set_log_callback(callback)


atexit.register(_engine.set_log_callback, None)  # sessions may log while the interpreter is taken apart


def set_default_logger_verbosity(verbosity: int) -> None:
    """Changes nothing: Lissom has no verbose log."""


def disable_telemetry_events() -> None:
    """Changes nothing: Lissom has no telemetry."""


def enable_telemetry_events() -> None:
    """Changes nothing: Lissom has no telemetry."""
