"""One engine with one model, in a process of its own: only there do start-up and memory show."""

import os
import pickle
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import lissom
from lissom.workbench import peer
from lissom.workbench.errors import InputError


class EngineError(Exception):
    """The engine cannot load or run the model."""


class LoadError(EngineError):
    """It cannot load the model, whatever the inputs are."""


class Contestant:
    """The process, which ends with the `with` block."""

    def __enter__(self) -> Self:
        program = f"import sys; sys.path[:] = {sys.path!a}; import {__name__} as it; it.serve()"
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # numpy's own threads would spin
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the process's _Engine."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise EngineError(f"its process ended with status {self._process.wait()}") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


class _Engine:
    def select(self, name: str) -> str:
        """Imports it, which is not measured, and returns its version."""
        self.package = lissom if name == "lissom" else peer.import_onnxruntime()
        return str(self.package.__version__)

    def start(self, path: Path, feeds: dict[str, Any], threads: int) -> float:
        """Returns the time from nothing to the first result."""
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # lowers the recorded peak to the present level
        self.baseline = _peak_memory()
        options = self.package.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        started = time.perf_counter()
        try:
            self.session = self.package.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        except Exception as error:
            raise LoadError(_reason(error)) from None
        self.feeds = peer.as_arrays(feeds, self.session)
        self.run()
        return time.perf_counter() - started

    def run(self) -> Any:
        return self.session.run(None, self.feeds)

    def turn(self, seconds: float) -> list[float]:
        """The times of the runs that fill it, but for a first that finds the caches cold."""
        times, end = list[float](), time.perf_counter() + seconds
        while (started := time.perf_counter()) < end or not times:
            self.run()
            times.append(time.perf_counter() - started)
        return times[1:] or times

    def memory(self) -> int:
        return _peak_memory() - self.baseline


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever an engine prints
    engine = _Engine()
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer = getattr(engine, method)(*arguments)
            except (InputError, LoadError) as error:
                answer = error
            except Exception as error:
                answer = EngineError(_reason(error))
            _wait_until_idle()
            pickle.dump(answer, answers)
            answers.flush()


def _reason(error: Exception) -> str:
    return error.reason if isinstance(error, lissom.Error) else str(error)


def _wait_until_idle() -> None:
    """An engine's threads spin for a while after a run, and would slow the other engine."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


def _peak_memory() -> int:
    """The most bytes of this process that were resident."""
    if sys.platform == "linux":
        return int(re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024
    elif sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
