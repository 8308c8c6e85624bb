import signal
import sys
from typing import Annotated

import typer

from bench import tables
from bench.language.measure import STEPS, Plan
from bench.language.models import MODELS
from bench.language.run import ENGINES, THREADS, run
from bench.options import pick

_LONGEST = 3500  # the models have 4096 positions


def main(
    models: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(MODELS)}. By default all.")
    ] = None,
    engines: Annotated[str, typer.Option("--engines", "-e", help="Ratios refer to the first.")] = ",".join(
        ENGINES
    ),
    threads: Annotated[
        list[int] | None, typer.Option("--threads", "-t", min=1, show_default="1 and 2")
    ] = None,
    contexts: Annotated[
        list[int] | None, typer.Option("--context", "-c", min=1, max=_LONGEST, show_default="128 and 2048")
    ] = None,
    prompts: Annotated[int, typer.Option("--prompts", "-p", min=0, help="Turns of a prompt.")] = Plan.prompts,
    turns: Annotated[
        int, typer.Option("--turns", "-n", min=0, max=50, help=f"Turns of {STEPS} tokens at each context.")
    ] = Plan.turns,
    check: Annotated[bool, typer.Option(help="Compare the logits with ONNX Runtime's.")] = True,
) -> None:
    """Compare Lissom with ONNX Runtime and llama.cpp on language models."""
    names, chosen = pick(" ".join(models or ()), MODELS), pick(engines, ENGINES)
    plan = Plan(tuple(sorted(set(contexts or Plan.contexts))) if turns else (), prompts, turns)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that no stopped driver is left behind
    print(f"# {tables.machine()}{'' if check else ' (answers not checked)'}")
    if not run(names, chosen, threads or THREADS, plan, check):
        sys.exit(1)


if __name__ == "__main__":
    typer.run(main)
