"""Measures the chosen models, prints the tables, and saves those of a standard run."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from bench import tables
from bench.environments import GENAI, ONNXRUNTIME
from bench.language import drivers, llama, logits, report
from bench.language.measure import Contender, Plan, measure
from bench.language.models import MODELS, Model, bytes_per_token

ENGINES = ["lissom", "ort", "llama"]
THREADS = [1, 2]


def run(
    names: Sequence[str], engines: Sequence[str], threads: Sequence[int], plan: Plan, check: bool
) -> bool:
    """Returns whether Lissom ran every model, and was right."""
    models = [model.build() for model in MODELS.values() if model.name in names]
    results: report.Results = {(model.name, count): {} for model in models for count in threads}
    for _, group in groupby(models, lambda model: model.network):
        _measure_network(list(group), engines, threads, plan, check, results)

    sizes = {
        m.name: {context: bytes_per_token(m.path(), context) for context in plan.contexts} for m in models
    }
    shown = {"language-prefill": report.prefill(results, engines)} if plan.prompts else {}
    if plan.contexts:
        shown["language-decoding"] = report.decoding(results, engines, sizes)
    shown["language-memory"] = report.memory(results, engines)
    whole = (len(models), list(engines), list(threads), plan.contexts) == (
        len(MODELS),
        ENGINES,
        THREADS,
        Plan.contexts,
    )
    standard = whole and check and plan.prompts >= Plan.prompts and plan.turns >= Plan.turns
    for topic, rows in shown.items():
        print(f"\n## {topic}\n\n{tables.markdown(rows)}")
        if standard:
            tables.save(topic, table(rows))
    return not any(each["lissom"].problem for each in results.values() if "lissom" in each)


def table(rows: tables.Rows) -> tables.Table:
    """The peers have environments of their own, so their versions are not those of this one."""
    peers = [package.replace("==", " ") for package in (ONNXRUNTIME, GENAI)]
    if found := llama.find():
        peers.append(f"llama.cpp {found.version}")
    return replace(tables.measured_here(rows), software=", ".join([tables.software(), *peers]))


def _measure_network(
    models: Sequence[Model],
    engines: Sequence[str],
    threads: Sequence[int],
    plan: Plan,
    check: bool,
    results: report.Results,
) -> None:
    """llama.cpp has one file for all of the network's models, so it runs once."""
    entries = [
        (m, engine) for m in models for engine in engines if engine in m.engines and drivers.command(engine)
    ]
    contenders = {}
    for model, engine in entries:
        if (key := (engine, model.path(engine))) not in contenders:
            expected = logits.expected(model, plan.checked_lengths) if check else {}
            contenders[key] = Contender(drivers.command(engine), model.path(engine), expected)
    for count in threads:
        measured = dict(zip(contenders, measure(list(contenders.values()), count, plan), strict=True))
        for model, engine in entries:
            results[model.name, count][engine] = result = measured[engine, model.path(engine)]
            print(report.progress(model.name, count, engine, result), file=sys.stderr)
