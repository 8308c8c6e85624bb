"""What the commands share: their arguments, and a model that is loaded, fed and has run once."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import lissom
from lissom.cli import feeds, terminal

Model = Annotated[Path, typer.Argument(help="An .onnx file.", show_default=False)]
Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        help="FILE, NAME=FILE or NAME=JSON, with .npy, .npz or .pb files. Inputs left out are made up.",
        show_default=False,
    ),
]
Dims = Annotated[
    list[str] | None, typer.Option("--dim", metavar="NAME=N", help="A free dimension of made-up inputs.")
]
Shapes = Annotated[
    list[str] | None, typer.Option("--shape", metavar="NAME=N,N", help="The shape of a made-up input.")
]
Threads = Annotated[int, typer.Option("--threads", "-t", min=0, max=4096, help="0 uses every core.")]
Rewrite = Annotated[bool, typer.Option(help="Fold, merge and fuse nodes.")]


@dataclass
class Job:
    session: lissom.InferenceSession
    feeds: dict[str, Any]
    made_up: list[str]
    outputs: dict[str, Any]

    def time_run(self) -> float:
        started = time.perf_counter()
        self.session.run(None, self.feeds)
        return time.perf_counter() - started


def start(model: Path, inputs: Inputs, dims: Dims, shapes: Shapes, threads: int, rewrite: bool) -> Job:
    """Also prints how long the load and the first run took."""
    options = lissom.SessionOptions(intra_op_num_threads=threads)
    if not rewrite:
        options.graph_optimization_level = lissom.GraphOptimizationLevel.ORT_DISABLE_ALL
    started = time.perf_counter()
    session = lissom.InferenceSession(model, options)
    loading = time.perf_counter() - started

    given = feeds.read(session, inputs or [])
    made_up = feeds.make_up(session, given, dims or [], shapes or [])
    started = time.perf_counter()
    try:
        results = session.run(None, given | made_up)
    except lissom.Error as error:
        if made_up:
            listed = ", ".join(f"{name} {list(array.shape)}" for name, array in made_up.items())
            error.add_note(
                f"made-up inputs may not suit the model: {listed}. See --dim and --shape in --help"
            )
        raise
    running = time.perf_counter() - started

    threads = threads or lissom.default_thread_count()
    terminal.say(
        f"{model}: loaded in {terminal.duration(loading)}, first run {terminal.duration(running)} "
        f"({lissom.instruction_set()}, {threads} thread{'s' * (threads > 1)})"
    )
    outputs = {value.name: result for value, result in zip(session.get_outputs(), results, strict=True)}
    return Job(session, given | made_up, list(made_up), outputs)
