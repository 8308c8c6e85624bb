"""The README's picture: Lissom's speed over ONNX Runtime's."""

from pathlib import Path

from bench import report
from bench.tables import Table
from lissom.workbench import files

_COLOURS = ["#1f6feb", "#8cb8f7"]


def bars(latency: Table) -> dict[str, dict[str, float]]:
    """The ratios by thread count, and then by case from the lowest ratio up."""
    titles = [title for title in latency.rows[0] if title.startswith("ORT, ")]
    columns = {title.removeprefix("ORT, "): latency.column(title) for title in titles}
    first = next(iter(columns.values()))
    cases = [case for case in first if case != report.MEAN and all(case in c for c in columns.values())]
    cases.sort(key=first.__getitem__)
    return {threads: {case: column[case] for case in cases} for threads, column in columns.items()}


def draw(latency: Table, target: Path) -> None:
    """The file's suffix picks the format."""
    import matplotlib
    from matplotlib.figure import Figure

    ratios = bars(latency)
    cases = list(next(iter(ratios.values())))
    figure = Figure(figsize=(7.5, 1.4 + 0.3 * len(cases)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(ratios)
    for index, (threads, by_case) in enumerate(ratios.items()):
        places = [row + 0.4 - (index + 0.5) * height for row in range(len(cases))]
        colour = _COLOURS[index % len(_COLOURS)]
        drawn = axes.barh(places, list(by_case.values()), height, color=colour, label=threads)
        axes.bar_label(drawn, fmt="%.2f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(cases)), cases)
    axes.set_xlabel(f"times ONNX Runtime's speed (* random weights)\n{latency.machine}", fontsize=9)
    axes.margins(x=0.06, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lissom"}),
        files.replacing(target) as path,
    ):
        figure.savefig(path, metadata={"Date": None})  # so that equal figures give an equal file
