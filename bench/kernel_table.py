"""Saves the kernel benchmarks' results as a table: python -m bench.kernel_table RESULTS.json"""

import json
import sys
from pathlib import Path

from bench import tables


def rows(results: str) -> tables.Rows:
    """From Google Benchmark's JSON. Kernels that this CPU cannot run have no figure, and get no row."""
    return [["kernel", "peak", "share of peak"]] + [
        [run["name"].removesuffix("/manual_time"), run["label"], f"{run['% of peak']:.0f}%"]
        for run in json.loads(results)["benchmarks"]
        if "% of peak" in run
    ]


if __name__ == "__main__":
    tables.save("kernels", tables.measured_here(rows(Path(sys.argv[1]).read_text())))
