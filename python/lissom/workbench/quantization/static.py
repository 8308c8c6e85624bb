"""Static quantisation, as pairs of QuantizeLinear and DequantizeLinear that runtimes turn into integer steps.

A convolution reads and writes bytes, so whatever lies between two of them reads bytes too. A matrix product
reads bytes and writes floats: what follows it in a transformer is too delicate for eight bits.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np
import onnx

from lissom.quantizers import rounding
from lissom.workbench import models
from lissom.workbench.errors import InputError
from lissom.workbench.quantization.editor import Editor, attribute, operator
from lissom.workbench.quantization.products import MATRIX_PRODUCTS, Product, as_product
from lissom.workbench.quantization.ranges import Grid, Statistics

_PRODUCTS = ("Conv", *MATRIX_PRODUCTS)
_SELECTING = ("MaxPool", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze")  # make no new values

Observe = Callable[[Mapping[str, Statistics]], None]
"""Runs the model on the calibration data, and adds each named tensor to its statistics."""


def static(editor: Editor, observe: Observe, limit: int, clip: bool) -> None:
    plan = _Plan(editor)
    if not plan.statistics:
        return
    observe(plan.statistics)
    for name, statistics in plan.statistics.items():
        if not statistics.is_finite():
            raise InputError(f"the calibration data gives the tensor '{name}' a NaN or an infinity")
    writer = _Writer(editor, plan, limit, clip)
    editor.rewrite(writer.visit, inner=False)


class _Plan:
    """Which tensors become bytes."""

    def __init__(self, editor: Editor) -> None:
        graph = editor.model.graph
        self._editor = editor
        self._readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)
        inner = (n for node in graph.node for body in models.subgraphs(node) for n in models.nodes(body))
        self._needed_as_floats = {value.name for value in graph.output} | {x for n in inner for x in n.input}

        self.statistics: dict[str, Statistics] = {}
        self.shared: set[str] = set()
        """The tensors whose rounded form all readers take, and not only products."""
        self.results: set[str] = set()
        """Those of them that convolutions write, and that exist in no other form."""
        self.same_grid: dict[str, str] = {}
        self.absorbed: dict[str, str] = {}
        """For the output of a clamp that rounding makes needless, its input."""
        for node in graph.node:
            if not editor.tensor(node.input[0] if node.input else "") and as_product(editor, node, _PRODUCTS):
                self._add_product(node)
        for node in graph.node:
            if not editor.is_kept(node):
                self._follow(node)

    def _add_product(self, node: onnx.NodeProto) -> None:
        x, y = node.input[0], node.output[0]
        if x not in self.statistics or node.op_type != "MatMul":
            self.statistics[x] = Statistics(None if node.op_type == "MatMul" else 1)
        if node.op_type != "Conv":
            return
        self.shared.add(x)
        readers = self._readers[y]
        if len(readers) == 1 and y not in self._needed_as_floats and self._is_clamp(readers[0]):
            y = readers[0].output[0]
        if y not in self._needed_as_floats and not all(map(self._editor.is_kept, self._readers[y])):
            self.statistics.setdefault(y, Statistics(None))
            self.shared.add(y)
            self.results.add(y)

    def _follow(self, node: onnx.NodeProto) -> None:
        if not node.input or (y := node.output[0]) not in self.shared:
            return
        x = node.input[0]
        if operator(node) in _SELECTING and x in self.shared:
            self.same_grid[y] = self.same_grid.get(x, x)
        elif self._is_clamp(node) and not {x, y} & self._needed_as_floats and x not in self.statistics:
            self.absorbed[y] = x

    def _is_clamp(self, node: onnx.NodeProto) -> bool:
        """To a range from 0 up. Bytes with a zero point of 0 cannot leave that either."""
        if self._editor.is_kept(node) or operator(node) not in ("Relu", "Clip"):
            return False
        bounds = [self._editor.floats(name) for name in node.input[1:]]
        constant = all(bound is not None for bound in bounds)
        return node.op_type == "Relu" or (constant and len(bounds) > 0 and not np.any(bounds[0]))


class _Writer:
    def __init__(self, editor: Editor, plan: _Plan, limit: int, clip: bool) -> None:
        self._editor, self._plan, self._limit = editor, plan, limit
        self._grids = {name: statistics.grid(clip) for name, statistics in plan.statistics.items()}

    def visit(self, node: onnx.NodeProto) -> bool:
        editor, plan = self._editor, self._plan
        if (y := node.output[0]) in plan.absorbed:
            parameters = self._parameters(y)
            codes = editor.emit("QuantizeLinear", [node.input[0], *parameters], editor.name(f"{y}_uint8"))
            editor.emit("DequantizeLinear", [codes, *parameters], y)
            return True
        product = as_product(editor, node, _PRODUCTS) if node.input and node.input[0] in self._grids else None
        if product:
            self._round_parameters(product)
        rounds = plan.results if editor.is_kept(node) else plan.shared
        for position, name in enumerate(node.input):
            if name not in plan.absorbed and (name in rounds or (product and position == 0)):
                parameters = self._parameters(name)
                (codes,) = editor.derive("QuantizeLinear", [name, *parameters], "uint8")
                (node.input[position],) = editor.derive("DequantizeLinear", [codes, *parameters], "real")
        return False

    def _grid(self, name: str) -> Grid:
        return self._grids[self._plan.same_grid.get(name, name)]

    def _parameters(self, name: str) -> list[str]:
        return self._editor.shared(self._grid(name)._asdict, self._plan.same_grid.get(name, name), "grid")

    def _round_parameters(self, product: Product) -> None:
        editor, node = self._editor, product.node
        unit = self._grid(node.input[0]).scale
        bias = editor.floats(product.bias) if product.bias else np.zeros(len(product.weights), np.float32)
        if node.op_type == "MatMul" or (bias is not None and bias.shape != product.weights.shape[:1]):
            bias = None
        # A channel of tiny weights takes a coarser scale, if its bias would not fit in 32 bits otherwise.
        least = np.zeros(1) if bias is None else np.abs(bias) / unit / 2**29
        codes, scales = rounding.symmetric(product.weights, self._limit, least)

        def make() -> dict[str, np.ndarray]:
            stored = codes.T if product.transposed else codes
            return {"int8": stored, "scale": scales, "zero": np.zeros(len(scales), np.int8)}

        inputs = editor.shared(make, node.input[1], product.transposed, scales.tobytes())
        (node.input[1],) = editor.derive("DequantizeLinear", inputs, "real", axis=int(product.transposed))
        if bias is not None:
            steps = np.rint((bias - self._drift(product, codes, scales)) / (unit * scales))
            name = product.bias or f"{node.output[0]}_bias"
            inputs = [editor.constant(f"{name}_int32", steps.astype(np.int32))]
            inputs.append(editor.constant(f"{name}_scale", unit * scales))
            del node.input[2:]
            node.input.extend(editor.derive("DequantizeLinear", inputs, "real", axis=0))
        editor.changed[node.op_type] += 1

    def _drift(self, product: Product, codes: np.ndarray, scales: np.ndarray) -> np.ndarray | float:
        """How far rounding the weights moves the mean of each output channel. The bias takes it back."""
        means = self._plan.statistics[product.node.input[0]].means()
        if means is None:
            return 0.0
        shape = (*codes.shape[:2], -1)
        errors = codes.reshape(shape).sum(2) * scales[:, None] - product.weights.reshape(shape).sum(2)
        groups = attribute(product.node, "group", 1)
        by_group = np.einsum("goi,gi->go", errors.reshape(groups, -1, shape[1]), means.reshape(groups, -1))
        return np.asarray(by_group).ravel()
