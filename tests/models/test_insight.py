"""inspect, profile, compare and diff on the real models."""

import json

import numpy as np
import onnx
import pytest

from bench import answers
from bench.corpus import CASES
from bench.engines import import_onnxruntime, load_reference
from lissom import workbench
from lissom.workbench.loading import read_outline


@pytest.mark.workbench
@pytest.mark.parametrize("name", CASES)
def test_commands_work(command, tmp_path, name):
    case = CASES[name].build()
    arguments = f"{case.model} {case.folder / 'feeds.npz'} --threads 1"
    inspection = json.loads(command(f"lissom inspect {arguments} --json"))
    profile = json.loads(
        command(f"lissom profile {arguments} --json --runs 1 --html {tmp_path / 'page.html'}")
    )
    assert sum(inspection["parameters"].values()) > 100_000
    assert sum(step["flops"] for step in profile["steps"]) == pytest.approx(inspection["cost"]["flops"])
    assert all(operator for step in profile["steps"] for operator in step["node_operators"])
    assert "answers agree" in command(f"lissom compare {arguments} --seconds 0 --starts 1")


@pytest.mark.workbench
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.quantised])
def test_no_node_diverges_from_onnxruntime(name):
    case = CASES[name].build()
    report = workbench.diff(case.model, case.feeds(), against="onnxruntime", threads=1)
    assert report.values and all(output.within() for output in report.outputs)
    for found in (value for value in report.values if not value.own.within()):
        # Near zero ONNX Runtime's Sigmoid keeps only three digits, so float64 decides.
        assert found.operator == "Sigmoid", found
        source = read_outline(case.model).producers()[found.value].inputs[0]
        x, y = workbench.fetch(case.model, [source, found.value], case.feeds(), threads=1).values()
        assert answers.relative_error(y, 1 / (1 + np.exp(-x.astype(np.float64)))) < 1e-6


@pytest.mark.parametrize("rewrite", [pytest.param(False, marks=pytest.mark.workbench), True])
def test_diff_names_a_planted_fault(tmp_path, rewrite):
    case = CASES["minilm-16"].build()
    faulty = onnx.load(case.model)
    (node,) = (
        n for n in faulty.graph.node if n.name == "/encoder/layer.3/intermediate/intermediate_act_fn/Add"
    )
    (bias,) = (n for n in faulty.graph.node if n.name == "/encoder/layer.4/output/dense/Add")
    node.op_type = bias.op_type = "Sub"
    onnx.save(faulty, tmp_path / "faulty.onnx")
    report = workbench.diff(
        tmp_path / "faulty.onnx", case.feeds(), against=case.model, rewrite=rewrite, threads=1
    )
    assert report.first.node == node.name
    assert sum(not value.own.within() for value in report.values) == 2


@pytest.mark.workbench
def test_diff_names_the_layer_that_quantisation_hurts_most(tmp_path):
    """The oracle is ONNX Runtime, on copies of the float model that each have one quantised layer."""
    import_onnxruntime()
    from onnxruntime.quantization import quantize_dynamic

    case, feeds = CASES["minilm-16"].build(), CASES["minilm-16"].feeds()
    quantize_dynamic(case.model, tmp_path / "int8.onnx", op_types_to_quantize=["MatMul"], reduce_range=True)
    report = workbench.diff(tmp_path / "int8.onnx", feeds, against=case.model, threads=1)
    effects = {value.node: value.effect for value in report.values if value.effect}

    original, quantised = onnx.load(case.model), onnx.load(tmp_path / "int8.onnx")
    (expected,) = load_reference(case.model)(feeds)
    weights = {tensor.name for tensor in original.graph.initializer}
    truth = {}
    for layer in (
        node for node in original.graph.node if node.op_type == "MatMul" and node.input[1] in weights
    ):
        (actual,) = load_reference(with_layer_of(quantised, original, layer).SerializeToString())(feeds)
        truth[layer.name] = answers.relative_error(actual, expected)
    assert len(truth) == 36 and report.worst.node == max(truth, key=truth.get)
    assert effects == pytest.approx(truth, rel=0.02)


def with_layer_of(quantised, original, layer):
    known = {name for node in original.graph.node for name in node.output} - set(layer.output)
    wanted, nodes = set(layer.output), []
    for node in reversed(quantised.graph.node):
        if wanted.intersection(node.output):
            nodes.append(node)
            wanted |= set(node.input) - known
    mixed = onnx.ModelProto()
    mixed.CopyFrom(original)
    mixed.graph.node.remove(layer)
    mixed.graph.node.extend(nodes)
    mixed.graph.initializer.extend(tensor for tensor in quantised.graph.initializer if tensor.name in wanted)
    return mixed
