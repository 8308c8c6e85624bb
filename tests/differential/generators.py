"""The generators by operator, and the case that each seed stands for."""

import functools
import importlib
import pkgutil
import random
from pathlib import Path

from differential import catalog
from differential.draw import Draw
from differential.mutations import mutate

_GENERATORS = {}


def generates(*names):
    """Registers a function from a `Draw` to a `Case`. Each argument is one or more qualified names."""

    def register(function):
        for name in " ".join(names).split():
            assert name not in _GENERATORS, f"{name} has two generators"
            _GENERATORS[name] = function
        return function

    return register


@functools.cache
def generators():
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "families")]):
        importlib.import_module(f"differential.families.{module.name}")
    return _GENERATORS


@functools.cache
def _rotation(op):
    """Each variant with each type of its widest constraint, so that consecutive seeds cover them all."""
    turns = []
    for variant in catalog.variants(op):
        widest = max(variant.types, key=lambda name: len(variant.types[name]), default=None)
        turns += [(variant, {widest: text}) for text in variant.types[widest]] if widest else [(variant, {})]
    random.Random(op).shuffle(turns)
    return turns


def generate(op, seed):
    turns = _rotation(op)
    d = Draw(op, *turns[seed % len(turns)], seed)
    try:
        case = generators()[op](d)
        mutate(d, case)
    except Exception as error:
        error.add_note(f"while generating {op} from seed {seed}")
        raise
    case.seed = seed
    return case
