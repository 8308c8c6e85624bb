"""What the commands share: their arguments, and a model that is loaded, fed and has run once."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import lissom
from lissom.cli import terminal
from lissom.workbench import InputError, feeds, models

Model = Annotated[
    str, typer.Argument(help="An .onnx file, or hf://OWNER/REPOSITORY/FILE.", show_default=False)
]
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
Providers = Annotated[
    list[str] | None,
    typer.Option("--provider", "-p", metavar="NAME", help="An execution provider to run on, such as webgpu."),
]
ProviderOptions = Annotated[
    list[str] | None, typer.Option("--option", metavar="KEY=VALUE", help="An option of the first provider.")
]
Top = Annotated[int, typer.Option(min=0, help="The most rows of a table; 0 for all.")]
Json = Annotated[bool, typer.Option("--json", help="Print the report as one JSON object.")]


def gathered(inputs: Inputs, dims: Dims, shapes: Shapes) -> feeds.Inputs:
    """The arguments as a tool takes them."""
    return feeds.Inputs({}, inputs or [], feeds.parse_dims(dims or []), feeds.parse_sizes(shapes or []))


def pairs(texts: list[str] | None) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise InputError(f"'{text}' is not of the form KEY=VALUE")
    return dict(text.split("=", 1) for text in texts or ())


def with_options(providers: Providers, options: ProviderOptions) -> list[tuple[str, dict[str, str]]]:
    if options and not providers:
        raise InputError("--option needs a --provider")
    return [(name, {} if position else pairs(options)) for position, name in enumerate(providers or ())]


@dataclass
class Job:
    path: Path
    session: lissom.InferenceSession
    feeds: dict[str, Any]
    made_up: list[str]
    outputs: dict[str, Any]

    def time_run(self) -> float:
        started = time.perf_counter()
        self.session.run(None, self.feeds)
        return time.perf_counter() - started


def start(
    model: str,
    inputs: Inputs,
    dims: Dims,
    shapes: Shapes,
    threads: int,
    rewrite: bool,
    providers: Providers = None,
) -> Job:
    """Also prints how long the load and the first run took."""
    path = models.locate(model)
    started = time.perf_counter()
    session = lissom.InferenceSession(path, models.options(threads, rewrite), providers)
    loading = time.perf_counter() - started

    values, made_up = feeds.gather(session, gathered(inputs, dims, shapes))
    started = time.perf_counter()
    with feeds.blaming_made_up(values, made_up):
        results = session.run(None, values)
    running = time.perf_counter() - started

    say_started(model, loading, running, threads or lissom.default_thread_count())
    if providers:
        terminal.say(f"ran on {', '.join(session.get_providers())}")
    outputs = {value.name: result for value, result in zip(session.get_outputs(), results, strict=True)}
    return Job(path, session, values, made_up, outputs)


def say_started(model: str, loading: float, running: float, threads: int) -> None:
    terminal.say(
        f"{model}: loaded in {terminal.duration(loading)}, first run {terminal.duration(running)} "
        f"({lissom.instruction_set()}, {terminal.counted(threads, 'thread')})"
    )


def say_made_up(names: list[str]) -> None:
    if names:
        terminal.say(f"made-up inputs: {terminal.some(names)}; real ones make a better test")
