"""compare: a model on Lissom and on ONNX Runtime, side by side."""

import statistics
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lissom import _engine
from lissom.workbench import agreement, feeds, models
from lissom.workbench.contestant import Contestant, EngineError
from lissom.workbench.errors import InputError
from lissom.workbench.loading import Outline, read_outline
from lissom.workbench.progress import Progress, silent

_ENGINES = ("onnxruntime", "lissom")
_TURN_SECONDS = 0.1
_LEAST_TURNS = 3
# Rounding an activation to a byte, or to half a float, turns a difference in the last bit into a whole step.
_TOLERANCES = {"float32": agreement.TOLERANCE, "half": 2e-2, "quantised": 1e-1}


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
    """Of the model's arithmetic, which sets the default tolerance: float32, half or quantised."""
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
    values, made_up = feeds.gather(outline, inputs)
    threads = threads or _engine.default_thread_count()
    precision = _precision(outline)
    tolerance = _TOLERANCES[precision] if tolerance is None else tolerance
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
        precision=precision,
        tolerance=tolerance,
        random=bool(random),
        ok=not contest.error and all(found.name in random or found.within(tolerance) for found in outputs),
    )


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
        with feeds.blaming_made_up(self._job[1], made_up, InputError):
            for name, seconds in self.ask_each("start", *self._job).items():
                self._first_results[name].append(seconds)

    def ask(self, name: str, method: str, *arguments: Any) -> Any:
        try:
            return self._contestants[name].ask(method, *arguments)
        except EngineError as error:
            if name != "lissom":
                raise InputError(f"ONNX Runtime cannot run the model: {error}") from None
            self.error = str(error)
            return None

    def ask_each(self, method: str, *arguments: Any) -> dict[str, Any]:
        answers = {name: self.ask(name, method, *arguments) for name in self._running()}
        return {name: answers[name] for name in self._running()}

    def figures(self, name: str, times: list[float], memory: int) -> Figures:
        slow = sorted(times)[len(times) * 9 // 10]
        first = min(self._first_results[name])
        return Figures(self._versions[name], len(times), statistics.median(times), slow, first, memory)

    def _running(self) -> tuple[str, ...]:
        return _ENGINES[:1] if self.error else _ENGINES


def _precision(outline: Outline) -> str:
    ops = {node.op for node in outline.nodes}
    if any(op.startswith(("Quantize", "DynamicQuantize", "QLinear", "MatMulNBits")) for op in ops):
        return "quantised"
    types = [*outline.parameters, *(value.type for value in (*outline.inputs, *outline.outputs))]
    return "half" if any("float16" in name for name in types) else "float32"


def _read_into_cache(path: Path) -> None:
    """Or the engine that goes first would wait for the disk."""
    for file in filter(Path.is_file, models.files(path)):
        with file.open("rb") as stream:
            while stream.read(1 << 24):
                pass
