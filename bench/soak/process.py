"""Taking a figure in a fresh process, with one engine."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.engines import import_onnxruntime


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    limit: float | None = None
    """The most that Lissom promises. None means no more than ONNX Runtime's."""


class Engine:
    def __init__(self, name: str) -> None:
        if name == "lissom":
            import lissom

        self.api: Any = lissom if name == "lissom" else import_onnxruntime()

    def load(self, model: Path | bytes, threads: int = 1, **settings: Any) -> Any:
        options = self.api.SessionOptions()
        options.intra_op_num_threads = threads
        for name, value in settings.items():
            setattr(options, name, value)
        return self.api.InferenceSession(model, options, providers=["CPUExecutionProvider"])


Probe = Callable[[Engine], list[Figure]]


def _take(probe: Probe, engine: str) -> list[Figure]:
    return probe(Engine(engine))


def take(probe: Probe, engine: str) -> list[Figure]:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy's own threads would spin
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_take, probe, engine).result()
