"""An engine with a model, in a process of its own that is stopped whenever it is not its turn.

A driver prints a line when it is ready. Then it answers each of these requests with a number of seconds:

    begin                    starts an empty text, after loading the model if need be
    append BATCH TOKEN...    runs the tokens, BATCH at a time, and gives the time of that
    logits FILE              writes the last token's logits, as float32
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.cache import CACHE
from bench.environments import GENAI, ONNXRUNTIME, from_pypi
from bench.language import llama
from bench.worker import EngineError, forget_peak, memory

PROMPT = 512  # tokens; longer texts are given in pieces of this length


def command(engine: str) -> list[str | Path]:
    """What starts the engine's driver. Empty if the engine cannot be had."""
    if engine == "llama":
        return list(found.command) if (found := llama.find()) else []
    python = from_pypi("genai", GENAI, ONNXRUNTIME)
    launcher = (sys.executable, "-m", "lissom", "exec", "--") if engine == "lissom" else ()
    return [*launcher, python, Path(__file__).with_name("genai_driver.py")]


def tokens(start: int, stop: int) -> list[int]:
    """A piece of the one text that all engines read. It avoids the special tokens."""
    return [100 + position * 7919 % 40009 for position in range(start, stop)]


class Driver:
    """Its methods raise EngineError if the process ends. `capacity` is the length of the cache."""

    def __init__(self, program: Sequence[str | Path], model: Path, threads: int, capacity: int) -> None:
        variables = {
            "OPENBLAS_NUM_THREADS": "1",
            "ORT_DISABLE_TELEMETRY": "1",
            "XDG_CACHE_HOME": str(CACHE / "xdg"),
        }
        self._scratch = tempfile.TemporaryDirectory()
        self._errors = Path(self._scratch.name, "errors")
        with self._errors.open("wb") as errors:
            self._process = subprocess.Popen(
                [*program, model, str(threads), str(capacity)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=os.environ | variables,
                bufsize=0,
            )
        self._idle_memory: int | None = None
        self.length = 0

    def begin(self) -> None:
        if self._idle_memory is None:
            self._receive()
            forget_peak(self._process.pid)
            self._idle_memory = memory("VmRSS", self._process.pid)
        self._ask("begin")
        self.length = 0

    def append(self, count: int, batch: int) -> float:
        """Returns the seconds for each token."""
        self.length += count
        return self._ask("append", batch, *tokens(self.length - count, self.length)) / count

    def reach(self, length: int) -> None:
        """Brings the text to this length. It starts anew to go back, since a recurrent state cannot."""
        if self.length > length or self._idle_memory is None:
            self.begin()
        while count := min(length - self.length, PROMPT - self.length % PROMPT):
            self.append(count, count)

    def logits(self) -> np.ndarray:
        file = Path(self._scratch.name, "logits")
        self._ask("logits", file)
        return np.fromfile(file, np.float32)

    def peak_memory(self) -> int:
        """In bytes, above the level before the model was loaded."""
        assert self._idle_memory is not None
        return memory("VmHWM", self._process.pid) - self._idle_memory

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._scratch.cleanup()

    def _ask(self, *words: object) -> float:
        assert self._process.stdin
        self._process.send_signal(signal.SIGCONT)
        self._process.stdin.write(f"{' '.join(map(str, words))}\n".encode())
        return self._receive()

    def _receive(self) -> float:
        assert self._process.stdout
        if not (answer := self._process.stdout.readline()):
            status = self._process.wait()
            lines = self._errors.read_text(errors="replace").strip().splitlines()
            raise EngineError(lines[-1] if lines else f"its process ended with status {status}")
        self._process.send_signal(signal.SIGSTOP)
        return float(answer)
