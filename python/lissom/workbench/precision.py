"""How far two correct runs of a model may differ, by the types that it computes in."""

from dataclasses import dataclass
from typing import Self

from lissom.workbench import agreement
from lissom.workbench.loading import Outline

FLOAT16_SUFFIX = "_float16"
"""What `quantize` appends to the name of a value that it moves to float16."""

# Rounding a value to 16 or 8 bits turns a difference in the last bit of a float32 into a whole step.
_TOLERANCES = {"float32": agreement.TOLERANCE, "float16": 2e-2, "bfloat16": 2e-2, "quantised": 1e-1}
_QUANTISING = ("Quantize", "DynamicQuantize", "QLinear", "MatMulNBits")


@dataclass(frozen=True)
class Precision:
    floats: str
    """The coarsest of float32, float16 and bfloat16 that is taken, stored, cast to or returned."""
    quantised: bool

    @classmethod
    def of(cls, *outlines: Outline) -> Self:
        types: set[str] = set()
        for outline in outlines:
            types.update(outline.parameters, outline.cast_types)
            types.update(value.type.split("(")[-1].rstrip(")") for value in outline.inputs + outline.outputs)
        floats = next((name for name in ("bfloat16", "float16") if name in types), "float32")
        return cls(floats, any(node.op.startswith(_QUANTISING) for one in outlines for node in one.nodes))

    @property
    def name(self) -> str:
        return "quantised" if self.quantised else self.floats

    @property
    def tolerance(self) -> float:
        """The relative error to allow in the model's outputs."""
        return _TOLERANCES[self.name]

    @property
    def node_tolerance(self) -> float:
        """The same for one node on equal inputs, which no earlier quantisation step can have moved."""
        return _TOLERANCES[self.floats]
