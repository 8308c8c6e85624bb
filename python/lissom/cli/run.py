"""lissom run"""

import statistics
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from lissom import workbench
from lissom.cli import job, terminal
from lissom.workbench import files

_SHOWN_ELEMENTS = 10


def run(
    model: job.Model,
    inputs: job.Inputs = None,
    dims: job.Dims = None,
    shapes: job.Shapes = None,
    threads: job.Threads = 0,
    rewrite: job.Rewrite = True,
    providers: job.Providers = None,
    runs: Annotated[int, typer.Option("--runs", "-n", min=0, help="Time this many more runs.")] = 0,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the outputs as .npz.")] = None,
    fetched: Annotated[
        list[str] | None,
        typer.Option("--fetch", metavar="NAME", help="Also an intermediate value, or a node's."),
    ] = None,
) -> None:
    """Run a model, and summarise or save its outputs."""
    started = job.start(model, inputs, dims, shapes, threads, rewrite, providers)
    if fetched:
        started.outputs |= workbench.fetch(
            started.path, fetched, started.feeds, threads=threads, rewrite=rewrite, providers=providers or ()
        )
    if runs:
        times = [started.time_run() for _ in range(runs)]
        best, median = terminal.duration(min(times)), terminal.duration(statistics.median(times))
        terminal.say(f"{runs} more runs: best {best}, median {median}")
    if started.feeds:
        rows = [
            (name, *_describe(value), "made up" if name in started.made_up else "given")
            for name, value in started.feeds.items()
        ]
        terminal.table(("input", "type", "shape", "values", "source"), rows)
    rows = [(name, *_describe(value)) for name, value in started.outputs.items()]
    terminal.table(("output", "type", "shape", "values"), rows)
    if output:
        with files.replacing(output, started.path, job.gathered(inputs, dims, shapes).files()) as partial:
            _save(started.outputs, partial)
        terminal.say()
        terminal.say(f"saved to {output}")


def _describe(value: Any) -> tuple[str, ...]:
    """Its type, shape and values."""
    if isinstance(value, list | dict):
        return "map" if isinstance(value, dict) else "list", f"[{len(value)}]", _abridged(value)
    if not isinstance(value, np.ndarray):
        return "none" if value is None else "scalar", "", _abridged(value)
    array = _in_numpy_type(value)
    if array.size <= _SHOWN_ELEMENTS or array.dtype.kind in "Uc":
        shown = array.flat[:_SHOWN_ELEMENTS].tolist()
        text = " ".join(f"{item:.4g}" if isinstance(item, float) else repr(item) for item in shown)
        text += " ..." * (array.size > len(shown))
    else:
        finite = array[np.isfinite(array)].astype(np.float64)
        parts = [f"{finite.min():.6g} to {finite.max():.6g}, mean {finite.mean():.4g}"] if finite.size else []
        parts += [f"{array.size - finite.size} not finite"] if finite.size < array.size else []
        text = ", ".join(parts)
    return "string" if array.dtype.kind == "U" else value.dtype.name, str(list(value.shape)), text


def _abridged(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 72 else text[:68] + " ..."


def _in_numpy_type(array: np.ndarray) -> np.ndarray:
    """The same values in a type that a .npy file can name."""
    if array.dtype.kind in "OS":
        return array.astype(str)
    if array.dtype.type.__module__ == "ml_dtypes":
        return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
    return array


def _arrays(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from _arrays(f"{name}.{position}", item)
    elif isinstance(value, dict):
        yield f"{name}.keys", np.array(list(value))
        yield f"{name}.values", np.array(list(value.values()))
    elif value is not None:
        yield name, _in_numpy_type(value)


def _save(outputs: dict[str, Any], path: Path) -> None:
    # np.savez takes the names as keywords, so it cannot save an output that is called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in outputs.items():
            for key, array in _arrays(terminal.printable(name), value):
                with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, array, allow_pickle=False)
