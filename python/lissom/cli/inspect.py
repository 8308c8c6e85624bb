"""lissom inspect"""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from lissom import workbench
from lissom.cli import job, terminal
from lissom.session import NodeArg

if TYPE_CHECKING:
    from lissom.workbench.inspection import Cost, Inspection

_LONGEST_TEXT = 100


def inspect(
    model: job.Model,
    inputs: job.Inputs = None,
    dims: job.Dims = None,
    shapes: job.Shapes = None,
    threads: job.Threads = 0,
    providers: job.Providers = None,
    options: job.ProviderOptions = None,
    rewrite: job.Rewrite = True,
    top: job.Top = 15,
    as_json: job.Json = False,
) -> None:
    """Describe a model: its signature, operators, size and cost, and what Lissom fuses.

    The cost is that of one run on the inputs. The status is 3 if Lissom cannot
    run the model.
    """
    with terminal.progress() as progress:
        given = job.gathered(inputs, dims, shapes)
        report = workbench.inspect(
            model,
            given,
            threads=threads,
            providers=job.with_options(providers, options),
            rewrite=rewrite,
            progress=progress,
        )
    if as_json:
        terminal.print_json(report)
    else:
        _print_header(report)
        _print_signature(report, top)
        _print_operators(report, top)
        _print_fusions(report, top)
        if report.cost:
            _print_cost(report.cost, top)
        if problem := report.load_error or report.run_error:
            terminal.complain("warning" if report.ok else "error", problem)
    raise typer.Exit(0 if report.ok else terminal.FOUND_FAULT)


def _print_header(report: "Inspection") -> None:
    about = report.metadata
    by_type = ", ".join(f"{terminal.quantity(count)} {name}" for name, count in report.parameters.items())
    stages = {"read": "as read", "simplify": "after folding", "lower": "after fusion"}
    facts = [
        ("producer", f"{about.producer_name} {about.producer_version}".strip()),
        ("opsets", ", ".join(f"{domain} {version}" for domain, version in report.opsets.items())),
        ("IR version", str(report.ir_version)),
        ("graph", about.graph_name),
        ("description", about.description or about.graph_description),
        *about.custom_metadata_map.items(),
        ("parameters", by_type or "none"),
        ("nodes", ", ".join(f"{count} {stages[stage]}" for stage, count in report.nodes.items())),
    ]
    cut = [(key, text[:_LONGEST_TEXT] + " ..." * (len(text) > _LONGEST_TEXT)) for key, text in facts if text]
    terminal.table(("model", report.model), cut, spaced=False)


def _print_signature(report: "Inspection", top: int) -> None:
    def rows(values: Sequence[NodeArg]) -> list[tuple[str, ...]]:
        sizes = report.cost.shapes if report.cost else {}
        return [
            (
                value.name,
                value.type.removeprefix("tensor(")[:-1] if value.type.startswith("tensor(") else value.type,
                "[" + ", ".join("?" if dim is None else str(dim) for dim in value.shape) + "]",
                str(sizes.get(value.name, "")),
            )
            for value in values
        ]

    for title, values in (
        ("input", report.inputs),
        ("input with a default", report.overridable_inputs),
        ("output", report.outputs),
    ):
        if values:
            terminal.table((title, "type", "shape", "in this run"), terminal.abridged(rows(values), top))


def _print_operators(report: "Inspection", top: int) -> None:
    for title, supported in (("unsupported operator", False), ("operator", True)):
        rows = [(op.name, str(op.nodes)) for op in report.operators if op.supported == supported]
        if rows:
            terminal.table((title, "nodes"), terminal.abridged(rows, top if supported else 0), {"nodes"})


def _print_fusions(report: "Inspection", top: int) -> None:
    def parts(names: list[str]) -> str:
        if len(names) <= 8:
            return " ".join(names)
        return " ".join(name + f"*{count}" * (count > 1) for name, count in Counter(names).items())

    if applied := [(name, str(count)) for name, count in report.rewrites.items()]:
        terminal.table(("rewrite", "times"), terminal.abridged(applied, top), {"times"})
    rows = [(fusion.operator, str(len(fusion.nodes)), parts(fusion.parts)) for fusion in report.fusions]
    if rows:
        terminal.table(("fusion", "times", "of"), terminal.abridged(rows, top), {"times"})
    misses = [(miss.fusion, str(len(miss.nodes)), miss.reason, miss.nodes[0]) for miss in report.near_misses]
    if misses:
        terminal.table(
            ("near miss", "times", "why not", "first at"), terminal.abridged(misses, top), {"times"}
        )


def _print_cost(cost: "Cost", top: int) -> None:
    rows = [
        ("arithmetic", terminal.quantity(cost.flops, "FLOP"), f"in {cost.steps} steps"),
        *terminal.abridged(
            [
                (f"  {op}", terminal.quantity(flops, "FLOP"), f"{flops / cost.flops:.1%}")
                for op, flops in cost.flops_by_operator.items()
            ],
            top,
        ),
        ("weight memory", terminal.size(cost.weight_bytes), "allocated at load, in blocks of 262 kB or more"),
        ("working memory", terminal.size(cost.working_bytes), "with the outputs"),
    ]
    source = "on made-up inputs: see --dim" if cost.made_up else ""
    terminal.table(("one run", "cost", source), rows, {"cost"})
