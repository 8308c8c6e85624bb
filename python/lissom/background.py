"""Python's jobs on the engine's queue of asynchronous runs."""

import atexit
import time
from collections.abc import Callable

from lissom import _engine

_is_exiting = False


def submit(job: Callable[[], None]) -> None:
    """Another thread calls the job. The interpreter waits for it before it exits."""
    if _is_exiting:
        raise RuntimeError("no asynchronous run can start while the interpreter exits")
    _engine.run_in_background(job)


@atexit.register
def _finish() -> None:
    global _is_exiting
    _is_exiting = True
    while not _engine.background_is_idle():
        time.sleep(0.001)
