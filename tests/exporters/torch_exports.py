"""Exports samples of PyTorch's operator database to the cache. Runs in the exporters' environment:

    python -m tests.exporters.torch_exports EXPORTER FOLDER SAMPLES

Each operator becomes FOLDER/NAME.pickle: a list of (label, the model's bytes, feeds, PyTorch's outputs),
without what the exporter refuses. Operators whose file exists are skipped, so an interrupted job resumes.
"""

import contextlib
import io
import itertools
import logging
import os
import pickle
import random
import sys
import traceback
import warnings
import zlib
from pathlib import Path

import onnx
import torch
from torch.onnx._internal.exporter._registration import ONNXRegistry
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from tests.differential.isolation import Crash, isolated_map

OTHER_TYPES = (torch.int64, torch.bool, torch.int32, torch.float16, torch.uint8, torch.float64)
OPSETS = (9, 11, 13, 17, 20)
MOST_CANDIDATES = 100
MOST_ELEMENTS = 100_000
OPERATORS_AT_ONCE = 12


class Sample(torch.nn.Module):
    """One call of an operator, as a function of the tensors among its arguments."""

    def __init__(self, op, label, call):
        super().__init__()
        self.op, self.label = op, label
        self.leaves, self.structure = pytree.tree_flatten((call.input, call.args, call.kwargs))
        self.inputs = [leaf.detach().contiguous() for leaf in self.leaves if torch.is_tensor(leaf)]
        self.leaves = [torch.Tensor if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        self.arrays = [tensor.numpy().copy() for tensor in self.inputs]
        self.expected = [tensor.detach().numpy().copy() for tensor in self(*self.fresh_inputs())]

    def forward(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if leaf is torch.Tensor else leaf for leaf in self.leaves]
        first, rest, named = pytree.tree_unflatten(leaves, self.structure)
        return tuple(pytree.tree_leaves(self.op.op(first, *rest, **named)))

    def fresh_inputs(self):
        return tuple(tensor.clone() for tensor in self.inputs)

    def is_usable(self):
        arrays = self.arrays + self.expected
        return bool(self.expected) and all(a.size <= MOST_ELEMENTS and a.dtype.kind != "c" for a in arrays)

    def record(self, model, input_names, setting=""):
        used = {value.name for value in model.graph.input}
        feeds = {name: array for name, array in zip(input_names, self.arrays, strict=True) if name in used}
        return self.label + setting, model.SerializeToString(), feeds, self.expected


def samples_of(op, count):
    """A seeded choice: two in three are float32, and the rest take turns among the other types."""
    choice = random.Random(zlib.crc32(op.full_name.encode()))
    supported = op.supported_dtypes("cpu")
    others = [dtype for dtype in OTHER_TYPES if dtype in supported]
    choice.shuffle(others)
    turns = itertools.cycle(others or [torch.float32])
    dtypes = [
        torch.float32 if i % 3 < 2 and torch.float32 in supported else next(turns) for i in range(count)
    ]
    samples = []
    for dtype in dict.fromkeys(dtypes):
        torch.manual_seed(0)
        calls, wanted = [], len(samples) + dtypes.count(dtype)
        with contextlib.suppress(Exception):  # such as samples for another device
            calls.extend(enumerate(itertools.islice(op.sample_inputs("cpu", dtype), MOST_CANDIDATES)))
        for index, call in choice.sample(calls, len(calls)):
            if len(samples) == wanted:
                break
            with contextlib.suppress(Exception):  # arguments or results that are no dense tensors
                if (sample := Sample(op, f"{str(dtype).removeprefix('torch.')} #{index}", call)).is_usable():
                    samples.append(sample)
    return samples


def export_torchscript(samples):
    """In another process, as this exporter crashes on some samples."""
    for sample, record in zip(samples, isolated_map(trace, samples), strict=True):
        if record and not isinstance(record, Crash):
            yield sample, record


def trace(sample):
    """Each sample at an opset of its own, or else the newest, and half of them with free sizes."""
    choice = random.Random(zlib.crc32((sample.op.full_name + sample.label).encode()))
    names = [f"x{i}" for i in range(len(sample.inputs))]
    free = {name: list(range(x.ndim)) for name, x in zip(names, sample.inputs, strict=True)}
    for opset, axes in ((choice.choice(OPSETS), choice.choice([free, None])), (OPSETS[-1], None)):
        file, settings = io.BytesIO(), {"opset_version": opset, "input_names": names, "dynamic_axes": axes}
        with contextlib.suppress(Exception):
            torch.onnx.export(sample, sample.fresh_inputs(), file, dynamo=False, **settings)
            return sample.record(onnx.load_from_string(file.getvalue()), names, f" at opset {opset}")
    return None


class Together(torch.nn.Module):
    """Many samples share the fixed cost of one export. Those that cannot be traced drop out."""

    def __init__(self, samples):
        super().__init__()
        self.samples = torch.nn.ModuleList(samples)

    def forward(self, *tensors):
        given, results = iter(tensors), {}
        for index, sample in enumerate(self.samples):
            arguments = list(itertools.islice(given, len(sample.inputs)))
            with contextlib.suppress(Exception):
                results[index] = sample(*arguments)
        return results


def export_dynamo(samples):
    if not samples:
        return
    inputs = [sample.fresh_inputs() for sample in samples]
    try:
        program = torch.export.export(Together(samples), tuple(itertools.chain(*inputs)), strict=False)
        model = torch.onnx.export(program, dynamo=True, verbose=False).model_proto
    except Exception as error:
        if blamed := blamed_operators(error, samples):
            yield from export_dynamo([sample for sample in samples if sample.op.full_name not in blamed])
        elif len(samples) > 1:
            yield from export_dynamo(samples[: len(samples) // 2])
            yield from export_dynamo(samples[len(samples) // 2 :])
        return
    names = iter(value.name for value in model.graph.input)
    input_names = [list(itertools.islice(names, len(tensors))) for tensors in inputs]
    outputs = pytree.tree_unflatten(list(model.graph.output), program.call_spec.out_spec)
    for index, values in outputs.items():
        yield samples[index], samples[index].record(part_of(model, values), input_names[index])


def blamed_operators(error, samples):
    """That of the node at which the exporter stopped, and all that it has no translation for either."""
    variables = []
    while error:
        variables += [
            x for frame, _ in traceback.walk_tb(error.__traceback__) for x in frame.f_locals.values()
        ]
        error = error.__cause__
    nodes = [x for x in variables if isinstance(x, torch.fx.Node)][-1:]
    if nodes and (registry := next((x for x in variables if isinstance(x, ONNXRegistry)), None)):
        calls = [node for node in nodes[0].graph.nodes if isinstance(node.target, torch._ops.OpOverload)]
        nodes += [node for node in calls if not registry.is_registered(node.target)]
    paths = [path for node in nodes for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return {samples[int(path.split(".")[1])].op.full_name for path in paths if path.startswith("samples.")}


def names_read(node):
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from names_read(inner)


def part_of(model, outputs):
    """What computes these outputs, so that a runtime's refusal of one sample costs no other."""
    needed, nodes = {value.name for value in outputs}, []
    for node in reversed(model.graph.node):
        if needed.intersection(filter(None, node.output)):
            del node.metadata_props[:]
            nodes.insert(0, node)
            needed.update(names_read(node))
    inputs, constants, notes = (
        [value for value in values if value.name in needed]
        for values in (model.graph.input, model.graph.initializer, model.graph.value_info)
    )
    graph = onnx.helper.make_graph(nodes, "sample", inputs, outputs, constants, value_info=notes)
    return onnx.helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=model.ir_version, functions=model.functions
    )


def main(exporter, folder, count):
    warnings.simplefilter("ignore")
    logging.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # TorchScript's exporter prints each graph that it refuses
    torch.set_num_threads(1)
    folder.mkdir(parents=True, exist_ok=True)
    export = {"torchscript": export_torchscript, "dynamo": export_dynamo}[exporter]
    pending = [op for op in op_db if not (folder / f"{op.full_name}.pickle").exists()]
    for start in range(0, len(pending), OPERATORS_AT_ONCE):
        ops = pending[start : start + OPERATORS_AT_ONCE]
        exported = list(export([sample for op in ops for sample in samples_of(op, count)]))
        for op in ops:
            partial = folder / f"{os.getpid()}.partial"
            partial.write_bytes(pickle.dumps([record for sample, record in exported if sample.op is op]))
            partial.replace(folder / f"{op.full_name}.pickle")
        print(f"{exporter}: {start + len(ops)} of {len(pending)} operators", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
