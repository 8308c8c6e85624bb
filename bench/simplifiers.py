"""`lissom simplify` beside onnxsim and onnxslim: python -m bench.simplifiers [CASE...]

Each reads, simplifies and writes a model in a process of its own, with its default settings and without
checking the answers. The time is CPU time, after the imports. A peer's figures are kept in the cache.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import onnx

from bench import tables
from bench.cache import CACHE, ROOT
from bench.corpus import CASES
from lissom.workbench import models

REPEATED = {"minilm-256", "smollm2-prefill"}  # other inputs for the model of another case


def _lissom() -> Callable[[str, str], object]:
    from lissom.workbench import simplify

    return lambda source, target: simplify(source, target, check=False)


def _onnxsim() -> Callable[[str, str], object]:
    import onnxsim

    return lambda source, target: onnx.save(onnxsim.simplify(onnx.load(source))[0], target)


def _onnxslim() -> Callable[[str, str], object]:
    import onnxslim

    return lambda source, target: onnx.save(onnxslim.slim(onnx.load(source)), target)


TOOLS = {"lissom": _lissom, "onnxsim": _onnxsim, "onnxslim": _onnxslim}


def operators(path: Path) -> Counter[str]:
    return Counter(node.op_type for node in models.nodes(models.read(path, external_data=False).graph))


def work(tool: str, case: str, record: Path) -> None:
    simplify = TOOLS[tool]()
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "model.onnx")
        started = time.process_time()
        simplify(str(CASES[case].model.resolve()), str(target))
        seconds = time.process_time() - started
        record.write_text(json.dumps({"seconds": seconds, "operators": operators(target)}))


def measure(tool: str, case: str) -> dict[str, Any] | None:
    """None if the tool fails."""
    version = "" if tool == "lissom" else metadata.version(tool)
    record = CACHE / "simplifiers" / f"{case}-{tool}{version}.json"
    if not version or not record.exists():
        record.parent.mkdir(exist_ok=True)
        record.unlink(missing_ok=True)
        command = [sys.executable, "-m", "bench.simplifiers", "--work", tool, case, str(record)]
        if subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False).returncode:
            return None
    return dict(json.loads(record.read_text()))


def main(chosen: list[str]) -> None:
    rows = [["case", "nodes", *TOOLS]]
    totals = {name: [0.0, 0.0] for name in ("", *TOOLS)}
    for case in chosen or [name for name in CASES if name not in REPEATED]:
        before = operators(CASES[case].build().model).total()
        totals[""][0] += before
        cells = []
        for tool in TOOLS:
            result = measure(tool, case)
            nodes, seconds = (sum(result["operators"].values()), result["seconds"]) if result else (before, 0)
            totals[tool] = [totals[tool][0] + nodes, totals[tool][1] + seconds]
            cells.append(f"{nodes} in {seconds:.2f} s" if result else "fails")
        rows.append([case, str(before), *cells])
        print(*rows[-1], sep="  ", file=sys.stderr)
    cells = [f"{totals[tool][0]:.0f} in {totals[tool][1]:.2f} s" for tool in TOOLS]
    rows.append(["all", f"{totals[''][0]:.0f}", *cells])
    print(tables.markdown(rows))
    if not chosen:
        tables.save("simplifiers", tables.measured_here(rows, ["onnxsim", "onnxslim"]))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        work(sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    else:
        main(sys.argv[1:])
