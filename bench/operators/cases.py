"""All cases, and the operators that have none."""

from bench.operators import classical, control, elementwise, images, movement, products, reductions
from bench.operators.case import Case

WITHOUT_CASES = {
    "is computed at load": "Constant",
    "only copies between devices": "MemcpyFromHost MemcpyToHost",
    "is experimental, and was removed from ONNX": (
        "Affine Crop DynamicSlice ImageScaler ParametricSoftplus Scale ScaledTanh"
    ),
}
"""The standard and ML operators, by reason. Of ONNX Runtime's own, only the common ones have cases."""


def all_cases() -> list[Case]:
    families = elementwise, reductions, movement, products, images, classical, control
    return [case for family in families for case in family.cases()]
