"""Builds a valid graph node by node, and evaluates each with onnx.reference for several sets of inputs.

Knowing every value lets the builder refuse what is invalid or so ill-conditioned that right answers could
differ. A dimension is a tuple: its size in each of the runs.
"""

from contextlib import contextmanager
from dataclasses import dataclass
from random import Random

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

RUNS = range(4)
ONE = (1,) * len(RUNS)
LARGEST_VALUE = 100

# With exact arguments of few bits, these round nothing.
EXACT = (
    "Abs Add Cast Clip Concat Conv DequantizeLinear Expand Flatten Gather Gemm Identity MatMul Max MaxPool "
    "Min Mul Neg Pad ReduceMax ReduceMin ReduceSum Relu Reshape Slice Split Squeeze Sub Tile Transpose "
    "Unsqueeze Where"
)
# These could turn a last-bit difference into a large one.
JUMPS = "ArgMax Cast Ceil Equal Floor Greater Less NonZero QuantizeLinear Round Sign ThresholdedRelu TopK"
STEEP_AT_ZERO = {"Div": 1, "Log": 0, "Reciprocal": 0, "Sqrt": 0, "Pow": 0}  # in this argument
# What a slip may put in an operator's place.
SIBLINGS = [
    ("Add", "Sub", "Mul", "Div"),
    ("Sigmoid", "Tanh", "Erf", "Relu"),
    ("Softmax", "LogSoftmax"),
    ("ReduceMean", "ReduceMax"),
]
# The opset from which an operator takes its axes as an input.
AXES_AS_INPUT = {"Squeeze": 13, "Unsqueeze": 13, "ReduceSum": 13}


class Unfit(Exception):
    """The node would be invalid or ill-conditioned."""


def evaluator_of(node, opset):
    """The reference gives a lone node its newest meaning, in which Squeeze ignores an `axes` attribute."""
    if node.op_type == "Squeeze":
        ends = (list(map(helper.make_empty_tensor_value_info, names)) for names in (node.input, node.output))
        node = helper.make_graph([node], "lone", *ends)
    return ReferenceEvaluator(node, opsets={"": opset})


def require(condition):
    if not condition:
        raise Unfit


def fixed(dim):
    return len(set(dim)) == 1


def always(item):
    """The same in all runs."""
    return (item,) * len(RUNS)


@dataclass(eq=False)
class Value:
    name: str
    arrays: list
    exact: bool = True
    computed: bool = False

    @property
    def dims(self):
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def tame(self):
        return self.dtype.kind != "f" or all((abs(array) <= LARGEST_VALUE).all() for array in self.arrays)


class Builder:
    def __init__(self, seed):
        self.random = Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.pick(11, 13, 14, 17, 18, 20, 23)
        self.dtype = np.dtype(np.float64 if self.chance(0.08) else np.float32)
        self.free = self.pick(0, 0.25, 0.5, 0.5)  # the share of dimensions that change between runs
        self.empty = self.pick(0, 0, 0, 0.1)
        self.large = self.chance(0.1)  # enough for whole tiles, several threads and Winograd's method
        self.most_elements = 100_000 if self.large else 6000
        self.slips = 0
        self.count = 0
        self.named, self.evaluators = {}, {}  # by the names of values, and of nodes' first outputs
        self.nodes, self.inputs, self.constants, self.values = [], [], [], []
        self.results, self.exposed = [], []  # of the motifs, and intermediates that are outputs too

    # Choices.

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def size(self):
        if self.chance(self.empty):
            return 0
        if self.large and self.chance(0.6):
            return self.pick(6, 13, 16, 31, 32, 48, 64, 65, 100, 257)
        return self.pick(7, 8, 9, 16, 17, 24, 33) if self.chance(0.12) else self.pick(1, 2, 2, 3, 3, 4, 5)

    def dim(self, changes=True):
        if changes and self.chance(self.free):
            return tuple(self.size() for _ in RUNS)
        return always(self.size())

    def axis(self, rank):
        require(rank)
        return self.random.randrange(-rank, rank)

    def permutation(self, rank):
        return self.random.sample(range(rank), rank)

    # Values.

    def _name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def _value(self, name, *fields):
        self.named[name] = Value(name, *fields)
        return self.named[name]

    def draw(self, shape, low=-6, high=6):
        """Quarters, so that sums are exact and ties are common."""
        require(np.prod(shape) <= self.most_elements)
        return np.asarray(self.numbers.integers(low, high + 1, shape) / 4, self.dtype)

    def feed(self, arrays):
        value = self._value(self._name("x"), list(map(np.asarray, arrays)))
        hidden = self.pick(0, 0, 0, 0.5, 1)
        shape = [
            dim[0] if fixed(dim) and not self.chance(hidden) else self.pick("n", None) for dim in value.dims
        ]
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        declared = helper.make_tensor_value_info(value.name, element, None if self.chance(0.02) else shape)
        self.inputs.append((value, declared))
        return value

    def input(self, dims):
        return self.feed([self.draw([dim[run] for dim in dims]) for run in RUNS])

    def constant(self, array, dtype=None):
        """Now and then it is fed instead."""
        array = np.asarray(array, dtype)
        if self.chance(0.03):
            return self.feed(always(array))
        self.constants.append(numpy_helper.from_array(array, name := self._name("c")))
        return self._value(name, always(array))

    def integers(self, values):
        return self.constant(values, np.int64)

    def number(self, value):
        if self.chance(self.slips):
            value = self.pick(value + 0.25, -value, np.full([1] * self.pick(1, 2, 5), value), [value, value])
        return self.constant(value, self.dtype)

    def weights(self, dims, low=-3, high=3):
        if all(map(fixed, dims)):
            return self.constant(self.draw([dim[0] for dim in dims], low, high))
        return self.feed([self.draw([dim[run] for dim in dims], low, high) for run in RUNS])

    def tensor(self, dims):
        """Real numbers of this shape: an earlier value, an input, or a view of one."""
        earlier = [value for value in self.reals() if value.dims == dims]
        if earlier and self.chance(0.5):
            return self.pick(*earlier)
        how = self.pick("plain", "plain", "plain", "transposed", "transposed", "sliced", "computed")
        if how == "transposed" and len(dims) > 1:
            perm = self.pick(self.permutation(len(dims)), [0, len(dims) - 1, *range(1, len(dims) - 1)])
            return self.op(
                "Transpose", self.input([dims[perm.index(i)] for i in range(len(dims))]), perm=perm
            )
        if how == "sliced" and dims:
            axis, step = self.random.randrange(len(dims)), self.pick(1, 2, -1)
            wide = [
                tuple(size * abs(step) + 1 for size in dim) if i == axis else dim
                for i, dim in enumerate(dims)
            ]
            bounds = (1, 2**31 - 1) if step > 0 else (-1, 0)
            return self.op("Slice", self.input(wide), *(self.integers([n]) for n in (*bounds, axis, step)))
        return self.op("Neg", self.input(dims)) if how == "computed" else self.input(dims)

    def reals(self):
        return [value for value in self.values if value.dtype == self.dtype]

    def some(self, *ranks):
        """Mostly a recent value, of one of these ranks if any are given."""
        earlier = [value for value in self.reals() if not ranks or value.rank in ranks]
        if earlier and self.chance(0.9):
            return earlier[-1] if self.chance(0.7) else self.pick(*earlier)
        return self.tensor([self.dim() for _ in range(self.pick(*ranks or (0, 1, 2, 2, 3, 3, 4, 4, 5)))])

    def partner(self, dims, widens=True):
        """A constant or a tensor that broadcasts with this shape."""
        how = self.pick("same", "same", "last", "channels", "scalar", "odd", "odd")
        if how == "last":
            dims = dims[-1:]
        elif how == "channels":
            dims = [dim if axis == 1 else ONE for axis, dim in enumerate(dims)][self.pick(0, 1) :]
        elif how == "scalar":
            dims = [ONE] * self.random.randint(0, len(dims) + widens)
        elif how == "odd":
            dims = [
                self.dim()
                if widens and dim == ONE
                else self.pick(dim, ONE, tuple(self.pick(size, 1) for size in dim) if self.free else dim)
                for dim in [ONE] * (widens and self.chance(0.2)) + dims
            ]
            dims = dims[self.pick(0, 0, 1, 2) :]
        return self.weights(dims) if self.chance(0.3 if how == "same" else 0.7) else self.tensor(dims)

    # Nodes.

    def op(self, name, *arguments, outputs=1, **attributes):
        """Adds a node. Python numbers become constants, and attributes that are None are left out."""
        arguments = [self.number(each) if isinstance(each, int | float) else each for each in arguments]
        if self.chance(self.slips):
            name, arguments = self._slip(name, arguments)
        if name in ("Add", "Mul"):
            self.random.shuffle(arguments)
        if attributes.get("axes") is not None and self.opset >= AXES_AS_INPUT.get(name, 18):
            arguments.append(self.integers(attributes.pop("axes")))
        given = [each for each in arguments if each]
        by_winograd = name == "Conv" and (self.large or arguments[1].arrays[0].size > 600)
        exact = all(each.exact for each in given) and not by_winograd
        require(exact or name not in JUMPS.split())
        if name in STEEP_AT_ZERO and not (name == "Pow" and arguments[1].arrays[0].min() >= 2):
            steep = arguments[STEEP_AT_ZERO[name]]
            require(all((abs(array) >= 0.05).all() for array in steep.arrays))
        if name not in ("Add", "Where", "Softmax", "IsNaN"):  # these may see masks
            require(all(each.tame for each in given if each.computed))

        names = [self._name("v") for _ in range(outputs)]
        node = helper.make_node(name, [each.name if each else "" for each in arguments], names, **attributes)
        try:
            evaluator = evaluator_of(node, self.opset)
            runs = [evaluator.run(None, {each.name: each.arrays[run] for each in given}) for run in RUNS]
        except Exception as error:
            raise Unfit(name, error) from error
        self.nodes.append(node)
        self.evaluators[names[0]] = evaluator
        results = [
            self.define(label, arrays, exact and name in f"{EXACT} {JUMPS}".split())
            for label, *arrays in zip(names, *runs, strict=True)
        ]
        return results[0] if outputs == 1 else results

    def define(self, name, arrays, exact):
        arrays = [np.asarray(array) for array in arrays]
        require(
            all(array.ndim == arrays[0].ndim <= 6 for array in arrays)
            and max(array.size for array in arrays) <= self.most_elements
        )
        real = arrays[0].dtype.kind == "f"
        value = self._value(
            name, arrays, not real or (exact and not any((array * 64 % 1).any() for array in arrays)), True
        )
        if value.tame:
            self.values.append(value)
        return value

    def _slip(self, name, arguments):
        """Makes a near miss of whatever pattern the node is part of."""
        family = next((family for family in SIBLINGS if name in family), None)
        if not family:
            return name, arguments
        how = self.pick("operator", "order", "argument")
        if how == "argument":
            position = self.random.randrange(len(arguments))
            if arguments[position].dtype == self.dtype:
                arguments[position] = self.input(arguments[position].dims)
        elif all(each.dtype == self.dtype and each.tame for each in arguments):
            return (self.pick(*family), arguments) if how == "operator" else (name, arguments[::-1])
        return name, arguments

    def apply(self, motif):
        """Adds the motif's nodes, or none of them. Returns its result, or None."""
        lists = [self.nodes, self.inputs, self.constants, self.values]
        lengths = list(map(len, lists))
        try:
            result = motif(self)
            require(result.tame)
        except Unfit:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            return None
        return result

    def branch(self, condition, then_motif, else_motif):
        """An If whose branches are each valid in all runs."""
        graphs, results = [], []
        for motif in (then_motif, else_motif):
            with self._scope() as nodes:
                results.append(self.op("Identity", motif(self)))
            output = helper.make_empty_tensor_value_info(results[-1].name)
            graphs.append(helper.make_graph(nodes, self._name("branch"), [], [output]))
        require(results[0].dtype == results[1].dtype)
        name = self._name("v")
        self.nodes.append(
            helper.make_node("If", [condition.name], [name], then_branch=graphs[0], else_branch=graphs[1])
        )
        arrays = [results[0 if condition.arrays[run].item() else 1].arrays[run] for run in RUNS]
        return self.define(name, arrays, results[0].exact and results[1].exact)

    def item_of(self, items, position):
        sequence, name = self._name("sequence"), self._name("v")
        self.nodes.append(helper.make_node("SequenceConstruct", [item.name for item in items], [sequence]))
        self.nodes.append(helper.make_node("SequenceAt", [sequence, self.integers(position).name], [name]))
        return self.define(name, items[position].arrays, items[position].exact)

    def loop(self, trips, state, step):
        """A Loop that applies `step` to its state. Returns the last state, and all of them stacked."""
        counter, going, inner = (self._name("body") for _ in range(3))
        with self._scope() as nodes:
            result = step(Value(inner, state.arrays, exact=False, computed=True))
            require(result.dims == state.dims)
            results = [self.op("Identity", result).name for _ in range(2)]
        nodes.append(helper.make_node("Identity", [going], [goes_on := self._name("body")]))
        types = [TensorProto.INT64, TensorProto.BOOL, helper.np_dtype_to_tensor_dtype(state.dtype)]
        inputs = map(helper.make_tensor_value_info, (counter, going, inner), types, ([], [], None))
        outputs = map(helper.make_empty_tensor_value_info, [goes_on, *results])
        body = helper.make_graph(nodes, self._name("loop"), list(inputs), list(outputs))
        names = [self._name("v") for _ in range(2)]
        arguments = [trips.name, self.constant(True).name, state.name]
        self.nodes.append(helper.make_node("Loop", arguments, names, body=body))

        evaluator = ReferenceEvaluator(body, opsets={"": self.opset})
        histories = [[] for _ in RUNS]
        for run, history in enumerate(histories):
            known = {name: value.arrays[run] for name, value in self.named.items()}
            known |= {inner: state.arrays[run], going: np.array(True)}
            for _ in range(trips.arrays[run].item()):
                known[inner] = evaluator.run(None, known)[1]
                history.append(known[inner])
        last = self.define(names[0], [history[-1] for history in histories], exact=False)
        return last, self.define(names[1], list(map(np.stack, histories)), exact=False)

    @contextmanager
    def _scope(self):
        outer = self.nodes, self.values
        self.nodes, self.values = [], self.values.copy()
        try:
            yield self.nodes
        finally:
            self.nodes, self.values = outer

    def add(self, motifs, seed):
        """Adds one of the motifs. The seed decides everything, given what came before."""
        self.random.seed(seed)
        self.slips = self.pick(0, 0, 0.1)
        before = len(self.values)
        for _ in range(3):
            if result := self.apply(self.pick(*motifs)):
                self.exposed += [value for value in self.values[before:] if self.chance(0.04)]
                self.results.append(result)
                return

    def finish(self):
        """The model, and the feeds of each run."""
        read = {name for node in self.nodes for name in node.input}
        unread = [value for value in self.results if value.name not in read]
        outputs = list(dict.fromkeys(self.exposed + unread + self.results[-1:]))
        graph = helper.make_graph(
            self.nodes,
            "random",
            [declared for _, declared in self.inputs],
            [helper.make_empty_tensor_value_info(value.name) for value in outputs],
            self.constants,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)
        return model, [{value.name: value.arrays[run] for value, _ in self.inputs} for run in RUNS]
