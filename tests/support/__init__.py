"""What the Python tests share. `cases` describes the operator tables, `models` the small graphs."""

from support.cases import Case, table
from support.models import assert_model, load, model, reference, run
from support.values import Seq, assert_same, ramp, random

__all__ = [
    "Case",
    "Seq",
    "assert_model",
    "assert_same",
    "load",
    "model",
    "ramp",
    "random",
    "reference",
    "run",
    "table",
]
