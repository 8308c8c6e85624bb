"""If, Loop, Scan and SequenceMap, with bodies that capture outer values and declare more or less."""

import numpy as np
from onnx import helper, numpy_helper

from differential.draw import is_float
from differential.generators import generates
from support.values import Seq, type_of

DTYPES = [np.float32, np.float32, np.float64, np.int64, np.int32, np.bool_, object]


class Body:
    """A subgraph in the making. Its names start with `name`."""

    def __init__(self, d, name, outer):
        self.d, self.outer = d, outer
        self.graph = helper.make_graph([], name, [], [])

    def name(self):
        graph = self.graph
        return f"{graph.name}{len(graph.input) + len(graph.node) + len(graph.initializer) + len(self.outer)}"

    def declaration(self, like, typed=False):
        """With all sizes, only the rank, only the type, or nothing."""
        declared = type_of(like, self.d.chance())
        if isinstance(like, np.ndarray) and self.d.chance(0.3):
            declared.tensor_type.ClearField("shape")
        return declared if typed or self.d.chance(0.8) else None

    def input(self, declared):
        return self.graph.input.add(name=self.name(), type=declared).name

    def output(self, name, declared):
        self.graph.output.add(name=name, type=declared)

    def node(self, op, *inputs, **attributes):
        self.graph.node.append(helper.make_node(op, inputs, [name := self.name()], **attributes))
        return name

    def value(self, array):
        """An initializer, a Constant node, or a value of the outer graph."""
        tensor, place = numpy_helper.from_array(np.asarray(array), self.name()), self.d.randrange(3)
        if place == 0:
            return self.node("Constant", value=tensor)
        if place == 1:
            self.graph.initializer.append(tensor)
        else:
            self.outer[tensor.name] = np.asarray(array)
        return tensor.name

    def step(self, name, like):
        """Another value of the same type and shape."""
        if like.dtype == bool:
            return self.node("Not", name)
        if like.dtype == object or self.d.chance(0.1):
            return self.node("Identity", name)
        other = self.value(self.d.tensor(like.dtype, self.d.broadcastable(like.shape), -2, 2))
        return self.node(self.d.pick("Add", "Sub", "Mul"), name, other)

    def branching_step(self, condition, name, like):
        branches = {}
        for side in ("then", "else"):
            branch = Body(self.d, f"{self.name()}{side}", self.outer)
            branch.output(branch.step(name, like), branch.declaration(like))
            branches[f"{side}_branch"] = branch.graph
        return self.node("If", condition, **branches)


def tensor(d, shape=None):
    """Integers have arithmetic from opset 7, but only floats could be constants before 9."""
    dtype = d.choice(DTYPES if d.opset >= 9 else DTYPES[:3])
    return d.tensor(dtype, d.shape(high=2) if shape is None else shape)


def one(d, value):
    return np.full(d.pick([], [], [], [1], [1, 1]), value)


@generates("If")
def branches(d):
    outer, likes = {}, [tensor(d) for _ in range(d.randint(1, 3))]
    as_sequence = [d.opset >= 13 and d.chance(0.2) for _ in likes]
    graphs = {}
    for side in ("then", "else"):
        body = Body(d, side, outer)
        for like, listed in zip(likes, as_sequence, strict=True):
            value = d.tensor(like.dtype, like.shape if d.chance(0.7) else d.shape(high=2))
            name = body.step(body.value(value), value)
            if listed:
                name, value = body.node("SequenceConstruct", name, name), Seq([value])
            body.output(name, body.declaration(value))
        graphs[f"{side}_branch"] = body.graph
    return d.case([one(d, d.chance())], len(likes), {"outer": outer}, **graphs)


def carry(d, body, name, like, going):
    """The next value of a carried one. It may grow."""
    if isinstance(like, Seq):
        return body.node("SequenceInsert", name, body.value(d.tensor(like.dtype, d.shape(high=1))))
    if like.ndim and d.chance(0.15):
        return body.node("Concat", name, name, axis=0)
    if d.chance(0.1):
        return name
    return body.branching_step(going, name, like) if d.chance(0.25) else body.step(name, like)


@generates("Loop")
def loop(d):
    outer = {}
    body = Body(d, "body", outer)
    counter, condition = (np.zeros(d.pick([], [], [1]), dtype) for dtype in (np.int64, bool))
    trip, going = body.input(type_of(counter)), body.input(type_of(condition))
    initial = [tensor(d) for _ in range(d.randint(int(d.version < 11), 3))]
    if d.opset >= 13 and d.chance(0.25):
        initial.append(Seq([d.tensor(np.float32, [2])] * d.randint(0, 2)))
    carried = [body.input(body.declaration(value)) for value in initial]

    # Mutations may take away the trip count, so the body always breaks in the end.
    count = body.node("Cast", trip, to=1)
    early = body.node("Less", count, body.value(np.float32(d.pick(0, 1, 2, 7))))
    body.output(body.node("And", early, going) if d.chance(0.3) else early, None)
    for name, value in zip(carried, initial, strict=True):
        body.output(carry(d, body, name, value, early), None)
    sources = [(count, counter.astype(np.float32)), *zip(carried, initial, strict=True)]
    sources = [(name, value) for name, value in sources if isinstance(value, np.ndarray)]
    for name, value in d.choices(sources, k=d.randint(not initial, 2)):
        body.output(body.step(name, value), body.declaration(value))
    if d.chance(0.05):
        body.output(trip, type_of(counter))

    trips = one(d, d.pick(0, 0, 1, 3, 5, 5, -1, 12)) if d.chance(0.8) else None
    case = d.case([], len(body.graph.output) - 1, {"outer": outer}, body=body.graph)
    case.inputs = [trips, one(d, d.chance(0.85)) if d.chance() else None, *initial]
    return case


@generates("Scan")
def scan(d):
    outer = {}
    body, length = Body(d, "body", outer), d.size()
    states = [tensor(d) for _ in range(d.randint(0, 2))]
    items = [tensor(d) for _ in range(d.randint(1, 2))]
    if states and is_float(states[0].dtype):
        items[0] = states[0]
    names = [body.input(body.declaration(value)) for value in states + items]
    for name, value in zip(names, states, strict=False):
        summed = value is items[0]
        result = body.node("Add", name, names[len(states)]) if summed else body.step(name, value)
        body.output(result, body.declaration(value))
    stacked = d.choices(list(zip(names, states + items, strict=True)), k=d.randint(not states, 2))
    for name, value in stacked:
        body.output(body.step(name, value), body.declaration(value))

    def widened(value, axis, size):
        shape = list(value.shape)
        shape.insert(axis % (value.ndim + 1), size)
        return d.tensor(value.dtype, shape)

    axes = [d.axis(item.ndim + 1) if d.version > 8 else 0 for item in items]
    inputs = states + [widened(item, axis, length) for item, axis in zip(items, axes, strict=True)]
    if d.version == 8:
        batch = d.size()
        lengths = d.pick(None, d.tensor(np.int64, [batch], min(length, 1), length))
        inputs = [lengths, *(widened(value, 0, batch) for value in inputs)]
    directions = [d.flag() for _ in items]
    return d.case(
        inputs,
        len(body.graph.output),
        {"outer": outer},
        body=body.graph,
        num_scan_inputs=len(items),
        directions=directions,
        scan_input_directions=directions,
        scan_input_axes=axes,
        scan_output_directions=[d.flag() for _ in stacked] or None,
        scan_output_axes=[d.axis(value.ndim + 1) for _, value in stacked] or None,
    )


@generates("SequenceMap")
def sequence_map(d):
    outer = {}
    body, length = Body(d, "body", outer), d.randint(0, 3)
    likes = [tensor(d) for _ in range(d.randint(1, 3))]
    inputs = [
        Seq([d.tensor(like.dtype, like.shape) for _ in range(length)], like.dtype)
        if i == 0 or d.chance()
        else like
        for i, like in enumerate(likes)
    ]
    names = [body.input(body.declaration(like, typed=True)) for like in likes]
    for name, like in d.choices(list(zip(names, likes, strict=True)), k=d.randint(1, 2)):
        body.output(body.step(name, like), body.declaration(like, typed=True))
    return d.case(inputs, len(body.graph.output), {"outer": outer}, body=body.graph)
