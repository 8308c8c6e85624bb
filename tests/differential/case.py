"""A node with its inputs, and the model that holds it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.values import TOLERANCES, as_value, type_of


@dataclass
class Case:
    op: str
    """The qualified name."""
    opset: int
    inputs: list
    """Arrays, `Seq`s, dicts, or None for an omitted one. They are named x0, x1 and so on."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """What `onnx.helper.make_attribute` takes, an array, or an AttributeProto."""
    outputs: int | list[bool] = 1
    """A count, or whether each is present. They are named y0, y1 and so on."""
    outer: dict[str, Any] = field(default_factory=dict)
    """Further inputs of the graph, which subgraphs capture."""
    output_types: dict[int, onnx.TypeProto] = field(default_factory=dict)
    """Declarations for the outputs whose type ORT cannot infer."""
    input_types: dict[str, onnx.TypeProto] = field(default_factory=dict)
    """Declarations that the values do not tell, such as optionals."""
    opsets: dict[str, int] = field(default_factory=dict)
    """Imports of other domains, for subgraphs."""
    in_place: dict[int, int] = field(default_factory=dict)
    """By output, the input whose memory it is bound to. The model carries this to the engines."""
    rtol: float | None = None
    atol: float | None = None
    """Both apply where they are wider than the usual tolerance of an output's type."""
    alike: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """Which elements of two results stand for the same number, although they are not close."""
    ties: float = 0
    """The share of requantised codes, rounded up, that may be off by one because they lie at a tie."""
    random: bool = False
    """Compares only types and shapes."""
    constants: set[str] = field(default_factory=set)
    """The names of the inputs that are initializers."""
    fixed: bool = True
    """Whether the inputs' sizes are declared."""
    edits: list = field(default_factory=list)
    """Functions that change the finished ModelProto."""
    mutations: list[str] = field(default_factory=list)
    seed: int | None = None

    def __post_init__(self):
        self.inputs = [as_value(value) for value in self.inputs]
        self.attributes = {name: value for name, value in self.attributes.items() if value is not None}
        if isinstance(self.outputs, int):
            self.outputs = [True] * self.outputs

    def input(self, position):
        return self.inputs[position] if position < len(self.inputs) else None

    def values(self):
        named = {f"x{i}": value for i, value in enumerate(self.inputs) if value is not None}
        return named | self.outer

    def feeds(self):
        return {name: value for name, value in self.values().items() if name not in self.constants}

    def nudged(self, seed):
        """The same node, with each finite float but zero moved to one of its two neighbours."""
        generator = np.random.default_rng(seed)

        def nudge(x):
            if not isinstance(x, np.ndarray) or x.dtype not in TOLERANCES:
                return x
            with np.errstate(all="ignore"):
                moved = np.nextafter(x, generator.choice([-np.inf, np.inf], x.shape).astype(x.dtype))
                return np.where(np.isfinite(x) & np.isfinite(moved) & (x != 0), moved, x)

        return replace(self, inputs=list(map(nudge, self.inputs)))

    def model(self):
        domain, _, op = self.op.rpartition("::")
        model = onnx.ModelProto(ir_version=10)
        for entry in ({"": 21} | self.opsets | {domain: self.opset}).items():
            model.opset_import.append(helper.make_opsetid(*entry))
        graph = model.graph
        graph.name = "case"
        graph.node.add(
            op_type=op,
            domain=domain,
            input=["" if value is None else f"x{i}" for i, value in enumerate(self.inputs)],
            output=[f"y{i}" if present else "" for i, present in enumerate(self.outputs)],
            attribute=[make_attribute(*entry) for entry in self.attributes.items()],
        )
        for name, value in self.values().items():
            if name in self.constants:
                graph.initializer.append(numpy_helper.from_array(value, name))
            else:
                graph.input.add(name=name, type=self.input_types.get(name) or type_of(value, self.fixed))
        for i, present in enumerate(self.outputs):
            if present:
                graph.output.add(name=f"y{i}", type=self.output_types.get(i))
        for output, source in self.in_place.items():
            model.metadata_props.add(key=f"y{output}", value=f"x{source}")
        for edit in self.edits:
            edit(model)
        return model

    def __str__(self):
        with np.printoptions(threshold=200, linewidth=110):
            values = [f"{name} = {value!r}" for name, value in self.values().items()]
        title = f"{self.op}, seed {self.seed}" + "".join(f", {name}" for name in self.mutations)
        return "\n".join([title, onnx.printer.to_text(self.model()), *values])


def make_attribute(name, value):
    if isinstance(value, onnx.AttributeProto):
        return value
    if isinstance(value, np.ndarray):
        return helper.make_attribute(name, numpy_helper.from_array(value))
    return helper.make_attribute(name, value)
