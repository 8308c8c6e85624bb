"""The engines read the same text, and take turns wherever it is timed."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

import lissom
from bench.floors import memory_bandwidth
from bench.language import logits
from bench.language.drivers import PROMPT, Driver
from bench.worker import EngineError

STEPS = 6  # tokens in a turn of decoding


@dataclass(frozen=True)
class Plan:
    contexts: tuple[int, ...] = (128, 2048)
    prompts: int = 1  # turns of a prompt
    turns: int = 6  # of decoding, at each context

    @property
    def capacity(self) -> int:
        """Of every engine's cache: a multiple of 256, to which llama.cpp would round it."""
        return (max([PROMPT, *(n + 1 + self.turns * STEPS for n in self.contexts)]) // 256 + 1) * 256

    @property
    def checked_lengths(self) -> set[int]:
        """After each prompt, and after the single token that follows each context."""
        return {*self.contexts, *(n + 1 for n in self.contexts), *[PROMPT] * bool(self.prompts)}


@dataclass(frozen=True)
class Contender:
    program: Sequence[str | Path]
    model: Path
    expected: Mapping[int, np.ndarray]  # logits by the text's length; empty if none are to be checked


@dataclass
class Result:
    """Times are in seconds for each token."""

    problem: str = ""  # "fails" or "wrong"; then nothing else counts
    detail: str = ""
    distance: float | None = None  # the largest, from the expected logits
    prompts: list[float] = field(default_factory=list)
    steps: dict[int, list[float]] = field(default_factory=dict)  # by context
    bandwidth: float = 0  # the machine's best between those turns, in bytes a second
    peak_memory: int = 0


@dataclass(frozen=True)
class _Run:
    driver: Driver
    expected: Mapping[int, np.ndarray]
    result: Result

    def attempt(self, action: Callable[["_Run"], object]) -> None:
        if not self.result.problem:
            try:
                action(self)
            except EngineError as error:
                self.result.problem, self.result.detail = "fails", str(error)

    def reach(self, context: int) -> None:
        for length in context, context + 1:
            self.driver.reach(length)
            self._check()

    def time_prompt(self) -> None:
        self.driver.begin()
        self.result.prompts.append(self.driver.append(PROMPT, PROMPT))
        self._check()

    def time_steps(self, context: int) -> None:
        self.result.steps.setdefault(context, []).append(self.driver.append(STEPS, 1))

    def note_memory(self) -> None:
        self.result.peak_memory = self.driver.peak_memory()

    def _check(self) -> None:
        if self.expected and not self.result.problem:
            distance = logits.distance(self.driver.logits(), self.expected[self.driver.length])
            self.result.distance = max(self.result.distance or 0, distance)
            if distance > logits.TOLERANCE:
                self.result.problem = "wrong"
                self.result.detail = f"the logits after {self.driver.length} tokens are off by {distance:.0%}"


def measure(contenders: Sequence[Contender], threads: int, plan: Plan) -> list[Result]:
    """Long contexts come last, since they continue the prompt."""
    bandwidths = [0.0]
    with ThreadPoolExecutor(max(lissom.default_thread_count() // threads, 1)) as pool, ExitStack() as stack:
        runs = []
        for contender in contenders:
            driver = Driver(contender.program, contender.model, threads, plan.capacity)
            runs.append(_Run(stack.enter_context(closing(driver)), contender.expected, Result()))

        def together(action: Callable[[_Run], object]) -> None:
            list(pool.map(lambda run: run.attempt(action), runs))

        def in_turns(action: Callable[[_Run], object], turns: int) -> None:
            for run in runs * turns:
                run.attempt(action)

        def decode(contexts: list[int]) -> None:
            for context in sorted(contexts):
                together(partial(_Run.reach, context=context))
                for _ in range(plan.turns):
                    in_turns(partial(_Run.time_steps, context=context), 1)
                    bandwidths.append(memory_bandwidth(threads))

        together(lambda run: run.driver.begin())
        decode([n for n in plan.contexts if n < PROMPT])
        in_turns(_Run.time_prompt, plan.prompts)
        decode([n for n in plan.contexts if n >= PROMPT])
        in_turns(_Run.note_memory, 1)
    return [replace(run.result, bandwidth=max(bandwidths)) for run in runs]
