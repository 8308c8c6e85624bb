"""compare: a model on Lissom and on ONNX Runtime, side by side."""

import statistics
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lissom import _engine
from lissom.workbench import agreement, feeds, models, peer
from lissom.workbench.contestant import Contestant, EngineError, LoadError
from lissom.workbench.errors import InputError
from lissom.workbench.loading import read_outline
from lissom.workbench.precision import Precision
from lissom.workbench.progress import Progress, silent

_ENGINES = ("onnxruntime", "lissom")
_TURN_SECONDS = 0.1
_LEAST_TURNS = 3


@dataclass(frozen=True)
class Figures:
    version: str
    runs: int
    median_seconds: float
    slow_seconds: float
    """Nine runs in ten are no slower."""
    first_result_seconds: float
    """Loading the model and running it once, in a new process."""
    memory_bytes: int
    """What that and the later runs added to the peak of the process's resident memory."""


@dataclass(frozen=True)
class Comparison:
    model: str
    threads: int
    made_up: list[str]
    onnxruntime: Figures
    lissom: Figures | None
    error: str
    """Why Lissom cannot run the model, if so."""
    outputs: list[agreement.Agreement]
    """Lissom's, with ONNX Runtime's as the reference."""
    precision: str
    """What sets the default tolerance: float32, float16, bfloat16 or quantised."""
    tolerance: float
    random: bool
    """Some of ONNX Runtime's own outputs change from run to run, so those are not judged."""
    ok: bool
    """Lissom runs the model, and no answer is known to differ."""


def compare(
    model: models.Source,
    inputs: feeds.Feeds = None,
    *,
    threads: int = 0,
    seconds: float = 1.0,
    starts: int = 3,
    tolerance: float | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Gives each engine a process, equal threads, its default options, and `seconds` of runs in turns.

    The first result is the best of `starts` new processes.
    """
    path = models.locate(model)
    outline = read_outline(path)
    peer.require_numpy_types(outline)
    values, made_up = feeds.gather(outline, inputs)
    threads = threads or _engine.default_thread_count()
    precision = Precision.of(outline)
    tolerance = precision.tolerance if tolerance is None else tolerance
    _read_into_cache(path)

    contest = _Contest(path, values, threads)
    with ExitStack() as processes:
        for done in range(starts):
            progress("starting the engines", done, starts)
            processes.close()
            contest.start(processes, made_up)
        answers = contest.ask_each("run")
        again = contest.ask("onnxruntime", "run")
        times: dict[str, list[float]] = {name: [] for name in _ENGINES}
        for done in range(turns := max(_LEAST_TURNS, round(seconds / _TURN_SECONDS))):
            if done >= _LEAST_TURNS and sum(times["onnxruntime"]) > seconds:
                break
            progress("timing", done, turns)
            for name, turn in contest.ask_each("turn", seconds / turns).items():
                times[name] += turn
        figures = {
            name: contest.figures(name, times[name], size)
            for name, size in contest.ask_each("memory").items()
        }

    names = [value.name for value in outline.outputs]
    expected = answers["onnxruntime"]
    random = {found.name for found in agreement.measure_all(names, again, expected) if not found.within(0)}
    outputs = agreement.measure_all(names, answers["lissom"], expected) if "lissom" in answers else []
    return Comparison(
        model=str(model),
        threads=threads,
        made_up=made_up,
        onnxruntime=figures["onnxruntime"],
        lissom=figures.get("lissom"),
        error=contest.error,
        outputs=outputs,
        precision=precision.name,
        tolerance=tolerance,
        random=bool(random),
        ok=not contest.error and all(found.name in random or found.within(tolerance) for found in outputs),
    )


class _PeerRunError(InputError):
    """ONNX Runtime has loaded the model, so the inputs may be at fault."""


class _Contest:
    """A failure of Lissom's is a result, and takes it out. ONNX Runtime's leaves nothing to compare."""

    def __init__(self, path: Path, values: dict[str, Any], threads: int) -> None:
        self.error = ""
        self._job = path, values, threads
        self._contestants: dict[str, Contestant] = {}
        self._versions: dict[str, str] = {}
        self._first_results: dict[str, list[float]] = {name: [] for name in _ENGINES}

    def start(self, processes: ExitStack, made_up: list[str]) -> None:
        self._contestants = {name: processes.enter_context(Contestant()) for name in self._running()}
        self._versions = {name: self.ask(name, "select", name) for name in self._running()}
        with feeds.blaming_made_up(self._job[1], made_up, _PeerRunError):
            for name, seconds in self.ask_each("start", *self._job).items():
                self._first_results[name].append(seconds)

    def ask(self, name: str, method: str, *arguments: Any) -> Any:
        try:
            return self._contestants[name].ask(method, *arguments)
        except EngineError as error:
            if name == "lissom":
                self.error = str(error)
                return None
            if isinstance(error, LoadError):
                raise InputError(f"ONNX Runtime cannot load the model: {error}") from None
            raise _PeerRunError(f"ONNX Runtime cannot run the model: {error}") from None

    def ask_each(self, method: str, *arguments: Any) -> dict[str, Any]:
        answers = {name: self.ask(name, method, *arguments) for name in self._running()}
        return {name: answers[name] for name in self._running()}

    def figures(self, name: str, times: list[float], memory: int) -> Figures:
        slow = sorted(times)[len(times) * 9 // 10]
        first = min(self._first_results[name])
        return Figures(self._versions[name], len(times), statistics.median(times), slow, first, memory)

    def _running(self) -> tuple[str, ...]:
        return _ENGINES[:1] if self.error else _ENGINES


def _read_into_cache(path: Path) -> None:
    """Or the engine that goes first would wait for the disk."""
    for file in filter(Path.is_file, models.files(path)):
        with file.open("rb") as stream:
            while stream.read(1 << 24):
                pass
