"""Tables of operator cases.

    test_gather = table(
        Case("Gather", [ramp(3, 4), [2, 0]], {"axis": 1}),            # against onnx.reference
        Case("Gather", [[1.5, 2.5], -1], opset=11, expected=[2.5]),   # an entry for each output
        Case("Gather", [ramp(3), [3]], error="index 3"),              # a regular expression
    )

Each case runs with rewrites on and off in every Variant: what is known at load, and how an input lies
in memory, must not change the answer.
"""

import re
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import lissom
from support.models import NEWEST_OPSETS, as_outputs, assert_runs, reference, run, wrap
from support.values import as_value, type_of


def reverse(rank):
    return list(range(rank))[::-1]


def channels_last(rank):
    return [0, *range(2, rank), 1] if rank > 2 else reverse(rank)


@dataclass(frozen=True)
class Variant:
    """One way for a node's inputs to reach it."""

    name: str
    constant_from: int | None = None  # the inputs from this position on are initializers
    fixed: bool = True  # whether the model declares the fed inputs' dimensions
    order: object = None  # rank -> the order of axes in memory; a Transpose restores the node's own


FED = Variant("fed inputs")
VARIANTS = [
    FED,
    Variant("fed inputs of free dimensions", fixed=False),
    Variant("constant inputs", constant_from=0),
    Variant("constants after the first input", constant_from=1),
    Variant("constants after a first input of free dimensions", constant_from=1, fixed=False),
    Variant("transposed inputs", order=reverse),
    Variant("channels-last inputs", order=channels_last, fixed=False),
    Variant("constants after a channels-last first input", constant_from=1, order=channels_last),
]


@dataclass
class Case:
    """One node and its inputs.

    An input is an array, a Python number or nested list (float32, int64, bool or string), a Seq, a dict,
    or None where an optional input is left out. `opset` is that of `domain`, by default its newest.
    `outputs` is their number, or their names with "" for those left out.
    """

    op: str
    inputs: list = field(default_factory=list)
    attributes: dict = field(default_factory=dict)
    opset: int | None = None
    domain: str = ""
    outputs: int | list = 1
    expected: object = None
    error: str | None = None
    _: KW_ONLY
    rtol: float | None = None
    atol: float | None = None
    name: str = ""

    def check(self):
        __tracebackhide__ = True
        expected = None
        if self.error is None:
            expected = reference(*self.build(FED)) if self.expected is None else as_outputs(self.expected)
        seen = set()
        for variant in VARIANTS:
            model, feeds = self.build(variant)
            if (content := model.SerializeToString()) in seen:
                continue
            seen.add(content)
            try:
                for rewrite in (False, True):
                    if self.error is None:
                        assert_runs(model, feeds, expected, rewrite, self.rtol, self.atol)
                    else:
                        self._assert_fails(model, feeds, rewrite)
            except (AssertionError, lissom.Error) as error:
                error.add_note(f"with {variant.name}: {self}")
                raise

    def build(self, variant=FED):
        """The model and its feeds."""
        names, nodes, declared, constants, feeds = [], [], [], [], {}
        for position, value in enumerate(map(as_value, self.inputs)):
            name = "" if value is None else f"input{position}"
            names.append(name)
            if value is None:
                continue
            is_tensor = isinstance(value, np.ndarray)
            if is_tensor and variant.constant_from is not None and position >= variant.constant_from:
                constants.append(numpy_helper.from_array(value, name))
                continue
            if is_tensor and variant.order and self._can_transpose(value):
                order = variant.order(value.ndim)
                perm = np.argsort(order).tolist()
                nodes.append(helper.make_node("Transpose", [f"stored{position}"], [name], perm=perm))
                name, value = f"stored{position}", np.ascontiguousarray(value.transpose(order))
            declared.append(helper.make_value_info(name, type_of(value, variant.fixed)))
            feeds[name] = value
        outputs = (
            [f"output{i}" for i in range(self.outputs)] if isinstance(self.outputs, int) else self.outputs
        )
        nodes.append(helper.make_node(self.op, names, outputs, name="tested", domain=self.domain))
        nodes[-1].attribute.extend(_attribute(*entry) for entry in self.attributes.items())
        results = [helper.make_empty_tensor_value_info(name) for name in outputs if name]
        graph = helper.make_graph(nodes, "case", declared, results, constants)
        return wrap(graph, {self.domain: self.opset}), feeds

    def __str__(self):
        inputs = [_describe(as_value(value)) for value in self.inputs]
        attributes = [f"{name}={_describe(value)}" for name, value in self.attributes.items()]
        return f"{self.op}{f'-{self.opset}' if self.opset else ''}({', '.join(inputs + attributes)})"

    def _can_transpose(self, array):
        opset = self.opset if self.opset and not self.domain else NEWEST_OPSETS[""]
        allowed = onnx.defs.get_schema("Transpose", opset).type_constraints[0].allowed_type_strs
        element = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(array.dtype))
        return array.ndim > 1 and f"tensor({element.lower()})" in allowed

    def _assert_fails(self, model, feeds, rewrite):
        __tracebackhide__ = True
        try:
            outcome = f"got {run(model, feeds, rewrite)}"
        except lissom.Error as error:
            if re.search(self.error, error.reason):
                return
            outcome = f"got the error {error.reason!r}"
        raise AssertionError(f"{outcome}, not an error like {self.error!r}, with rewrite={rewrite}")


def table(*cases):
    """A test function with one item for each case. It takes cases, and iterables of them."""
    flat = [case for entry in cases for case in ([entry] if isinstance(entry, Case) else entry)]

    @pytest.mark.parametrize("case", flat, ids=[f"{i}-{case.name or case.op}" for i, case in enumerate(flat)])
    def test(case):
        case.check()

    return test


def _attribute(name, value):
    if isinstance(value, onnx.AttributeProto):
        return value
    if isinstance(value, np.ndarray):
        return helper.make_attribute(name, numpy_helper.from_array(value))
    if isinstance(value, list | tuple) and not value:
        return helper.make_attribute(name, [], attr_type=onnx.AttributeProto.INTS)
    return helper.make_attribute(name, value)


def _describe(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}" + (f"={value.tolist()}" if value.size <= 8 else "")
    return "graph" if isinstance(value, onnx.GraphProto) else repr(value)
