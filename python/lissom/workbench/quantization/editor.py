"""Rewriting a simplified model, whose names are unique and whose constants are all in the main graph."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lissom.workbench import models


class Editor:
    def __init__(self, model: onnx.ModelProto, kept: Collection[str]) -> None:
        """`kept` has the labels of the nodes that stay as they are."""
        self.model = model
        self.changed: Counter[str] = Counter()
        """The operators of the nodes that were quantised."""
        self._kept = kept
        inputs = {value.name for value in model.graph.input}
        self._constants = {t.name: t for t in model.graph.initializer if t.name not in inputs}
        self._taken = {tensor.name for tensor in model.graph.initializer}
        for graph in self.graphs():
            self._taken.update(value.name for value in graph.input)
            self._taken.update(name for node in graph.node for name in (node.name, *node.output))
        self._nodes: list[onnx.NodeProto] = []
        self._made: dict[tuple[Any, ...], Any] = {}
        self._emitted: dict[tuple[Any, ...], Any] = {}

    def graphs(self) -> list[onnx.GraphProto]:
        """Each before those inside it."""
        inner = (graph for node in models.nodes(self.model.graph) for graph in models.subgraphs(node))
        return [self.model.graph, *inner]

    def is_kept(self, node: onnx.NodeProto) -> bool:
        return label(node) in self._kept

    def tensor(self, name: str) -> onnx.TensorProto | None:
        """If it is a constant."""
        return self._constants.get(name)

    def floats(self, name: str) -> np.ndarray | None:
        """If it is a constant of finite float32 numbers."""
        tensor = self.tensor(name)
        if tensor is None or tensor.data_type != onnx.TensorProto.FLOAT:
            return None
        array = numpy_helper.to_array(tensor)
        return array if array.size and np.isfinite(array).all() else None

    def name(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            name, number = f"{wanted}_{number}", number + 1
        self._taken.add(name)
        return name

    def constant(self, name: str, array: Any) -> str:
        self.model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), self.name(name)))
        tensor = self.model.graph.initializer[-1]
        self._constants[tensor.name] = tensor
        return str(tensor.name)

    def shared(self, make: Callable[[], dict[str, np.ndarray]], source: str, *variant: Any) -> list[str]:
        """Constants that are made from `source` once, however many nodes read it."""
        if (source, *variant) not in self._made:
            names = [self.constant(f"{source}_{suffix}", array) for suffix, array in make().items()]
            self._made[source, *variant] = names
        return list(self._made[source, *variant])

    def require(self, domain: str) -> None:
        if all(entry.domain != domain for entry in self.model.opset_import):
            self.model.opset_import.append(helper.make_opsetid(domain, 1))

    def rewrite(self, visit: Callable[[onnx.NodeProto], bool], inner: bool = True) -> None:
        """`visit` emits what replaces a node and returns True, or else the node stays."""
        for graph in reversed(self.graphs()) if inner else [self.model.graph]:
            self._nodes, self._emitted = [], {}
            for node in graph.node:
                if not visit(node):
                    self._nodes.append(node)
            count = len(graph.node)
            graph.node.extend(self._nodes)
            del graph.node[:count]

    def put(self, node: onnx.NodeProto) -> None:
        self._nodes.append(node)

    def emit(self, op: str, inputs: Sequence[str], output: str, name: str = "", **attributes: Any) -> str:
        self.put(helper.make_node(op, inputs, [output], name or self.name(f"{output}_{op}"), **attributes))
        return output

    def derive(self, op: str, inputs: Sequence[str], *suffixes: str, **attributes: Any) -> list[str]:
        """The outputs of a node that is emitted once in a graph, named after its first input."""
        key = (op, *inputs, *attributes.items())
        if key not in self._emitted:
            outputs = [self.name(f"{inputs[0]}_{suffix}") for suffix in suffixes]
            self.put(helper.make_node(op, inputs, outputs, self.name(f"{inputs[0]}_{op}"), **attributes))
            self._emitted[key] = outputs
        return list(self._emitted[key])

    def finish(self) -> onnx.ModelProto:
        """Drops the nodes, constants and annotations that no output needs."""
        used: set[str] = set()
        for graph in reversed(self.graphs()):
            used.update(value.name for value in (*graph.input, *graph.output))
            for position in reversed(range(len(graph.node))):
                if used.isdisjoint(graph.node[position].output):
                    del graph.node[position]
                else:
                    used.update(filter(None, graph.node[position].input))
        for entries in (self.model.graph.initializer, *(graph.value_info for graph in self.graphs())):
            for position in reversed(range(len(entries))):
                if entries[position].name not in used:
                    del entries[position]
        return self.model


def label(node: onnx.NodeProto) -> str:
    """As the engine calls it: by its name, or else by that of its first output."""
    return str(node.name or next(filter(None, node.output), ""))


def operator(node: onnx.NodeProto) -> str:
    return f"{node.domain}::{node.op_type}" if node.domain else str(node.op_type)


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)
