"""Four threads that use shared sessions in every way at once, and check each answer."""

import os
import random
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import lissom
from bench.corpus import CASES
from bench.inputs import page, phonemes, sentence
from bench.soak.process import Engine, Figure
from bench.soak.requests import SERVICES, Service
from bench.worker import memory


def _fixed(case: str) -> Service:
    return Service(case, lambda _: CASES[case].feeds(), 1)


_SERVICES = [
    *SERVICES.values(),
    Service("minilm-int8", lambda size: sentence(size, 1 + size % 3), 40),
    Service("ocr-detect", lambda size: page(1, 32 * (1 + size % 5), 32 * (1 + size // 5)), 24),
    Service("piper", lambda size: phonemes(2 + size), 12),
    *map(_fixed, ["silero-vad", "magika", "forest"]),
]
_ERRORS = {"cancel": "cancelled", "mistake": "refused", "starve": "out of memory"}


class _Served:
    """A model, with the answers that a session of its own gave, one by one, before the others began."""

    def __init__(self, service: Service, engine: Engine) -> None:
        self.model = service.model
        self.requests = [service.feeds(size) for size in range(1, service.largest + 1)]
        alone = engine.load(self.model)
        self.answers = [alone.run(None, feeds)[0] for feeds in self.requests]
        self.session = self.load(engine)

    def load(self, engine: Engine) -> Any:
        return engine.load(self.model, threads=2, memory_limit=1 << 30)


def _act(served: _Served, engine: Engine, chance: random.Random) -> str:
    index = chance.randrange(len(served.requests))
    feeds, options = served.requests[index], lissom.RunOptions()
    (act,) = chance.choices(["run", "cancel", "mistake", "starve", "trim", "reload"], [85, 8, 5, 0.5, 1, 0.5])
    session = served.session
    if act == "trim":
        session.trim()
    elif act == "reload":
        served.session = session = served.load(engine)
    elif act == "cancel":
        threading.Timer(chance.random() / 200, setattr, [options, "terminate", True]).start()
    elif act == "mistake":
        feeds = {name: x[None] if x.ndim else np.array([x, x]) for name, x in feeds.items()}
    try:
        if act == "starve":
            session = engine.load(served.model, threads=2, memory_limit=chance.randrange(1, 1 << 22))
        answer = session.run(None, feeds, options)[0]
    except lissom.Error:
        return act if act in _ERRORS else "wrong"
    return "run" if np.array_equal(answer, served.answers[index]) else "wrong"


def soak(engine: Engine) -> list[Figure]:
    minutes = float(os.environ.get("LISSOM_SOAK_MINUTES", "20"))
    served = [_Served(service, engine) for service in _SERVICES]
    end = time.monotonic() + 60 * minutes

    def work(seed: int) -> Counter[str]:
        chance, outcomes = random.Random(seed), Counter[str]()
        while time.monotonic() < end:
            outcomes[_act(chance.choice(served), engine, chance)] += 1
        return outcomes

    with ThreadPoolExecutor(4) as pool:
        counts, levels = pool.map(work, range(4)), []
        while time.monotonic() < end:
            levels.append(memory("VmRSS"))
            time.sleep(1)
        outcomes = sum(counts, Counter[str]())
    quarters = [statistics.median(part) / 1e6 for part in np.array_split(levels, 4)]
    errors = ", ".join(f"{outcomes[act]:,} {name}" for act, name in _ERRORS.items())
    return [
        Figure(f"{minutes:g} minutes, {outcomes['run']:,} answers, {errors}: wrong", outcomes["wrong"], 0),
        Figure(
            f"memory by quarter, {', '.join(f'{q:.0f}' for q in quarters)} MB: last / second",
            quarters[3] / quarters[1],
            1.05,
        ),
    ]
