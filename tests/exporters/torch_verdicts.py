"""What becomes of PyTorch's exported samples on Lissom and on ONNX Runtime."""

import pickle
from typing import NamedTuple

import numpy as np
import onnx

from differential.case import Case
from differential.comparison import difference
from differential.engines import Refusal
from differential.isolation import Crash
from differential.trial import Outcome, ask_lissom, ask_ort, try_cases
from support.values import Seq

# For a whole export, where the errors of several nodes add up.
TOLERANCES = {"float16": (1e-2, 1e-2), "float32": (1e-4, 1e-4), "float64": (1e-7, 1e-7)}
RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


class Sample(NamedTuple):
    name: str
    model: bytes
    feeds: dict[str, np.ndarray]
    expected: list[np.ndarray]
    """PyTorch's outputs."""


class Verdict(NamedTuple):
    sample: Sample
    outcome: Outcome
    detail: str = ""

    def __str__(self):
        return f"{self.sample.name}: {self.detail}"


def read_samples(files):
    return [
        Sample(f"{file.stem}, {label}", *rest)
        for file in files
        for label, *rest in pickle.loads(file.read_bytes())
    ]


def try_samples(samples):
    jobs = [(sample.model, sample.feeds) for sample in samples]
    return [_judge(*entry) for entry in zip(samples, ask_lissom(jobs), ask_ort(jobs), strict=True)]


def _judge(sample, results, answer):
    if isinstance(results, Crash):
        return Verdict(sample, Outcome.FAILED, f"Lissom crashed: {results.cause}")
    if isinstance(answer, Crash):
        return Verdict(sample, Outcome.UNSOUND, answer.cause)
    if isinstance(answer, Refusal):
        return Verdict(sample, Outcome.REFUSED, answer.message)
    limits, outcome = _limits(sample), Outcome.AGREED
    for setting, result in zip(("off", "on"), results, strict=True):
        if not (text := difference(limits, result, answer)):
            continue
        # ONNX Runtime is excused only by a listed bug in one of the nodes, and PyTorch then decides.
        verdicts = try_cases(list(_node_cases(sample, limits)))
        excuses = [found for found in verdicts if found.outcome in (Outcome.LISTED, Outcome.UNSOUND)]
        remark = difference(limits, result, sample.expected)
        if excuses and not remark:
            outcome = excuses[0].outcome
            continue
        culprit = next((f"\n{found}" for found in verdicts if found.outcome is Outcome.FAILED), "")
        torch = (
            "Lissom" if not remark else "neither" if difference(limits, answer, sample.expected) else "ORT"
        )
        return Verdict(
            sample, Outcome.FAILED, f"with rewrites {setting}: {text}. PyTorch sides with {torch}{culprit}"
        )
    return Verdict(sample, outcome)


class _Limits(NamedTuple):
    rtol: float
    atol: float
    random: bool
    alike: None = None  # see differential.case.Case


def _limits(sample):
    """Those of the narrowest float in or out."""
    types = {array.dtype.name for array in (*sample.feeds.values(), *sample.expected)}
    rtol, atol = next((limits for name, limits in TOLERANCES.items() if name in types), (0, 0))
    nodes = onnx.load_from_string(sample.model).graph.node
    return _Limits(rtol, atol, any(node.op_type.startswith(RANDOM) for node in nodes))


def _node_cases(sample, limits):
    """Each node alone, on the values that it gets in ONNX Runtime."""
    model = onnx.load_from_string(sample.model)
    graph = model.graph
    names = [name for node in graph.node for name in node.output if name]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    (answer,) = ask_ort([(model.SerializeToString(), sample.feeds)])
    if not isinstance(answer, list):
        return
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer} | sample.feeds
    values |= {name: Seq(x) if isinstance(x, list) else x for name, x in zip(names, answer, strict=True)}
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    for node in graph.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if node.domain or not node.input or any(isinstance(x, onnx.GraphProto) for x in attributes.values()):
            continue
        attributes = {name: x.decode() if isinstance(x, bytes) else x for name, x in attributes.items()}
        inputs, outputs = [values.get(name) for name in node.input], [bool(name) for name in node.output]
        yield Case(node.op_type, opset, inputs, attributes, outputs, **limits._asdict())
