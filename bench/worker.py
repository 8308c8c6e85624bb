"""One engine with one case, in a process of its own that is stopped whenever it is not its turn."""

import multiprocessing
import os
import re
import signal
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from bench.corpus import ALL_CASES
from bench.engines import ENGINES
from bench.inputs import Feeds


class EngineError(Exception):
    def __init__(self, text: str, refused: bool = False) -> None:
        super().__init__(text)
        self.refused = refused


def memory(field: str, process: int | str = "self") -> int:
    """A figure of a process from Linux, in bytes."""
    return int(re.findall(rf"{field}:\s+(\d+) kB", Path(f"/proc/{process}/status").read_text())[0]) * 1024


def forget_peak(process: int | str = "self") -> None:
    """Lowers VmHWM to the present level."""
    Path(f"/proc/{process}/clear_refs").write_text("5")


class _Runner:
    """What the process does. Imports and feeds come before every measurement."""

    def __init__(self, engine: str, case: str, threads: int) -> None:
        load = ENGINES[engine]()
        self.feeds: Feeds = ALL_CASES[case].feeds()
        forget_peak()
        self.baseline = memory("VmRSS")
        started = time.perf_counter()
        self.run = load(ALL_CASES[case].model, threads)
        self.run(self.feeds)
        self.first_result = time.perf_counter() - started

    def outputs(self) -> list[np.ndarray]:
        return self.run(self.feeds)

    def turn(self, seconds: float) -> float:
        """The mean time of the runs that fill the turn."""
        run, feeds, clock = self.run, self.feeds, time.perf_counter
        runs, started = 0, clock()
        while True:
            run(feeds)
            runs += 1
            if (elapsed := clock() - started) >= seconds:
                return elapsed / runs

    def peak_memory(self) -> int:
        return memory("VmHWM") - self.baseline


def _serve(connection: Connection, engine: str, case: str, threads: int) -> None:
    try:
        runner = _Runner(engine, case, threads)
        connection.send(runner.first_result)
        while True:
            method, arguments = connection.recv()
            connection.send(getattr(runner, method)(*arguments))
    except (EOFError, KeyboardInterrupt):
        pass
    except Exception as error:
        # Lissom says when a model needs what it lacks. Its other errors are faults.
        refused = engine != "lissom" or type(error).__name__ == "NotImplemented"
        connection.send(EngineError(" ".join(str(error).split()), refused))


class Worker:
    """Starts the process, and waits for its first result. Raises EngineError if it gives none."""

    def __init__(self, engine: str, case: str, threads: int) -> None:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy's own threads would spin
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, engine, case, threads))
        self._process.start()
        theirs.close()
        try:
            self.first_result: float = self._receive()
        except BaseException:
            self.close()
            raise

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the process's _Runner."""
        self._signal(signal.SIGCONT)
        self._connection.send((method, arguments))
        return self._receive()

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def _receive(self) -> Any:
        try:
            answer = self._connection.recv()
        except EOFError:
            self._process.join()
            raise EngineError(f"its process ended with status {self._process.exitcode}") from None
        if isinstance(answer, EngineError):
            raise answer
        self._signal(signal.SIGSTOP)
        return answer

    def _signal(self, number: int) -> None:
        assert self._process.pid
        os.kill(self._process.pid, number)
