"""The words in which cases are written, and the model that each stands for."""

import functools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lissom.operators import operators

DTYPES = {
    "f32": "f4", "f64": "f8", "f16": "f2", "i64": "i8", "i32": "i4", "i16": "i2", "i8": "i1",
    "u64": "u8", "u32": "u4", "u16": "u2", "u8": "u1", "bool": "?", "string": "O",
}  # fmt: skip
FLOATS = ["f32", "f64", "f16"]
INTEGERS = ["i64", "i32", "i16", "i8", "u64", "u32", "u16", "u8"]
NUMBERS = FLOATS + INTEGERS
SIZES = ["f32", "i64", "f16", "u8"]
"""A type of each size, for operators that only move elements."""

MATRIX = (256, 1024)
TOKENS = (4, 128, 384)
IMAGE = (1, 64, 56, 56)
PHOTO = (1, 3, 256, 256)

USUAL_OPSET = 21  # ONNX Runtime lacks several operators at 22
DOMAINS = {"": USUAL_OPSET, "ai.onnx.ml": 3, "com.microsoft": 1}


def onnx_type(name: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(DTYPES[name]))


@dataclass(frozen=True)
class Input:
    """A value that is made only when its case runs."""

    text: str
    make: Callable[[np.random.Generator], Any]
    constant: bool = False


def fed(kind: str, shape: Sequence[int], low: float | None = None, high: float | None = None) -> Input:
    """Uniform in [low, high). Strings are words with such numbers in them."""
    usual = (-3, 3) if kind in FLOATS else (0, 2) if kind == "bool" else (-100 * (kind[0] == "i"), 100)
    bounds = usual[0] if low is None else low, usual[1] if high is None else high

    def make(rng: np.random.Generator) -> np.ndarray:
        if kind in FLOATS:
            return np.asarray(rng.uniform(*bounds, shape), DTYPES[kind])
        numbers = np.asarray(rng.integers(int(bounds[0]), int(bounds[1]), shape))
        words = kind == "string"
        return (np.char.add("word", numbers.astype(str)) if words else numbers).astype(DTYPES[kind])

    return Input(f"{kind}[{','.join(map(str, shape))}]", make)


def f32(*shape: int) -> Input:
    return fed("f32", shape)


def fixed(value: Input) -> Input:
    return replace(value, text=f"={value.text}", constant=True)


def weights(*shape: int, kind: str = "f32") -> Input:
    return fixed(fed(kind, shape, -0.1, 0.1) if kind in FLOATS else fed(kind, shape))


def literal(value: Any, kind: str | None = None) -> Input:
    """A small constant. Without a type, Python's numbers are i64 and f32."""
    array = np.array(value, DTYPES[kind] if kind else None)
    if not kind and array.dtype == np.float64:
        array = array.astype(np.float32)
    return Input(str(value).replace(" ", ""), lambda _: array, constant=True)


@functools.cache
def _first_opsets() -> dict[str, int]:
    return {op.name: op.versions[0] for op in operators() if not op.domain}


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    if not isinstance(value, dict):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
    key = onnx_type("string" if isinstance(next(iter(value)), str) else "i64")
    element = helper.make_tensor_type_proto(onnx_type("f32"), [])
    return helper.make_value_info(name, helper.make_map_type_proto(key, element))


def _brief(value: Any) -> str:
    text = str(value).replace(" ", "") if isinstance(value, int | float | str | list) else ""
    return text if len(text) <= 24 else ""


@dataclass(frozen=True)
class Case:
    operator: str
    """With its domain, if it has one: `ai.onnx.ml::Scaler`."""
    inputs: Sequence[Any]
    """Each is an `Input`, a literal, or None for one that is left out."""
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int | None = None
    nodes: str = ""
    """In place of one node: a graph's body in ONNX's syntax, from x0, x1 and so on to y0."""
    note: str = ""
    random: bool = False
    """Only the results' types and shapes are compared."""
    steps: int = 0
    """By how much a quantised result may differ."""

    def _inputs(self) -> list[Input | None]:
        return [each if each is None or isinstance(each, Input) else literal(each) for each in self.inputs]

    def __str__(self) -> str:
        words = [self.operator, *(each.text if each else "-" for each in self._inputs())]
        words += [f"{name}={text}" for name, value in self.attributes.items() if (text := _brief(value))]
        return " ".join([*words, *[f"({self.note})"] * bool(self.note)])

    def build(self) -> tuple[bytes, dict[str, Any]]:
        """The model and its feeds."""
        domain, _, name = self.operator.rpartition("::")
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        names, feeds, constants = [], {}, []
        for i, each in enumerate(self._inputs()):
            names.append(f"x{i}" if each else "")
            if each and each.constant:
                constants.append(numpy_helper.from_array(each.make(rng), names[-1]))
            elif each:
                feeds[names[-1]] = each.make(rng)
        outputs = [f"y{i}" for i in range(self.outputs)]
        if self.nodes:
            nodes = list(onnx.parser.parse_graph(f"case () => (y0) {{ {self.nodes} }}").node)
        else:
            nodes = [helper.make_node(name, names, outputs, domain=domain, **self.attributes)]
        inputs = [_declare(*entry) for entry in feeds.items()]
        results = [onnx.ValueInfoProto(name=output) for output in outputs]
        usual = DOMAINS[domain] if domain else max(USUAL_OPSET, _first_opsets()[name])
        opsets = {"": USUAL_OPSET, domain: self.opset or usual}
        model = helper.make_model(
            helper.make_graph(nodes, "case", inputs, results, constants),
            ir_version=10,
            opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
        )
        return model.SerializeToString(), feeds
