"""The least time in which this machine could run a case, from its measured peaks."""

import lissom
from bench.corpus import Case
from lissom import _engine
from lissom.workbench import peaks


def memory_bandwidth(threads: int) -> float:
    """The best rate of reading a block far larger than a CPU's caches, in bytes a second, at this moment."""
    return float(_engine.measure_bandwidth(threads, 512 << 20))


def floor(case: Case, threads: int) -> float | None:
    """In seconds: the larger of its multiply-adds at the peak rate, and of reading its weights once.

    Convolutions count as direct, so Winograd's method can go below. None if there are none.
    """
    options = lissom.SessionOptions()
    options.intra_op_num_threads = threads
    steps = lissom.InferenceSession(case.model, options).profile(case.feeds())
    limits = peaks.measure(threads)
    arithmetic = sum(s.flops / (limits.integer_operations if s.integer else limits.flops) for s in steps)
    weights = sum(step.weight_bytes for step in steps)
    return max(arithmetic, weights / limits.bandwidth(weights)) if arithmetic else None
