"""The nodes that quantising is about: those that multiply by constant weights."""

from dataclasses import dataclass

import numpy as np
import onnx

from lissom.workbench.quantization.editor import Editor, attribute, operator

MATRIX_PRODUCTS = ("MatMul", "Gemm")


@dataclass(frozen=True)
class Product:
    node: onnx.NodeProto
    weights: np.ndarray
    """With the output's channels on the first axis."""
    transposed: bool
    """Whether the node has them on the second."""

    @property
    def bias(self) -> str:
        return str(self.node.input[2]) if len(self.node.input) > 2 else ""


def as_product(editor: Editor, node: onnx.NodeProto, operators: tuple[str, ...]) -> Product | None:
    if operator(node) not in operators or editor.is_kept(node):
        return None
    if any(
        attribute(node, name, plain) != plain for name, plain in (("transA", 0), ("alpha", 1), ("beta", 1))
    ):
        return None
    weights = editor.floats(node.input[1])
    if weights is None or (node.op_type != "Conv" and weights.ndim != 2):
        return None
    transposed = node.op_type != "Conv" and not attribute(node, "transB", 0)
    return Product(node, weights.T if transposed else weights, transposed)
