import sys
from typing import Annotated

import typer

from bench import tables
from bench.soak import memory, mixed, scale, threads
from bench.soak.process import Probe, take

_PARTS: dict[str, list[Probe]] = {
    "growth": memory.GROWTH,
    "memory": memory.PROBES,
    "threads": threads.PROBES,
    "scale": scale.PROBES,
    "mixed": [mixed.soak],
}
_WITH_PEER = "growth", "memory", "threads"


def main(
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(_PARTS)}. By default all.")
    ] = None,
    peer: Annotated[bool, typer.Option(help="Measure ONNX Runtime too.")] = True,
) -> None:
    """Measure what a service counts on. Fails if a figure is over its limit."""
    if unknown := set(parts or ()) - set(_PARTS):
        raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(_PARTS)}")
    print(f"# {tables.machine()}")
    kept = True
    for part in parts or _PARTS:
        rows = [[part, "at most", "Lissom", "ORT"]]
        for probe in _PARTS[part]:
            ours = take(probe, "lissom")
            theirs = [each.value for each in take(probe, "ort")] if peer and part in _WITH_PEER else None
            for i, figure in enumerate(ours):
                limit = figure.limit if figure.limit is not None or not theirs else theirs[i]
                over = limit is not None and bool(figure.value > limit)
                kept &= not over
                limits = "ORT's" if figure.limit is None else f"{figure.limit:g}"
                rows.append(
                    [
                        figure.name,
                        limits,
                        f"{figure.value:.3g}{' (over)' * over}",
                        f"{theirs[i]:.3g}" if theirs else "",
                    ]
                )
                print(*rows[-1], sep="  ", file=sys.stderr)
        print(f"\n{tables.markdown(rows)}", flush=True)
        if peer:
            tables.save(f"soak-{part}", tables.measured_here(rows, ["onnxruntime"] * (part in _WITH_PEER)))
    raise typer.Exit(not kept)


if __name__ == "__main__":
    typer.run(main)
