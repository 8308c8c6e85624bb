"""Runs a model, and turns the times of its steps into a profile."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lissom import _engine
from lissom.providers import CPU_PROVIDER, Providers
from lissom.session import InferenceSession, StepProfile
from lissom.workbench import feeds, files, models, peaks
from lissom.workbench.loading import Setup, read_outline
from lissom.workbench.profiling.data import Profile, Scaling, Step
from lissom.workbench.profiling.page import render_page
from lissom.workbench.profiling.trace import render_trace
from lissom.workbench.progress import Progress, silent

_SECONDS = 0.5  # for the runs, unless their number is given


def profile(
    model: models.Source,
    inputs: feeds.Feeds = None,
    *,
    threads: int = 0,
    rewrite: bool = True,
    providers: Providers = (),
    runs: int | None = None,
    trace: str | Path | None = None,
    html: str | Path | None = None,
    progress: Progress = silent,
) -> Profile:
    """Runs the model for half a second, or `runs` times, and keeps each step's best time.

    `trace` names a file for the quickest run, which Perfetto opens, and `html` one for a page.
    """
    path = models.locate(model)
    sources = feeds.as_inputs(inputs).files()
    for output in filter(None, (trace, html)):
        files.check_output(Path(output), path, sources)

    progress("loading")
    started = time.perf_counter()
    session = Setup(path, threads, rewrite, providers).load()
    load_seconds = time.perf_counter() - started
    values, made_up = feeds.gather(session, inputs)
    with feeds.blaming_made_up(values, made_up):
        first_run_seconds = _time_run(session, values)

    whole, quickest = [], None
    best: dict[tuple[int, str, str], StepProfile] = {}  # a data-dependent model may change its steps
    for _ in _repeat(runs, progress):
        whole.append(_time_run(session, values))
        run = session.profile(values)
        for index, part in enumerate(run):
            key = index, part.op, part.shapes
            best[key] = min(part, best.get(key, part), key=lambda timed: timed.seconds)
        quickest = min(quickest or run, run, key=lambda parts: sum(part.seconds for part in parts))
    assert quickest is not None

    progress("measuring the machine")
    threads = threads or _engine.default_thread_count()
    machine = peaks.measure(threads)
    operators = {node.name: node.op for node in read_outline(path).nodes}
    at_best = [best[i, part.op, part.shapes] for i, part in enumerate(quickest)]
    steps = list(_steps(at_best, operators, machine))
    report = Profile(
        model=str(model),
        instruction_set=_engine.instruction_set(),
        threads=threads,
        inputs={name: list(value.shape) for name, value in values.items() if hasattr(value, "shape")},
        made_up=made_up,
        load_seconds=load_seconds,
        first_run_seconds=first_run_seconds,
        runs=len(whole),
        run_seconds=min(whole),
        peaks=machine,
        scaling=Scaling.of(steps) if threads > 1 else None,
        steps=steps,
    )
    if trace:
        with files.replacing(Path(trace), path, sources) as partial:
            partial.write_text(render_trace(report, list(_by_node(quickest))), "ascii")
    if html:
        with files.replacing(Path(html), path, sources) as partial:
            partial.write_bytes(render_page(report))
    return report


def _time_run(session: InferenceSession, values: dict[str, Any]) -> float:
    started = time.perf_counter()
    session.run(None, values)
    return time.perf_counter() - started


def _repeat(runs: int | None, progress: Progress) -> Iterator[None]:
    deadline = time.perf_counter() + _SECONDS
    done = 0
    while done < runs if runs else done < 3 or time.perf_counter() < deadline:
        progress("timing", done, runs)
        yield
        done += 1


def _by_node(run: list[StepProfile]) -> Iterator[list[StepProfile]]:
    first = 0
    for end in range(1, len(run) + 1):
        if end == len(run) or run[end].bytes or run[end][:3] != run[first][:3]:
            yield run[first:end]
            first = end


def _steps(run: list[StepProfile], operators: dict[str, str], machine: peaks.Peaks) -> Iterator[Step]:
    # A run reads all weights before it meets any again, so they come from where all of them fit.
    weight_speed = machine.bandwidth(sum(part.weight_bytes for part in run))
    for index, parts in enumerate(_by_node(run)):
        first, seconds = parts[0], sum(part.seconds for part in parts)
        computing = sum(p.flops / (machine.integer_operations if p.integer else machine.flops) for p in parts)
        moving = max(first.bytes / machine.bandwidth(first.bytes), first.weight_bytes / weight_speed)
        yield Step(
            index=index,
            operator=first.op,
            provider=first.provider if first.provider != CPU_PROVIDER else "",
            nodes=list(first.nodes),
            node_operators=[operators.get(name, "") for name in first.nodes],
            shapes=first.shapes if first.nodes else "(into the outputs)",
            seconds=seconds,
            parts=[part.seconds for part in parts],
            serial_seconds=max(seconds - sum(part.parallel_seconds for part in parts), 0),
            tasks=max(parts, key=lambda part: part.seconds).tasks,
            flops=sum(part.flops for part in parts),
            integer=any(part.integer for part in parts),
            bytes=first.bytes,
            weight_bytes=first.weight_bytes,
            least_seconds=min(seconds, max(computing, moving)),  # Winograd's method can pass the peak
            limit="arithmetic" if computing > moving else "memory" if moving else "",
        )
