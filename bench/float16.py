"""What float16 weights gain: python -m bench.float16

distilgpt2 decodes one token, in f32 and as `lissom quantize --method float16` writes it. Each model has a
process of its own, and they take turns. The exit status is 1 if a target is missed.
"""

import sys
from contextlib import ExitStack, closing

from bench import tables
from bench.corpus import ALL_CASES
from bench.measure import TURN_SECONDS, Result
from bench.worker import Worker

_CASES = "distilgpt2", "distilgpt2-fp16"
_TURNS = 9
_MOST_MEMORY, _LEAST_SPEED = 0.6, 1.5


def _measure(threads: int) -> list[Result]:
    results = [Result() for _ in _CASES]
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker("lissom", name, threads))) for name in _CASES]
        for _ in range(_TURNS):
            for worker, result in zip(workers, results, strict=True):
                result.turns.append(worker.ask("turn", TURN_SECONDS))
        for worker, result in zip(workers, results, strict=True):
            result.peak_memory = worker.ask("peak_memory")
    return results


def main() -> None:
    for name in _CASES:
        ALL_CASES[name].build()
    rows = [["threads", "f32 MB", "float16 MB", "share of memory", "f32 ms", "float16 ms", "speed"]]
    missed = False
    for threads in 1, 2:
        wide, narrow = _measure(threads)
        memory, speed = narrow.peak_memory / wide.peak_memory, wide.latency / narrow.latency
        megabytes = [f"{result.peak_memory / 1e6:.0f}" for result in (wide, narrow)]
        milliseconds = [f"{result.latency * 1e3:.1f}" for result in (wide, narrow)]
        rows.append([str(threads), *megabytes, f"{memory:.2f}", *milliseconds, f"{speed:.2f}×"])
        missed |= memory > _MOST_MEMORY or speed < _LEAST_SPEED
    print(tables.markdown(rows))
    tables.save("float16", tables.measured_here(rows))
    sys.exit(missed)


if __name__ == "__main__":
    main()
