"""Small models from ONNX's text syntax, and running them.

graph = model("(float[N,3] x) => (float[N,2] y) { t = MatMul(x, w)  y = Relu(t) }", w=random(3, 2))
assert_model(graph, {"x": random(4, 3)})
assert load(graph).operators() == [...]
"""

import os

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import lissom
from support.values import as_value, assert_same

NEWEST_OPSETS = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
THREADS = int(os.environ.get("LISSOM_TEST_THREADS", 0))  # for the tests that name no count


def wrap(graph, opsets=None):
    """A model that imports each domain of the graph's nodes, at its newest opset unless given."""
    domains = {"", *(node.domain for node in graph.node)}
    versions = {domain: NEWEST_OPSETS.get(domain, 1) for domain in sorted(domains)}
    versions |= {domain: version for domain, version in (opsets or {}).items() if version}
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(*entry) for entry in versions.items()])


def model(text, opset=None, **initializers):
    """Parses "(inputs) => (outputs) { nodes }", or a whole model that starts with its "<...>" header."""
    text = text.strip()
    if text.startswith("<"):
        result = onnx.parser.parse_model(text)
    else:
        result = wrap(onnx.parser.parse_graph("test " + text if text.startswith("(") else text), {"": opset})
    for name, value in initializers.items():
        result.graph.initializer.append(numpy_helper.from_array(as_value(value), name))
    return result


def load(model, rewrite=True, threads=THREADS):
    levels = lissom.GraphOptimizationLevel
    level = levels.ORT_ENABLE_ALL if rewrite else levels.ORT_DISABLE_ALL
    options = lissom.SessionOptions(graph_optimization_level=level, intra_op_num_threads=threads)
    return lissom.InferenceSession(model.SerializeToString(), options)


def keep_workers(threads):
    """While the result lives, sessions of up to so many threads need not start and end their own workers."""
    return load(model("(float[1] x) => (y) { y = Neg(x) }"), threads=threads)


_workers = keep_workers(THREADS) if THREADS else None


def run(model, feeds=None, rewrite=True):
    return load(model, rewrite).run(None, feeds or {})


def reference(model, feeds):
    """The outputs of onnx.reference."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def as_outputs(expected):
    """A list has an entry for each output. Anything else is the only output."""
    return [as_value(value) for value in (expected if type(expected) in (list, tuple) else [expected])]


def assert_model(model, feeds=None, expected=None, rtol=None, atol=None):
    """With rewrites on and off, and again on the cached plan, the model gives what onnx.reference gives."""
    __tracebackhide__ = True
    feeds = {name: as_value(value) for name, value in (feeds or {}).items()}
    expected = reference(model, feeds) if expected is None else as_outputs(expected)
    for rewrite in (False, True):
        assert_runs(model, feeds, expected, rewrite, rtol, atol)


def assert_runs(model, feeds, expected, rewrite, rtol=None, atol=None):
    __tracebackhide__ = True
    before = {name: value.tobytes() for name, value in feeds.items() if isinstance(value, np.ndarray)}
    try:
        session = load(model, rewrite)
        first = session.run(None, feeds)
        assert_same(first, expected, rtol, atol)
        assert_same(session.run(None, feeds), first, 0, 0)
        for name, content in before.items():
            assert feeds[name].tobytes() == content, f"the run wrote to its input {name}"
    except (AssertionError, lissom.Error) as error:
        error.add_note(f"with rewrites {'on' if rewrite else 'off'}")
        raise
