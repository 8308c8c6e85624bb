"""Provider autotuning, for `providers=["auto"]`: times each candidate on a real input, and keeps the best."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from lissom import _engine, providers
from lissom.errors import Error
from lissom.options import GraphOptimizationLevel, SessionOptions
from lissom.placement import Choice, Trial
from lissom.providers import AUTO, CPU_PROVIDER, Request

_MOST_RUNS = 7
_SECONDS_EACH = 0.3
_HOPELESS = 4  # times the best so far, which further runs would not make up
_MARGIN = 0.95  # an accelerator must beat the CPU by more than the noise

Load: TypeAlias = Callable[[SessionOptions, Sequence[Request]], _engine.Session]


class Autotuner:
    """Chooses between the CPU and the other providers that are requested, or else all that are installed."""

    def __init__(self, options: SessionOptions, requests: Sequence[Request], load: Load) -> None:
        self._options, self._load = options._snapshot(), load
        self._options._policy = None
        self._named = [request for request in requests if request.name not in (AUTO, CPU_PROVIDER)]
        self._tolerance = _tolerance_in(next(request for request in requests if request.name == AUTO))
        self._lock = threading.Lock()
        self._result: tuple[_engine.Session, Choice] | None = None
        self._quiet = self._options._snapshot()  # trials leave no files and no warnings
        self._quiet.enable_profiling = False
        self._quiet.add_session_config_entry("lissom.may_skip_providers", "0")
        self.on_cpu = load(self._quiet, [])
        self._quiet.optimized_model_filepath, self._quiet.log_severity_level = "", 4

    def decide(self, feeds: Mapping[str, Any]) -> tuple[_engine.Session, Choice]:
        """Once, for all threads. An error on the CPU is the caller's, and leaves the choice open."""
        with self._lock:
            if self._result is None:
                winner, requests, choice = self._try_candidates(feeds)
                if self._options.enable_profiling:
                    winner = self._load(self._options, requests)
                self._result = winner, choice
                self._announce(choice)
            return self._result

    def _try_candidates(self, feeds: Mapping[str, Any]) -> tuple[_engine.Session, list[Request], Choice]:
        from lissom.providers.accuracy import AccuracyCheck

        accuracy = AccuracyCheck(self.on_cpu, self._as_spelt, feeds, self._tolerance)
        cpu = Trial(CPU_PROVIDER, "", _best_time(self.on_cpu, feeds, math.inf))
        winner, best, trials = self.on_cpu, cpu, [cpu]
        chosen: list[Request] = []
        for request, device in _candidates(self._named):
            to_beat = (best.seconds or 0) * (_MARGIN if best is cpu else 1)
            loaded, seconds, problem = None, None, "it takes no node of this model"
            try:
                loaded = self._load(self._quiet, [request])
                if loaded.placement()["parts"]:
                    problem = accuracy.objection(loaded)
                    seconds = _best_time(loaded, feeds, to_beat)
            except Error as error:
                problem = error.reason
            trials.append(Trial(request.name, device, seconds, problem))
            if loaded and seconds is not None and not problem and seconds < to_beat:
                winner, chosen, best = loaded, [request], trials[-1]
        return winner, chosen, Choice(best.provider, _reason(best, trials), trials)

    def _as_spelt(self) -> _engine.Session:
        options = self._quiet._snapshot()
        options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
        return self._load(options, [])

    def _announce(self, choice: Choice) -> None:
        """An accelerator that is installed and goes unused is worth a warning."""
        passed_over = choice.provider == CPU_PROVIDER and len(choice.trials) > 1
        if passed_over and self._options._for_engine().shows_warnings():
            warnings.warn(f"auto chose the CPU: {choice.reason}", stacklevel=5)


def _candidates(named: Sequence[Request]) -> list[tuple[Request, str]]:
    """Each device of each provider. One without a device is tried too, and then says why."""
    if named:
        return [(request, "") for request in named]
    found = []
    for status in providers.survey():
        if status.problem and status.library and not status.devices:
            found.append((Request(status.name, {}), ""))
        elif "." not in status.name:  # OpenVINO's "....AUTO" only chooses among its other devices
            found += [
                (Request.of(status.name, {}, [each]), each.device.description) for each in status.devices
            ]
    return found


def _best_time(session: _engine.Session, feeds: Mapping[str, Any], to_beat: float) -> float:
    """After the first run, which may compile."""
    times: list[float] = []
    while len(times) < _MOST_RUNS:
        started = time.perf_counter()
        session.run(None, feeds, None)
        times.append(time.perf_counter() - started)
        if len(times) > 1 and (sum(times) > _SECONDS_EACH or min(times) > _HOPELESS * to_beat):
            break
    return min(times)


def _tolerance_in(request: Request) -> float | None:
    if unknown := sorted(request.options.keys() - {"tolerance"}):
        raise ValueError(f"'{AUTO}' has no option '{unknown[0]}', only 'tolerance'")
    if not request.options:
        return None
    if not (tolerance := float(request.options["tolerance"])) >= 0:
        raise ValueError(f"the tolerance of '{AUTO}' cannot be {tolerance}")
    return tolerance


def _reason(best: Trial, trials: Sequence[Trial]) -> str:
    def outcome(trial: Trial) -> str:
        who = f"{trial.provider} on {trial.device}" if trial.device else trial.provider
        if trial.problem or trial.seconds is None:
            return f"{who} is ruled out: {trial.problem}"
        ratio = "" if trial is best else f", {trial.seconds / (best.seconds or math.inf):.2f} times as long"
        return f"{who} takes {trial.seconds * 1e3:.2f} ms{ratio}"

    others = [outcome(trial) for trial in trials if trial is not best] or ["no accelerator is installed"]
    return "; ".join([outcome(best), *others])
