"""Resident memory, above what the process held before it loaded the model."""

import multiprocessing
import random
import re
from functools import partial
from pathlib import Path
from typing import Any

from bench.corpus import CASES
from bench.inputs import noise, sentence
from bench.soak.process import Engine, Figure, Probe
from bench.soak.requests import SERVICES
from bench.worker import forget_peak, memory

RUNS = 10_000


def growth(name: str, engine: Engine) -> list[Figure]:
    service = SERVICES[name]
    service.feeds(service.largest)
    before = memory("VmRSS")
    session = engine.load(service.model)
    session.run(None, service.feeds(service.largest))
    largest = memory("VmRSS") - before
    for size in random.Random(0).choices(range(1, service.largest + 1), k=RUNS):
        session.run(None, service.feeds(size))
    return [
        Figure(
            f"{name}: after {RUNS:,} random shapes / after the largest",
            (memory("VmRSS") - before) / largest,
            1.05,
        )
    ]


def trimming(engine: Engine) -> list[Figure]:
    """ONNX Runtime's nearest means is a run that shrinks its arena."""
    figures = []
    for name, large in ("minilm", sentence(512, 8)), ("ocr-read", {"x": noise(8, 3, 48, 1600)}):
        small, before = SERVICES[name].feeds(16), memory("VmRSS")
        session = engine.load(SERVICES[name].model)
        session.run(None, small)
        level = memory("VmRSS") - before
        session.run(None, large)
        if hasattr(session, "trim"):
            session.trim()
        else:
            options = engine.api.RunOptions()
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
            session.run(None, small, options)
        figures.append(
            (
                session,
                Figure(f"{name}: trimmed / after one small run", (memory("VmRSS") - before) / level, 1.1),
            )
        )
    return [figure for _, figure in figures]


def sessions(engine: Engine) -> list[Figure]:
    before, model = memory("VmRSS"), SERVICES["minilm"].model
    held, levels = [], []
    for _ in range(8):
        held.append(engine.load(model))
        held[-1].run(None, sentence(16))
        levels.append(memory("VmRSS") - before)
    return [Figure("minilm: eight sessions / one", levels[-1] / levels[0], 1.5)]


def _own_memory() -> int:
    """What no other process shares."""
    return 1024 * sum(
        map(int, re.findall(r"Private_\w+: +(\d+) kB", Path("/proc/self/smaps_rollup").read_text()))
    )


def _work(session: Any, reports: Any) -> None:
    before = _own_memory()
    session.run(None, sentence(16))
    reports.put(_own_memory() - before)


def workers(engine: Engine) -> list[Figure]:
    before = memory("VmRSS")
    session = engine.load(SERVICES["minilm"].model)
    session.run(None, sentence(16))
    one = memory("VmRSS") - before
    context = multiprocessing.get_context("fork")
    reports = context.SimpleQueue()
    for _ in range(8):
        context.Process(target=_work, args=(session, reports)).start()
    return [Figure("minilm: eight forked workers / one", 1 + sum(reports.get() for _ in range(8)) / one, 1.5)]


def loading(case: str, engine: Engine) -> list[Figure]:
    model = CASES[case].build().model
    forget_peak()
    before = memory("VmRSS")
    session = engine.load(model)
    stays, peak = memory("VmRSS") - before, memory("VmHWM") - before
    del session
    return [Figure(f"{case}: peak while loading / what stays", peak / stays, 1.2)]


GROWTH: list[Probe] = [partial(growth, name) for name in SERVICES]
PROBES: list[Probe] = [
    trimming,
    sessions,
    workers,
    *(partial(loading, case) for case in CASES if case not in ("minilm-256", "smollm2-prefill")),
]
