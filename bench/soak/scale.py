"""Time and memory to the first result, for graphs of 100,000 nodes against 10,000."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from bench.soak.process import Engine, Figure, Probe, take
from bench.worker import forget_peak, memory

node = helper.make_node
Nodes = list[NodeProto]  # from the input "x". Results whose names start with "y" are outputs.


def chain(count: int) -> Nodes:
    kinds = [("Add", ["x"]), ("Tanh", []), ("Softmax", []), ("Mul", ["x"])]
    nodes = [node(kinds[i % 4][0], [f"t{i}", *kinds[i % 4][1]], [f"t{i + 1}"]) for i in range(count)]
    return [node("Neg", ["x"], ["t0"]), *nodes, node("Neg", [f"t{count}"], ["y"])]


def _spokes(count: int, prefix: str = "t") -> Nodes:
    return [node("Elu", ["x"], [f"{prefix}{i}"], alpha=1.0 + i) for i in range(count)]


def fan_into(kind: str, count: int) -> Nodes:
    attributes = {"axis": 0} if kind == "Concat" else {}
    return [*_spokes(count), node(kind, [f"t{i}" for i in range(count)], ["y"], **attributes)]  # type: ignore[arg-type]


def subgraphs(count: int) -> Nodes:
    """Each branch depends on the numbers that the one before computed."""

    def branch(kind: str, i: int) -> onnx.GraphProto:
        result = helper.make_tensor_value_info(f"{kind}{i}", TensorProto.FLOAT, None)
        return helper.make_graph([node(kind, [f"t{i}"], [result.name])], kind, [], [result])

    nodes = [node("Neg", ["x"], ["t0"])]
    for i in range(count // 4):
        nodes.append(node("Less", [f"t{i}", "x"], [f"c{i}"]))
        nodes.append(
            node("If", [f"c{i}"], [f"t{i + 1}"], then_branch=branch("Abs", i), else_branch=branch("Neg", i))
        )
    return [*nodes, node("Neg", [f"t{count // 4}"], ["y"])]


def trees(size: int, count: int) -> Nodes:
    """Trees of `size` nodes, at most, in each of which every test has a leaf on one side."""
    size = min(size, count) - 1
    ids = np.tile(np.arange(size), count // size)
    tests = (ids % 2 == 0) & (ids < size - 1)
    tree_ids = np.arange(len(ids)) // size
    attributes = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": ids,
        "nodes_featureids": ids * 0,
        "nodes_values": np.arange(len(ids)) / 8,
        "nodes_modes": np.where(tests, "BRANCH_LEQ", "LEAF"),
        "nodes_truenodeids": np.where(tests, ids + 1, 0),
        "nodes_falsenodeids": np.where(tests, ids + 2, 0),
        "target_treeids": tree_ids[~tests],
        "target_nodeids": ids[~tests],
        "target_ids": ids[~tests] * 0,
        "target_weights": ids[~tests] / 8,
    }
    lists = {name: values.tolist() for name, values in attributes.items()}
    return [node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, **lists)]


SHAPES: dict[str, Callable[[int], Nodes]] = {
    "a chain": chain,
    "a fan into Sum": partial(fan_into, "Sum"),
    "a fan into Concat": partial(fan_into, "Concat"),
    "a fan of outputs": partial(_spokes, prefix="y"),
    "subgraphs": subgraphs,
    "many trees": partial(trees, 20),
    "one deep tree": partial(trees, 1 << 30),
}


def _first_result(path: Path, engine: Engine) -> list[Figure]:
    forget_peak()
    before, started = memory("VmRSS"), time.process_time()
    engine.load(path).run(None, {"x": np.ones((1, 1), np.float32)})
    return [Figure("time", time.process_time() - started), Figure("memory", memory("VmHWM") - before)]


def scaling(name: str, _: Engine) -> list[Figure]:
    """Linear is 10. Caches make it more, and a quadratic part would make it up to 100."""
    sizes = []
    for count in 10_000, 100_000:
        nodes = SHAPES[name](count)
        outputs = [onnx.ValueInfoProto(name=each.output[0]) for each in nodes if each.output[0][0] == "y"]
        graph = helper.make_graph(
            nodes, "g", [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1])], outputs
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(helper.make_model(graph, opset_imports=opsets), path := Path(folder, "model.onnx"))
            runs = [[each.value for each in take(partial(_first_result, path), "lissom")] for _ in range(3)]
        sizes.append(np.min(runs, axis=0))
    times, memories = sizes[1] / sizes[0]
    return [
        Figure(f"{name}: time, {sizes[1][0]:.2f} s", times, 20),
        Figure(f"{name}: memory, {sizes[1][1] / 1e6:.0f} MB", memories, 15),
    ]


PROBES: list[Probe] = [partial(scaling, name) for name in SHAPES]
