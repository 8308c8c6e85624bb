"""Random graphs, with rewrites on and off, against float64.

$LISSOM_GRAPHS sets their number, or $LISSOM_MINUTES their time. $LISSOM_SEED picks others.
"""

import itertools
import os
import time

import numpy as np
import onnx
from hypothesis import HealthCheck, assume, given, note, seed, settings
from hypothesis import strategies as st

from graphs.builder import RUNS, Builder
from graphs.motifs import ENDINGS, MOTIFS
from graphs.oracle import Oracle
from support import assert_same, load
from support.guards import run_guarded

SEEDS = st.integers(0, 2**32 - 1)
NOT_FINITE = (np.nan, np.inf, -np.inf)


def build(graph_seed, motif_seeds):
    """A seed for each motif is quick to draw, and lets a failure shrink to the motifs that matter."""
    builder = Builder(graph_seed)
    with np.errstate(all="ignore"):
        for position, motif_seed in enumerate(motif_seeds):
            builder.add(MOTIFS, graph_seed << 32 | motif_seed + motif_seeds[:position].count(motif_seed))
        if builder.results and builder.chance(0.3):
            builder.add(ENDINGS, graph_seed)
    return builder


def first_answers(session, runs):
    """Each from a plan that was bound for it alone."""
    answers = []
    for feeds in runs:
        answers.append(session.run(None, feeds))
        session.trim()
    return answers


def check_sequences(session, runs, answers, random):
    """From its third shape on a session rebinds its plans. What came before must not change a bit."""
    for _ in range(4):
        order = random.sample(RUNS, len(RUNS)) + random.choices(RUNS, k=2)
        for position, run in enumerate(order):
            try:
                assert_same(run_guarded(session, runs[run], answers[run]), answers[run], 0, 0)
            except Exception as error:
                error.add_note(f"in the last of the runs {order[: position + 1]}")
                raise
        session.trim()


def check_outlier(session, oracle, feeds, clean_outputs, random):
    """One element is huge or not finite, in an input that no comparison or rounding depends on."""
    names = [
        n for n, x in feeds.items() if x.dtype.kind == "f" and x.size > 1 and not oracle.reached_from(n)[1]
    ]
    if not names:
        return
    name = max(random.choices(names, k=2), key=lambda each: feeds[each].size)
    at = random.randrange(feeds[name].size)

    def with_outlier(number):
        x = feeds[name].copy()
        x.flat[at] = number
        return feeds | {name: x}

    huge, other = random.choice((1, -1)) * 10 ** random.uniform(2, 9), random.choice(NOT_FINITE)
    try:
        oracle.assert_right(session.run(None, with_outlier(huge)), with_outlier(huge), name)
        outputs = session.run(None, with_outlier(other))
        oracle.assert_confined(outputs, clean_outputs, feeds, list(map(with_outlier, NOT_FINITE)))
    except Exception as error:
        error.add_note(f"with {huge} or {other} as element {at} of {name}{list(feeds[name].shape)}")
        raise


def check(builder):
    model, runs = builder.finish()
    note(f"the inputs' shapes: {[{name: x.shape for name, x in feeds.items()} for feeds in runs]}")
    oracle = Oracle(builder, model)
    for rewrite in (False, True):
        try:
            session = load(model, rewrite, threads=1)
            answers = first_answers(session, runs)
            for outputs, feeds in zip(answers, runs, strict=True):
                oracle.assert_right(outputs, feeds)
            check_sequences(session, runs, answers, builder.random)
            check_outlier(session, oracle, runs[0], answers[0], builder.random)
            if any(array.size > 4000 for array in runs[0].values()):
                assert_same(load(model, rewrite, threads=2).run(None, runs[0]), answers[0], 0, 0)
        except Exception as error:
            error.add_note(f"with rewrites {'on' if rewrite else 'off'}, in\n{onnx.printer.to_text(model)}")
            raise


def check_graphs(count, batch_seed):
    @seed(batch_seed)
    @settings(max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(SEEDS, st.lists(SEEDS, min_size=1, max_size=6))
    def check_one(graph_seed, motif_seeds):
        builder = build(graph_seed, motif_seeds)
        assume(builder.results)
        check(builder)

    check_one()


def test_random_graphs():
    count, first_seed = int(os.environ.get("LISSOM_GRAPHS", 400)), int(os.environ.get("LISSOM_SEED", 0))
    end = time.monotonic() + 60 * float(os.environ.get("LISSOM_MINUTES", 0))
    for batch_seed in itertools.count(first_seed):
        print(f"{count} graphs from the seed {batch_seed}")
        check_graphs(count, batch_seed)
        if time.monotonic() >= end:
            break
