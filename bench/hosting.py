"""What hosting costs: python -m bench.hosting [CASE...]

OpenVINO's plug-in in Lissom against OpenVINO's own Python API, with the same settings. Each has a process
of its own, since each brings its own OpenVINO, and they take turns.
"""

import json
import multiprocessing
import os
import statistics
import sys
import time
from multiprocessing.connection import Connection

from bench import plugins, tables
from bench.corpus import CASES
from bench.engines import ENGINES, Run

_DEFAULT_CASES = "minilm-16", "minilm-256", "mobilenet-v2", "ocr-read"
_THREADS, _TURNS, _SECONDS_A_TURN = 1, 10, 0.1
_MOST_RATIO = 1.1


def _hosted(name: str) -> Run:
    import lissom

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": str(_THREADS),
    }
    options = {"load_config": json.dumps({"CPU": settings})}
    session = lissom.InferenceSession(CASES[name].model, providers=[("openvino", options)])
    return lambda feeds: session.run(None, feeds)


def _serve(name: str, hosted: bool, turns: Connection) -> None:
    run = _hosted(name) if hosted else ENGINES["openvino"]()(CASES[name].model, _THREADS)
    feeds = CASES[name].feeds()
    run(feeds)
    turns.send(None)
    while turns.recv():
        times: list[float] = []
        while sum(times) < _SECONDS_A_TURN:
            started = time.perf_counter()
            run(feeds)
            times.append(time.perf_counter() - started)
        turns.send(min(times))


def _compare(name: str) -> tuple[float, float]:
    context = multiprocessing.get_context("spawn")
    sides = []
    for hosted in True, False:
        ours, theirs = context.Pipe()
        context.Process(target=_serve, args=(name, hosted, theirs), daemon=True).start()
        theirs.close()
        ours.recv()
        sides.append(ours)
    times: list[list[float]] = [[], []]
    for _ in range(_TURNS):
        for side, own in zip(sides, times, strict=True):
            side.send(True)
            own.append(side.recv())
    for side in sides:
        side.send(False)
    return statistics.median(times[0]), statistics.median(times[1])


def main(names: list[str]) -> None:
    os.environ |= plugins.OPENVINO_ON_ANY_CPU | {"LISSOM_PROVIDER_PATH": str(plugins.packages())}
    rows = [["case", "in Lissom, ms", "OpenVINO's API, ms", "ratio"]]
    worst = 0.0
    for name in names or _DEFAULT_CASES:
        CASES[name].build()
        hosted, own = _compare(name)
        worst = max(worst, hosted / own)
        rows.append([name, f"{hosted * 1e3:.2f}", f"{own * 1e3:.2f}", f"{hosted / own:.2f}"])
        print(*rows[-1], sep="  ", file=sys.stderr)
    print(tables.markdown(rows))
    if not names:
        tables.save("hosting", tables.measured_here(rows, ["openvino"]))
    sys.exit(f"hosting costs more than {_MOST_RATIO - 1:.0%}" if worst > _MOST_RATIO else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
