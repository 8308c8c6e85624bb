"""The method: docs/performance.md says why it is this one."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from statistics import fmean

from bench.answers import Judge
from bench.corpus import Case
from bench.worker import EngineError, Worker

TURN_SECONDS = 0.12


def best_third(turns: Sequence[float]) -> float:
    """The mean of the shortest third of the times."""
    return fmean(sorted(turns)[: max(len(turns) // 3, 1)])


@dataclass
class Result:
    """One engine on one case. Times are in seconds."""

    problem: str = ""  # "refuses", "fails" or "wrong"; then nothing else counts
    detail: str = ""
    turns: list[float] = field(default_factory=list)
    first_results: list[float] = field(default_factory=list)
    peak_memory: int = 0

    @property
    def latency(self) -> float:
        return best_third(self.turns)

    @property
    def first_result(self) -> float:
        return min(self.first_results)


def measure(
    case: Case, engines: Sequence[str], threads: int, turns: int, judge: Judge | None
) -> dict[str, Result]:
    """Checks the engines' answers, if there is a judge, and times those that are right."""
    for file in case.folder.glob("model.onnx*"):
        with file.open("rb") as stream:
            while stream.read(1 << 22):  # brings it into the page cache
                pass
    results = {engine: Result() for engine in engines}
    with ExitStack() as stack:
        workers = {}
        for engine, result in results.items():
            try:
                if judge:
                    _check(engine, case, threads, judge, result)
                if not result.problem:
                    workers[engine] = stack.enter_context(closing(Worker(engine, case.name, threads)))
                    result.first_results.append(workers[engine].first_result)
            except EngineError as error:
                result.problem, result.detail = "refuses" if error.refused else "fails", str(error)
        for _ in range(turns):
            for engine, worker in workers.items():
                results[engine].turns.append(worker.ask("turn", TURN_SECONDS))
        for engine, worker in workers.items():
            results[engine].peak_memory = worker.ask("peak_memory")
    return results


def _check(engine: str, case: Case, threads: int, judge: Judge, result: Result) -> None:
    """In another process than the timed one, since sending outputs takes memory."""
    with closing(Worker(engine, case.name, threads)) as worker:
        result.first_results.append(worker.first_result)
        if fault := judge(worker.ask("outputs")):
            result.problem, result.detail = "wrong", fault
