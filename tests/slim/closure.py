"""Checks, on the full engine, that a selection holds all that a model is seen to use."""

import lissom
from lissom import _engine


def holdings(requirements):
    selection = requirements.select()
    return {*selection.operators(), *selection.features()}


def assert_closed(path, feed_sets):
    """For the model itself, and for its config without the survey, as ONNX Runtime would write it."""
    surveyed, listed = _engine.Requirements(), _engine.Requirements()
    surveyed.add_model(str(path))
    lines = surveyed.config().splitlines(keepends=True)
    listed.add_config("".join(line for line in lines if not line.startswith("#")).encode(), "listed")

    def run():
        for level in (
            lissom.GraphOptimizationLevel.ORT_DISABLE_ALL,
            lissom.GraphOptimizationLevel.ORT_ENABLE_ALL,
        ):
            session = lissom.InferenceSession(path, lissom.SessionOptions(graph_optimization_level=level))
            names = [value.name for value in session.get_inputs()]
            for feeds in feed_sets:
                session.run(None, feeds if isinstance(feeds, dict) else dict(zip(names, feeds, strict=True)))

    used, held = set(_engine.uses_during(run)), holdings(surveyed)
    assert not used - held, f"{path.stem} uses {used - held}, which its slim build would lack"
    undeclared = held - holdings(listed)
    assert not undeclared, f"{path.stem} needs {undeclared}, which no rewrite or feature declares for it"
    return used
