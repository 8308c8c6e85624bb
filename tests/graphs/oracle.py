"""Judges each element of a random graph's outputs against float64.

How far an element may be off follows from its own condition: the graph is evaluated again with noise on all
that a node could round, and the element may move a few times as far as that moves it. An outlier so widens
the tolerance of the elements that depend on it, and of no others.
"""

import numpy as np
from onnx import helper, numpy_helper

from graphs.builder import JUMPS

FLOOR = 2e-6  # of one plus the element's size
NOISE = 4e-6  # about thirty roundings in float32
NOISY_PAIRS = 8
# These get their arguments in the model's own types, on which their results depend.
TYPED = [*JUMPS.split(), "DequantizeLinear"]
# In these the reference may drop a NaN that an engine keeps: as a factor of zero, or in a pool.
HIDE_NAN = ("AveragePool", "Conv", "ConvTranspose", "Gemm", "MatMul", "MaxPool")


def widened(value):
    return value.astype(np.float64) if isinstance(value, np.ndarray) and value.dtype == np.float32 else value


def nodes_of(graph):
    for node in graph.node:
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)
        yield node


class Oracle:
    def __init__(self, builder, model):
        self.builder, self.graph = builder, model.graph
        self.constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}

    def reached_from(self, name):
        """The values whose elements depend on those of an input, and whether one of them feeds a jump."""
        reached, jumps = {name}, False
        for node in nodes_of(self.graph):
            inner = [each.name for attribute in node.attribute for each in attribute.g.output]
            if node.op_type not in ("Shape", "Size") and not reached.isdisjoint([*node.input, *inner]):
                reached.update(node.output)
                jumps |= node.op_type in JUMPS.split()
        return reached, jumps

    def assert_right(self, outputs, feeds, outlier=None):
        """`outlier` names the input that has one, if any."""
        __tracebackhide__ = True
        expected = self.evaluate(feeds)
        slack = [FLOOR * (1 + np.abs(each, dtype=float)) * (each.dtype.kind == "f") for each in expected]
        self._assert_types_and_shapes(outputs, expected)
        if not any(wrong.any() for wrong in map(_beyond, outputs, expected, slack)):
            return
        rounded = self.reached_from(outlier)[0] if outlier else ()
        samples = [self.evaluate(feeds, wide=False)]
        samples += [
            self.evaluate(feeds, noise=_Noise(seed, sign, rounded))
            for seed in range(NOISY_PAIRS)
            for sign in (1, -1)
        ]
        for position, (output, wanted) in enumerate(zip(outputs, expected, strict=True)):
            moved = np.max([_distance(sample[position], wanted) for sample in samples], 0)
            _assert_within(position, output, wanted, slack[position] + 4 * moved)

    def assert_confined(self, outputs, clean_outputs, clean_feeds, spoilt_feeds):
        """Elements that none of the spoilt feeds changes in float64 must stay as they were, within rounding.

        What becomes of the others is left open, since engines differ on the maximum of a NaN and its like.
        """
        __tracebackhide__ = True
        clean, spoilt = self.evaluate(clean_feeds), list(map(self.evaluate, spoilt_feeds))
        self._assert_types_and_shapes(outputs, clean)
        mended = [
            np.where(np.all([each[i] == clean[i] for each in spoilt], 0), output, clean_outputs[i])
            for i, output in enumerate(outputs)
        ]
        self.assert_right(mended, clean_feeds)

    def evaluate(self, feeds, wide=True, noise=None):
        known = {name: widened(x) if wide else x for name, x in (self.constants | feeds).items()}
        with np.errstate(all="ignore"):
            return self._graph(self.graph, known, wide, noise)

    def _graph(self, graph, known, wide, noise):
        for node in graph.node:
            known |= zip(node.output, self._node(node, known, wide, noise), strict=True)
        return [known[each.name] for each in graph.output]

    def _node(self, node, known, wide, noise):
        arguments = [known.get(name) for name in node.input]
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        match node.op_type:
            case "If":
                taken = attributes["then_branch" if arguments[0].item() else "else_branch"]
                return self._graph(taken, known, wide, noise)
            case "Loop":
                body, (trips, going, state), history = attributes["body"], arguments, []
                for _ in range(trips.item()):
                    known |= {body.input[1].name: going, body.input[2].name: state}
                    history.append(state := self._graph(body, known, wide, noise)[1])
                return state, np.stack(history)
            case "Identity":
                return arguments
            case "SequenceConstruct":
                return [arguments]
            case "SequenceAt":
                return [arguments[0][arguments[1].item()]]

        named = self.builder.named
        rounds = noise and (not named[node.output[0]].exact or node.output[0] in noise.rounded)
        if node.op_type in TYPED:
            arguments = [
                x if x is None else x.astype(named[n].dtype)
                for n, x in zip(node.input, arguments, strict=True)
            ]
        elif rounds:  # but not in an exponent, whose base may be negative
            count = 1 if node.op_type == "Pow" else len(arguments)
            arguments[:count] = map(noise.added, arguments[:count])
        results = self._reference(node, arguments)
        if node.op_type in HIDE_NAN and any(x is not None and np.isnan(x).any() for x in arguments):
            results = [np.where(self._reached_by_nan(node, arguments), np.nan, results[0])]
        results = map(widened, results) if wide else results
        return [noise.added(each, least=0.1) if rounds else each for each in results]

    def _reached_by_nan(self, node, arguments):
        if node.op_type.endswith("Pool"):
            return self._reference(node, [np.isnan(arguments[0]).astype(arguments[0].dtype)])[0] > 0
        reached = np.isnan(self._reference(node, [x if x is None else np.abs(x) + 1 for x in arguments])[0])
        if node.op_type == "ConvTranspose" and np.isnan(arguments[1]).any():  # a filter also meets padding
            reached |= reached.any((0, *range(2, reached.ndim)), keepdims=True)
        return reached

    def _reference(self, node, arguments):
        evaluator = self.builder.evaluators[node.output[0]]
        return list(map(np.asarray, evaluator.run(None, dict(zip(node.input, arguments, strict=True)))))

    def _assert_types_and_shapes(self, outputs, expected):
        __tracebackhide__ = True
        for declared, output, wanted in zip(self.graph.output, outputs, expected, strict=True):
            dtype = self.builder.named[declared.name].dtype
            assert (output.dtype, output.shape) == (dtype, wanted.shape), f"in {declared.name}"


class _Noise:
    """Those of opposite signs move each element both ways, so that one of them crosses any kink nearby."""

    def __init__(self, seed, sign, rounded):
        self.numbers, self.size, self.rounded = np.random.default_rng(seed), sign * NOISE, rounded

    def added(self, x, least=0):
        if x is None or x.dtype != np.float64:
            return x
        step = self.size * self.numbers.uniform(-1, 1, x.shape) * (np.abs(x) + least)
        return np.where(np.isfinite(x + step), x + step, x)


def _distance(a, b):
    a, b = a.astype(float), b.astype(float)
    with np.errstate(all="ignore"):
        distance = np.where((a == b) | np.isnan(a) & np.isnan(b), 0, np.abs(a - b))
    return np.where(np.isnan(distance), np.inf, distance)


def _beyond(output, wanted, slack):
    return _distance(output, wanted) > np.where(np.isfinite(wanted), slack, 0)


def _assert_within(position, output, wanted, slack):
    __tracebackhide__ = True
    if (wrong := _beyond(output, wanted, slack) & ~np.isposinf(slack)).any():
        at = tuple(map(int, np.argwhere(wrong)[0]))
        raise AssertionError(
            f"{wrong.sum()} of {wrong.size} elements of output {position} are wrong: "
            f"{list(at)} is {output[at]}, not {wanted[at]} within {slack[at]:.2g}"
        )
