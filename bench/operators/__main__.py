import re
import sys
import time
from typing import Annotated

import typer

from bench import tables
from bench.operators.cases import all_cases
from bench.operators.measure import SLOW, Timing, measure


def row(timing: Timing) -> list[str]:
    times = (f"{seconds * 1e6:.0f}" for seconds in (timing.ours, timing.theirs))
    return [str(timing.case), *times, f"{timing.ratio:.2f}"]


def report(timings: list[Timing], worst: int) -> None:
    print(f"{'ratio':>7} {'Lissom':>8} {'ORT, µs':>8}  case")
    for timing in timings[:worst]:
        case, ours, theirs, ratio = row(timing)
        print(f"{ratio:>7} {ours:>8} {theirs:>8}  {case}")
    slow, cliffs = (sum(timing.ratio > limit for timing in timings) for limit in (SLOW, 3))
    print(
        f"Of {len(timings)} cases of {len({timing.case.operator for timing in timings})} operators, "
        f"{slow} take over {SLOW} times ONNX Runtime's time, and {cliffs} over 3 times. "
        f"The median is {timings[len(timings) // 2].ratio:.2f}."
    )


def main(
    operators: Annotated[str, typer.Argument(help="A regex for whole names, without the domain.")] = ".*",
    matching: Annotated[str, typer.Option("--matching", "-k", help="A regex to find in the case.")] = "",
    worst: Annotated[int, typer.Option("--worst", "-w", min=0, help="How many cases to print.")] = 50,
    turns: Annotated[int, typer.Option("--turns", "-n", min=1, help="Turns of each engine.")] = 3,
    turn: Annotated[float, typer.Option(min=0.01, help="The milliseconds of a turn.")] = 5,
    start: Annotated[int, typer.Option(min=0, help="How many of the chosen cases to pass over.")] = 0,
    limit: Annotated[float | None, typer.Option(help="Stop after so many seconds.")] = None,
) -> None:
    """Time operators beside ONNX Runtime on one thread, and print the worst. A wrong answer is a failure."""
    everything = all_cases()
    chosen = [
        case
        for case in everything
        if re.fullmatch(operators, case.operator.rpartition("::")[2]) and re.search(matching, str(case))
    ]
    print(f"# {tables.machine()}")
    timings, failures, began = [], [], time.monotonic()
    for index, case in enumerate(chosen[start:], start):
        if limit and time.monotonic() - began > limit:
            print(f"# Out of time. Go on with --start {index}, of {len(chosen)}.")
            break
        try:
            timing = measure(case, turns, turn / 1000)
        except Exception as error:
            failures.append(f"{case}: {error}")
            continue
        timings += [timing] if timing else []
    failures += [f"{timing.case}: the answers differ" for timing in timings if not timing.agrees]
    if not timings and not failures:
        sys.exit("No such case runs on both engines.")
    timings.sort(key=lambda timing: -timing.ratio)
    if timings:
        report(timings, worst)
    if failures:
        sys.exit("\n".join(f"FAILED {failure}" for failure in failures))
    if len(chosen) == len(everything) and not start and not limit:
        rows = [["case", "Lissom, µs", "ONNX Runtime, µs", "ratio"], *map(row, timings)]
        tables.save("operators", tables.measured_here(rows, ["onnxruntime"]))


if __name__ == "__main__":
    typer.run(main)
