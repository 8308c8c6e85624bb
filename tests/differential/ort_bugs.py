"""The plain bugs of ONNX Runtime, where Lissom does not give its answer. This is the only such list.

A bug belongs here if ORT contradicts both ONNX's text and the framework that the operator comes from, or
reads memory that is not its own. Each entry's example is tested: Lissom must be right, and ORT still wrong.
docs/migration.md sums the list up for users, and must name each operator.
"""

from collections.abc import Callable
from typing import NamedTuple

from differential.case import Case


class Bug(NamedTuple):
    name: str
    operators: str
    """Qualified names, separated by spaces."""
    reason: str
    applies: Callable[[Case], bool]
    """As narrow as can be. It is asked only about cases on which the engines differ."""
    example: Case
    right: list | str
    """The example's outputs, or a regular expression for the error that Lissom raises."""

    def covers(self, case):
        return case.op in self.operators.split() and bool(self.applies(case))


# Plain tensor operators

TENSOR_BUGS = []

# Windows, images, recurrent cells, quantisation and attention

NETWORK_BUGS = []

# Classical machine learning, text and control flow

CLASSICAL_BUGS = []

BUGS = [*TENSOR_BUGS, *NETWORK_BUGS, *CLASSICAL_BUGS]
