"""fetch: any of a model's intermediate values."""

import difflib
from collections.abc import Sequence
from typing import Any

from lissom.providers import Providers
from lissom.workbench import feeds, models
from lissom.workbench.errors import InputError
from lissom.workbench.loading import Setup, read_outline


def fetch(
    model: models.Source,
    names: Sequence[str],
    inputs: feeds.Feeds = None,
    *,
    threads: int = 0,
    rewrite: bool = True,
    providers: Providers = (),
) -> dict[str, Any]:
    """Runs the model once, and returns values by name. A node's name stands for its outputs.

    A value in a loop is that of the last trip. One that the run did not need is None.
    """
    path = models.locate(model)
    outline = read_outline(path)
    values, made_up = feeds.gather(outline, inputs)
    known = {name: [name] for node in outline.nodes for name in (*node.inputs, *node.outputs) if name}
    known = {node.name: [name for name in node.outputs if name] for node in outline.nodes} | known
    found: dict[str, Any] = {}
    for name in [names] if isinstance(names, str) else names:
        if name not in known:
            similar = ", ".join(difflib.get_close_matches(name, known))
            raise InputError(
                f"the model has no value or node '{name}'" + f"; it has {similar}" * bool(similar)
            )
        found |= {value: values.get(value) for value in known[name]}
    computed = [name for name in found if name not in values]
    session = Setup(path, threads, rewrite, providers).watch(found.__setitem__, computed)
    with feeds.blaming_made_up(values, made_up):
        session.run(None, values)
    return found
