"""ONNX Runtime's logits, by which every engine is judged before it is timed."""

import sys
from collections.abc import Collection
from contextlib import closing

import numpy as np

import lissom
from bench.environments import ONNXRUNTIME
from bench.language import drivers
from bench.language.models import Model
from lissom.workbench import files

# Each engine rounds activations to 8 bits in its own way, and that can change the choice of an expert.
TOLERANCE = 0.1


def expected(model: Model, lengths: Collection[int]) -> dict[int, np.ndarray]:
    """By the text's length. They are kept beside the model."""
    folder = model.path() / f"logits-{ONNXRUNTIME.partition('==')[2]}"
    paths = {length: folder / f"{length}.npy" for length in sorted(lengths)}
    if missing := [length for length, path in paths.items() if not path.exists()]:
        print(f"computing ONNX Runtime's logits for {model.name}", file=sys.stderr)
        folder.mkdir(exist_ok=True)
        threads = lissom.default_thread_count()
        with closing(
            drivers.Driver(drivers.command("ort"), model.path(), threads, missing[-1] + 1)
        ) as driver:
            for length in missing:
                driver.reach(length)
                with files.replacing(paths[length]) as path, path.open("wb") as file:
                    np.save(file, driver.logits())
    return {length: np.load(path) for length, path in paths.items()}


def distance(found: np.ndarray, wanted: np.ndarray) -> float:
    """As a share of the spread of the wanted logits. Infinite if the shape is wrong or one is not finite."""
    if found.shape != wanted.shape or not np.isfinite([found, wanted]).all():
        return np.inf
    return float(np.sqrt(np.mean(np.square(found - wanted))) / wanted.std())
