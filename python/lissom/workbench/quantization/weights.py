"""The methods that need no data: each replaces one node at a time."""

import numpy as np
import onnx

from lissom.quantizers import rounding
from lissom.workbench.quantization.editor import Editor, attribute, label, operator
from lissom.workbench.quantization.products import MATRIX_PRODUCTS, Product, as_product

_LEAST_TABLE = 1 << 14  # elements
_IN_INT8 = 4  # MatMulNBits's accuracy level that lets it round each block of activations to bytes


def dynamic(editor: Editor, limit: int) -> None:
    """Bytes for weights, with a scale for each column. Each run finds the range of its own activations."""

    def visit(node: onnx.NodeProto) -> bool:
        if not (product := as_product(editor, node, MATRIX_PRODUCTS)):
            return False

        def make() -> dict[str, np.ndarray]:
            codes, scales = rounding.symmetric(product.weights, limit)
            return {"int8": codes.T, "scale": scales}

        weights, scales = editor.shared(make, node.input[1], product.transposed)
        x, scale, zero = editor.derive("DynamicQuantizeLinear", node.input[:1], "uint8", "scale", "zero")
        y = node.output[0]
        sums = editor.emit("MatMulInteger", [x, weights, zero], editor.name(f"{y}_int32"), label(node))
        reals = editor.emit("Cast", [sums], editor.name(f"{y}_sums"), to=onnx.TensorProto.FLOAT)
        units = editor.emit("Mul", [scale, scales], editor.name(f"{y}_scale"))
        _finish(editor, product, editor.emit("Mul", [reals, units], _before_bias(editor, product)))
        return True

    editor.rewrite(visit)


def int4(editor: Editor, block_size: int) -> None:
    """Four bits for weights, with a scale and a zero point for each block of a column."""

    def visit(node: onnx.NodeProto) -> bool:
        if not (product := as_product(editor, node, MATRIX_PRODUCTS)):
            return False
        columns, depth = product.weights.shape

        def make() -> dict[str, np.ndarray]:
            codes, scales, zeros = rounding.blockwise(product.weights, block_size, rounding.best_four_bits)
            return {"uint4": rounding.packed(codes, 4), "scale": scales, "zero": rounding.packed(zeros, 4)}

        editor.require("com.microsoft")
        result = editor.emit(
            "MatMulNBits",
            [node.input[0], *editor.shared(make, node.input[1], product.transposed)],
            _before_bias(editor, product),
            label(node),
            domain="com.microsoft",
            K=depth,
            N=columns,
            bits=4,
            block_size=block_size,
            accuracy_level=_IN_INT8,
        )
        _finish(editor, product, result)
        return True

    editor.rewrite(visit)


def tables(editor: Editor) -> None:
    """Bytes for embeddings, with a scale for each row. Only the rows that are looked up become floats."""

    def is_look_up(node: onnx.NodeProto) -> bool:
        return operator(node) == "Gather" and attribute(node, "axis", 0) == 0 and not editor.is_kept(node)

    nodes = [node for graph in editor.graphs() for node in graph.node]
    needed_whole = {name for node in nodes if not is_look_up(node) for name in node.input}

    def visit(node: onnx.NodeProto) -> bool:
        if not is_look_up(node) or node.input[0] in needed_whole:
            return False
        table = editor.floats(node.input[0])
        if table is None or table.ndim != 2 or table.size < _LEAST_TABLE or table.shape[1] < 16:
            return False

        def make() -> dict[str, np.ndarray]:
            codes, scales = rounding.symmetric(table, 127)
            return {"int8": codes, "scale": scales[:, None]}

        codes, scales = editor.shared(make, node.input[0], "table")
        ids, y = node.input[1], node.output[0]
        rows = editor.emit("Gather", [codes, ids], editor.name(f"{y}_int8"), label(node))
        reals = editor.emit("Cast", [rows], editor.name(f"{y}_steps"), to=onnx.TensorProto.FLOAT)
        editor.emit("Mul", [reals, editor.emit("Gather", [scales, ids], editor.name(f"{y}_scale"))], y)
        editor.changed["Gather"] += 1
        return True

    editor.rewrite(visit)


def _before_bias(editor: Editor, product: Product) -> str:
    return editor.name(f"{product.node.output[0]}_product") if product.bias else str(product.node.output[0])


def _finish(editor: Editor, product: Product, result: str) -> None:
    if product.bias:
        editor.emit("Add", [result, product.bias], product.node.output[0])
    editor.changed[product.node.op_type] += 1
