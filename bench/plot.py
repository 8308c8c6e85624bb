"""The README's picture: Lissom's speed over ONNX Runtime's."""

from pathlib import Path

from bench import report
from lissom.workbench import files

_COLOURS = ["#1f6feb", "#8cb8f7"]


def draw(results: dict[int, report.Results], target: Path) -> None:
    """`results` are by thread count. The file's suffix picks the format."""
    import matplotlib
    from matplotlib.figure import Figure

    ratios = {threads: report.speed_ratios(by_case, "lissom", "ort") for threads, by_case in results.items()}
    first = next(iter(ratios.values()))
    cases = sorted((case for case in first if all(case in r for r in ratios.values())), key=first.__getitem__)
    figure = Figure(figsize=(7.5, 1.2 + 0.3 * len(cases)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(ratios)
    for index, (threads, by_case) in enumerate(ratios.items()):
        places = [row + 0.4 - (index + 0.5) * height for row in range(len(cases))]
        values = [by_case[case] for case in cases]
        colour = _COLOURS[index % len(_COLOURS)]
        bars = axes.barh(places, values, height, color=colour, label=report.thread_count(threads))
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(cases)), [report.label(case) for case in cases])
    axes.set_xlabel(f"times ONNX Runtime's speed ({report.machine()}; * random weights)", fontsize=9)
    axes.margins(x=0.06, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lissom"}),
        files.replacing(target) as path,
    ):
        figure.savefig(path)
