"""Random graphs, with rewrites on and off, against onnx.reference. Where that and Lissom differ, ONNX Runtime
without its optimiser decides. $LISSOM_GRAPHS sets their number, and $LISSOM_SEED picks others."""

import contextlib
import os

import numpy as np
import onnx
import onnxruntime
from hypothesis import HealthCheck, assume, given, note, seed, settings
from hypothesis import strategies as st

import lissom
from graphs.builder import Builder
from graphs.motifs import MOTIFS
from support import assert_same, load

SEEDS = st.integers(0, 2**32 - 1)


def build(graph_seed, motif_seeds):
    """A seed for each motif is quick to draw, and lets a failure shrink to the motifs that matter."""
    builder = Builder(graph_seed)
    with np.errstate(all="ignore"):
        for position, motif_seed in enumerate(motif_seeds):
            builder.add(MOTIFS, graph_seed << 32 | motif_seed + motif_seeds[:position].count(motif_seed))
    return builder.finish()


def assert_close(outputs, expected):
    """The builder keeps values tame, so errors stay in proportion to a tensor's largest element."""
    for position, (output, wanted) in enumerate(zip(outputs, expected, strict=True)):
        try:
            assert_same(output, wanted, 0, 2e-4 * np.abs(wanted, dtype=float).max(initial=1))
        except AssertionError as error:
            error.add_note(f"at output {position}")
            raise


def second_opinion(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    except Exception:  # it refuses some valid graphs
        return None


def run_other_shapes(session, runs):
    """After two other shapes, if the graph takes them, plans are refitted instead of bound afresh."""
    (first, _), (second, _) = runs
    for extra in (1, 2):
        feeds = {}
        for name, x in first.items():
            sizes = zip(x.shape, second[name].shape, strict=True)
            feeds[name] = np.resize(x, [a if a == b else max(a, b) + extra for a, b in sizes])
        with contextlib.suppress(lissom.errors.Fail, lissom.errors.InvalidArgument):
            session.run(None, feeds)


def check(model, runs):
    for rewrite in (False, True):
        try:
            session = load(model, rewrite, threads=1)
            run_other_shapes(session, runs)
            answers = [session.run(None, feeds) for feeds, _ in runs]
            assert_same(session.run(None, runs[0][0]), answers[0], 0, 0)
            if any(array.size > 4000 for array in runs[0][0].values()):
                assert_same(load(model, rewrite, threads=2).run(None, runs[0][0]), answers[0], 0, 0)
            for outputs, (feeds, expected) in zip(answers, runs, strict=True):
                try:
                    assert_close(outputs, expected)
                except AssertionError:
                    if (expected := second_opinion(model, feeds)) is None:
                        raise
                    assert_close(outputs, expected)
        except Exception as error:
            error.add_note(f"with rewrites {'on' if rewrite else 'off'}, in\n{onnx.printer.to_text(model)}")
            raise


@seed(int(os.environ.get("LISSOM_SEED", 0)))
@settings(
    max_examples=int(os.environ.get("LISSOM_GRAPHS", 400)),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(SEEDS, st.lists(SEEDS, min_size=1, max_size=6))
def test_random_graph(graph_seed, motif_seeds):
    model, runs = build(graph_seed, motif_seeds)
    assume(model.graph.output)
    note(f"the inputs' shapes: {[{name: x.shape for name, x in feeds.items()} for feeds, _ in runs]}")
    check(model, runs)
