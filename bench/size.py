"""Checks the sizes of stripped binaries against their budgets: python -m bench.size BINARY=BYTES..."""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import tables


def stripped_size(binary: Path) -> int:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["strip", "-o", stripped := Path(folder, "stripped"), binary], check=True)
        return stripped.stat().st_size


def main(budgets: dict[Path, int]) -> None:
    sizes = {binary: stripped_size(binary) for binary in budgets}
    rows = [["local build", "bytes", "budget"]]
    rows += [[binary.name, f"{size:,}", f"{budgets[binary]:,}"] for binary, size in sizes.items()]
    print(tables.markdown(rows))
    compiler = subprocess.check_output([*os.environ.get("CXX", "c++").split(), "--version"], text=True)
    machine = f"Built for {platform.machine()} with {compiler.splitlines()[0]}"
    tables.save("size", tables.Table(platform.machine(), machine, tables.software(), rows))
    if over := [binary.name for binary, size in sizes.items() if size > budgets[binary]]:
        sys.exit(f"over budget: {', '.join(over)}")


if __name__ == "__main__":
    main({Path(binary): int(budget) for binary, budget in (each.rsplit("=", 1) for each in sys.argv[1:])})
