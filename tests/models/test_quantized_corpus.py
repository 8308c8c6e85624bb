"""Real quantised models. A last bit can move an activation by a whole step, so they are checked node by
node on ONNX Runtime's own intermediate values, and from end to end by their distance from the float model.
"""

from collections import Counter

import onnx
import pytest
from onnx import helper

import lissom
from bench import answers
from bench.corpus import CASES
from bench.engines import ENGINES, load_reference
from support import assert_same, reference, run
from support.values import type_of

# The operators after lowering.
EXPECTED = {
    "minilm-int8": {"FusedMatMulInteger": 36, "DynamicQuantizeLinear": 24, "MatMulInteger": 0},
    "zipformer-int8": {"FusedMatMulInteger": 274, "MatMulInteger": 0},
    "smollm2-decode": {"MatMulNBits": 151, "GatherBlockQuantized": 1},
    "smollm2-prefill": {"MatMulNBits": 151, "GatherBlockQuantized": 1},
}
QUANTIZED = (
    "DynamicQuantizeLinear",
    "DequantizeLinear",
    "MatMulInteger",
    "MatMulNBits",
    "GatherBlockQuantized",
)

each_case = pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if CASES[name].recipe else [pytest.mark.exported]) for name in EXPECTED],
)


@each_case
def test_from_end_to_end(name):
    case = CASES[name].build()
    feeds = case.feeds()
    one, two = (ENGINES["lissom"]()(case.model, threads)(feeds) for threads in (1, 2))
    judge = answers.judge(case)
    assert judge(one) is None
    for position, output in enumerate(one):  # no output's bound is so wide that it says nothing
        assert judge(
            [*one[:position], output // 2 if output.dtype.kind == "i" else output / 2, *one[position + 1 :]]
        )
    assert_same(two, one, 0, 0)
    counts = Counter(lissom.InferenceSession(case.model).operators())
    assert {operator: counts[operator] for operator in EXPECTED[name]} == EXPECTED[name]


@each_case
def test_node_by_node(name, tmp_path):
    case = CASES[name].build()
    whole, feeds = onnx.load(case.model), case.feeds()
    constants = {tensor.name: tensor for tensor in whole.graph.initializer}
    nodes = [node for node in whole.graph.node if node.op_type in QUANTIZED][:40]
    names = sorted(
        {edge for node in nodes for edge in (*node.input, *node.output)} - {"", *constants, *feeds}
    )
    del whole.graph.output[:]
    whole.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    onnx.save(whole, tmp_path / "exposed.onnx")
    values = feeds | dict(zip(names, load_reference(tmp_path / "exposed.onnx")(feeds), strict=True))

    for node in nodes:
        inputs = {edge: values[edge] for edge in node.input if edge in values}
        graph = helper.make_graph(
            [node],
            "one",
            [helper.make_value_info(edge, type_of(value)) for edge, value in inputs.items()],
            [helper.make_empty_tensor_value_info(edge) for edge in node.output],
            [constants[edge] for edge in node.input if edge in constants],
        )
        single = helper.make_model(graph, opset_imports=whole.opset_import)
        actual, expected = run(single, inputs), [values[edge] for edge in node.output]
        if node.op_type == "MatMulNBits":
            # Both engines may round the activations to 8 bits, each in its own way.
            assert answers.relative_error(actual[0], expected[0]) < 1e-2, node.name
        elif node.op_type == "MatMulInteger":
            # ONNX Runtime's sums saturate on some CPUs.
            assert_same(actual, reference(single, inputs))
        else:
            assert_same(actual, expected)
