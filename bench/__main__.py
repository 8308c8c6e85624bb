import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from bench import answers, applications, plot, report, tables
from bench.corpus import ALL_CASES, CASES, FURTHER_CASES, Case
from bench.engines import ENGINES
from bench.floors import floor
from bench.language import run as language
from bench.language.measure import Plan
from bench.language.models import MODELS
from bench.measure import measure
from bench.options import pick

_GROUPS = {"corpus": list(CASES), "further": list(FURTHER_CASES)}
_PROGRAMS = ["applications", "language"]
_PARTS = ["corpus", *_PROGRAMS, "further", *CASES, *FURTHER_CASES]
_PACKAGES = {"ort": "onnxruntime", "openvino": "openvino"}
_THREADS, _TURNS = [1, 2], 9


def _tables(cases: list[Case], results: report.ByThreads) -> dict[str, tables.Rows]:
    """By topic. Only latency is shown for more than the first thread count."""
    count, first = next(iter(results.items()))
    runs = [case for case in cases if (result := first[case.name].get("lissom")) and not result.problem]
    return {
        "latency": report.latency(results, {case.name: floor(case, count) for case in runs}),
        "first-result": report.first_result({count: first}),
        "memory": report.memory({count: first}),
    }


def main(
    cases: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(_PARTS)}. By default the first three.")
    ] = None,
    engines: Annotated[str, typer.Option("--engines", "-e", help="Ratios refer to the first.")] = ",".join(
        ENGINES
    ),
    threads: Annotated[
        list[int] | None, typer.Option("--threads", "-t", min=1, show_default="1 and 2")
    ] = None,
    turns: Annotated[int, typer.Option(min=1, help="Turns of 120 ms for each engine.")] = _TURNS,
    check: Annotated[bool, typer.Option(help="Compare the answers first.")] = True,
    picture: Annotated[
        Path | None, typer.Option("--plot", help="Draw the ratios into this .svg or .png.")
    ] = None,
) -> None:
    """Compare Lissom with ONNX Runtime and OpenVINO on the corpus."""
    chosen = pick(engines, ENGINES)
    peers = [_PACKAGES[engine] for engine in chosen if engine in _PACKAGES]
    if missing := [package for package in peers if not find_spec(package)]:  # it would seem to refuse all
        raise typer.BadParameter(f"{', '.join(missing)} is not installed: run `make bench`, or use --engines")
    if picture and (picture.suffix not in (".svg", ".png") or chosen[0] != "lissom" or "ort" not in chosen):
        raise typer.BadParameter("--plot needs an .svg or .png file, and the engines lissom and then ort")
    parts = pick(" ".join(cases or _PARTS[:3]), _PARTS)
    names = [name for part in parts if part not in _PROGRAMS for name in _GROUPS.get(part, [part])]
    built = [ALL_CASES[name].build() for name in dict.fromkeys(names)]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that no stopped worker is left behind

    results: dict[int, report.Results] = {count: {} for count in threads or _THREADS}
    for case in built:
        judge = answers.judge(case) if check else None
        for count, by_case in results.items():
            by_case[case.name] = measure(case, chosen, count, turns, judge)
            print(report.progress(case.name, count, by_case[case.name]), file=sys.stderr)

    standard = chosen[:2] == ["lissom", "ort"] and list(results) == _THREADS and turns == _TURNS and check
    print(f"\n# {tables.machine()}{'' if check else ' (answers not checked)'}")
    print("\nA ratio is a peer's figure over the first engine's. * marks random weights.")
    if built:
        shown = _tables(built, results)
        for topic, rows in shown.items():
            print(f"\n## {topic}\n\n{tables.markdown(rows)}")
        print("", *report.problems(results), sep="\n")
        if picture:
            plot.draw(tables.measured_here(shown["latency"]), picture)
        if standard and [case.name for case in built] == _GROUPS["corpus"]:
            for topic, rows in shown.items():
                tables.save(topic, tables.measured_here(rows, peers))
        if standard and [case.name for case in built] == _GROUPS["further"]:
            tables.save("further", tables.measured_here(shown["latency"], peers))
    if "applications" in parts:
        rows = report.applications(
            [(each, *applications.measure(each, max(turns // 3, 1))) for each in applications.APPLICATIONS]
        )
        print(f"\n## applications, on one thread\n\n{tables.markdown(rows)}")
        if turns == _TURNS:
            tables.save("applications", tables.measured_here(rows, ["onnxruntime"]))
    ours = [by_engine.get("lissom") for by_case in results.values() for by_engine in by_case.values()]
    right = not any(result and result.problem in ("wrong", "fails") for result in ours)
    rivals = language.ENGINES if chosen == list(ENGINES) else [e for e in chosen if e in language.ENGINES]
    if "language" in parts and rivals:
        right &= language.run(list(MODELS), rivals, list(results), Plan(), check)
    if not right:
        sys.exit(1)


if __name__ == "__main__":
    typer.run(main)
